rule three_step:
    """Outcomes, survival, treatment effects and predictors, corrected for errors of assignment."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model="work/{dataset}/model.json",
    output:
        outcomes="work/{dataset}/out/outcomes.csv",
        contrasts="work/{dataset}/out/contrasts.csv",
        survival="work/{dataset}/out/survival.csv",
        effects="work/{dataset}/out/effects.csv",
        predictors="work/{dataset}/out/predictors.csv",
        bch_weights="work/{dataset}/out/bch_weights.csv",
        for_report="work/{dataset}/three_step.npz",
    log:
        "work/logs/{dataset}/three_step.log",
    params:
        files=named_files,
        settings=as_json(
            reference_cluster=setting("analysis.reference_cluster"),
            reference_levels=setting("analysis.reference_levels"),
        ),
    threads: plan.table_threads
    resources:
        mem_mb=plan.memory,
        runtime=120,
    conda:
        ENVIRONMENT
    shell:
        step("three_step")


rule replicate:
    """Try the model in a second cohort, or in each group of rows."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model="work/{dataset}/model.json",
        table=table_file(setting("analysis.cohort")),
    output:
        replication="work/{dataset}/out/replication.csv",
        invariance="work/{dataset}/out/invariance.csv",
        drift="work/{dataset}/out/drift.csv",
        for_report="work/{dataset}/replication.npz",
    log:
        "work/logs/{dataset}/replicate.log",
    params:
        files=named_files,
        settings=as_json(
            seed=plan.config["seed"],
            cohort=setting("analysis.cohort"),
            read=entry_key("read"),
        ),
        digest=table_digest(setting("analysis.cohort")),
    threads: search_threads
    resources:
        mem_mb=plan.memory,
        runtime=480,
    conda:
        ENVIRONMENT
    shell:
        step("replicate")


rule sensitivity:
    """Repeat the fit and the comparisons, with values missing not at random."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model="work/{dataset}/model.json",
    output:
        clusters="work/{dataset}/out/sensitivity.csv",
        estimates="work/{dataset}/out/sensitivity_estimates.csv",
        for_report="work/{dataset}/sensitivity.npz",
    log:
        "work/logs/{dataset}/sensitivity.log",
    params:
        files=named_files,
        settings=as_json(
            seed=plan.config["seed"],
            shifts=setting("analysis.shifts"),
            shift_columns=setting("analysis.shift_columns"),
            reference_cluster=setting("analysis.reference_cluster"),
            reference_levels=setting("analysis.reference_levels"),
        ),
    threads: plan.table_threads
    resources:
        mem_mb=plan.memory,
        runtime=480,
    conda:
        ENVIRONMENT
    shell:
        step("sensitivity")
