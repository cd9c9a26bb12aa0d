rule report:
    """Draw the figures and write the page."""
    input:
        plan.report_inputs,
    output:
        "work/{dataset}/out/report.html",
        directory("work/{dataset}/out/figures"),
    log:
        "work/logs/{dataset}/report.log",
    params:
        call=plan.call("report"),
    threads: 1
    resources:
        mem_mb=plan.memory,
        runtime=60,
    conda:
        ENVIRONMENT
    shell:
        STEP


rule replicas:
    """Rerun the published protocols."""
    output:
        "work/reproduction.csv",
    log:
        "work/logs/replicas.log",
    params:
        call=plan.call("replicas"),
    threads: 1
    resources:
        mem_mb=2000,
        runtime=30,
    conda:
        ENVIRONMENT
    shell:
        STEP


rule overview:
    """The headline tables and figures of all data sets."""
    input:
        plan.overview_inputs(),
    output:
        "work/README.md",
    log:
        "work/logs/overview.log",
    params:
        call=plan.call("overview"),
    threads: 1
    resources:
        mem_mb=2000,
        runtime=10,
    conda:
        ENVIRONMENT
    shell:
        STEP


rule check_reproduction:
    """Fail if a published figure was missed."""
    input:
        plan.published("work/reproduction.csv"),
    output:
        "work/reproduction.ok",
    log:
        "work/logs/check.log",
    params:
        call=plan.call("check"),
    threads: 1
    resources:
        mem_mb=2000,
        runtime=5,
    conda:
        ENVIRONMENT
    shell:
        STEP


# Results are replaced whole, and only once their report is ready, so a failed run leaves the
# earlier ones as they were. `update` stops Snakemake from deleting them first.
for title, staged, published, ready in plan.publications():

    rule:
        name:
            f"publish_{title}"
        localrule: True
        input:
            staged,
            ancient(ready),
        output:
            update(directory(published) if staged.endswith("figures") else published),
        log:
            f"work/logs/publish-{title}.log",
        params:
            call=plan.call("publish"),
        conda:
            ENVIRONMENT
        shell:
            STEP
