rule resample:
    """One share of the bootstrap, likelihood-ratio and stability replicates."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model="work/{dataset}/model.json",
    output:
        replicates="work/{dataset}/resample/{share}.npz",
    log:
        "work/logs/{dataset}/resample-{share}.log",
    params:
        files=named_files,
        settings=as_json(
            seed=plan.config["seed"],
            share=lambda wildcards: int(wildcards.share),
            shares=plan.resampling_jobs,
            bootstrap=setting("inference.bootstrap"),
            lrt=setting("inference.lrt"),
            stability=setting("inference.stability"),
            n_init=setting("inference.n_init"),
        ),
    threads: 1
    resources:
        mem_mb=plan.memory,
        runtime=1440,
    conda:
        ENVIRONMENT
    shell:
        step("resample")


rule infer:
    """Standard errors and diagnostics."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model="work/{dataset}/model.json",
        replicates=plan.resamples,
    output:
        diagnostics="work/{dataset}/diagnostics.npz",
        parameters="work/{dataset}/out/parameters.csv",
        residuals="work/{dataset}/out/residuals.csv",
        unusual="work/{dataset}/out/unusual.csv",
    log:
        "work/logs/{dataset}/infer.log",
    params:
        files=named_files,
    threads: plan.table_threads
    resources:
        mem_mb=plan.memory,
        runtime=240,
    conda:
        ENVIRONMENT
    shell:
        step("infer", settings=False)


rule outcomes:
    """Outcomes by cluster, corrected for classification error."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model="work/{dataset}/model.json",
    output:
        outcomes="work/{dataset}/out/outcomes.csv",
        for_report="work/{dataset}/outcomes.npz",
    log:
        "work/logs/{dataset}/outcomes.log",
    params:
        files=named_files,
    threads: 1
    resources:
        mem_mb=plan.memory,
        runtime=60,
    conda:
        ENVIRONMENT
    shell:
        step("outcomes", settings=False)


rule impute_multiple:
    """Completed copies of the table that carry parameter uncertainty."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model="work/{dataset}/model.json",
    output:
        imputations="work/{dataset}/out/imputations.csv",
    log:
        "work/logs/{dataset}/impute_multiple.log",
    params:
        files=named_files,
        settings=as_json(
            seed=plan.config["seed"],
            n_copies=setting("inference.imputations"),
        ),
    threads: plan.table_threads
    resources:
        mem_mb=plan.memory,
        runtime=240,
    conda:
        ENVIRONMENT
    shell:
        step("impute_multiple")
