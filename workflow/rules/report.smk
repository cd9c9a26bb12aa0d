from importlib.metadata import version


rule report:
    """Draw the figures, and write the page, the Word file and the workbook."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model_with_bins="work/{dataset}/out/model.json",
        selection="work/{dataset}/selection.npz",
        diagnostics="work/{dataset}/diagnostics.npz",
        description="work/{dataset}/description.npz",
        tables=plan.workbook_tables,
        short_form=branch(writes("points.csv"), "work/{dataset}/short_form.npz"),
        three_step=branch(writes("bch_weights.csv"), "work/{dataset}/three_step.npz"),
        replication=branch(writes("replication.csv"), "work/{dataset}/replication.npz"),
        sensitivity=branch(writes("sensitivity.csv"), "work/{dataset}/sensitivity.npz"),
        missingness=branch(writes("missingness.csv"), "work/{dataset}/out/missingness.csv"),
        detail=branch(writes("missingness.csv"), plan.detail_at_highest_rate),
        validation=branch(writes("validation.csv"), "work/{dataset}/validation.npz"),
        reproduction=branch(plan.replica, "work/reproduction.csv"),
        after=plan.staged_tables,
    output:
        page="work/{dataset}/out/report.html",
        document="work/{dataset}/out/report.docx",
        workbook="work/{dataset}/out/tables.xlsx",
        figures=directory("work/{dataset}/out/figures"),
    log:
        "work/logs/{dataset}/report.log",
    params:
        files=named_files,
        settings=as_json(
            seed=plan.config["seed"],
            title=plan.title,
            replica=plan.replica,
            depends_on=setting("missingness.depends_on"),
            not_at_random=setting("missingness.not_at_random"),
            formats=setting("report.formats"),
            clusters=section("clusters"),
            n_imputations=setting("inference.imputations"),
            snakemake_version=version("snakemake"),
        ),
    threads: drawing_threads
    resources:
        mem_mb=plan.memory,
        runtime=60,
    conda:
        ENVIRONMENT
    shell:
        step("report")


rule replicas:
    """Rerun the published protocols."""
    output:
        reproduction="work/reproduction.csv",
    log:
        "work/logs/replicas.log",
    params:
        files=named_files,
        settings=as_json(seed=plan.config["seed"]),
    threads: 1
    resources:
        mem_mb=2000,
        runtime=30,
    conda:
        ENVIRONMENT
    shell:
        step("replicas")


rule overview:
    """The headline tables and figures of all data sets."""
    input:
        reproduction="work/reproduction.csv",
        choices=expand("work/{dataset}/choice.json", dataset=plan.datasets),
        figures=plan.staged_by_dataset("figures"),
        missingness=plan.staged_by_dataset("missingness.csv"),
        ttests=plan.staged_by_dataset("ttests.csv"),
    output:
        page="work/README.md",
    log:
        "work/logs/overview.log",
    params:
        files=named_files,
        settings=as_json(
            folders=plan.linked_folders(),
            formats={name: entry["report"]["formats"] for name, entry in plan.datasets.items()},
        ),
    threads: 1
    resources:
        mem_mb=2000,
        runtime=10,
    conda:
        ENVIRONMENT
    shell:
        step("overview")


rule check_reproduction:
    """Fail if a published figure was missed."""
    input:
        reproduction=plan.at_top("reproduction.csv"),
    output:
        passed="work/reproduction.ok",
    log:
        "work/logs/check.log",
    params:
        files=named_files,
    threads: 1
    resources:
        mem_mb=2000,
        runtime=5,
    conda:
        ENVIRONMENT
    shell:
        step("check", settings=False)


rule release:
    """Put one run's results in the place of the last one's, in a single job."""
    localrule: True
    input:
        staged=plan.staged_results,
    output:
        released="work/{dataset}/released.txt",
    log:
        "work/logs/{dataset}/release.log",
    params:
        files=named_files,
        settings=as_json(
            folder=lambda wildcards: str(plan.folder_of(wildcards.dataset)),
            overwrite=entry_key("overwrite"),
            table=entry_key("path"),
        ),
    conda:
        ENVIRONMENT
    shell:
        step("release")


# These rules let other rules ask for a result by its path, and bring back a deleted one. `update`
# stops Snakemake from deleting it first.
for title, staged, published, after in plan.publications(with_reproduction=True):

    rule:
        name:
            title
        localrule: True
        input:
            staged=staged,
            after=ancient(after),
        output:
            published=update(published if Path(staged).suffix else directory(published)),
        log:
            f"work/logs/{title}.log",
        params:
            files=files_to_publish,
            settings=as_json(is_released=after != staged),
        conda:
            ENVIRONMENT
        shell:
            step("publish", intermediates=False)
