rule enumerate:
    """Fit the chosen structure with each number of components."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model="work/{dataset}/model.json",
    output:
        table="work/{dataset}/enumeration.npz",
        models=directory("work/{dataset}/out/models"),
    log:
        "work/logs/{dataset}/enumerate.log",
    params:
        files=named_files,
        settings=as_json(
            n_components=setting("selection.n_components"),
        ),
    threads: search_threads
    resources:
        mem_mb=plan.memory,
        runtime=480,
    conda:
        ENVIRONMENT
    shell:
        step("enumerate")


rule resample:
    """One share of the bootstrap, likelihood-ratio and stability replicates."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model="work/{dataset}/model.json",
        models=branch(setting("inference.lrt"), "work/{dataset}/out/models"),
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
        fits=branch(writes("enumeration.csv"), "work/{dataset}/enumeration.npz"),
    output:
        enumeration="work/{dataset}/out/enumeration.csv",
        diagnostics="work/{dataset}/diagnostics.npz",
        parameters="work/{dataset}/out/parameters.csv",
        residuals="work/{dataset}/out/residuals.csv",
        unusual="work/{dataset}/out/unusual.csv",
    log:
        "work/logs/{dataset}/infer.log",
    params:
        files=named_files,
    threads: shared_threads
    resources:
        mem_mb=plan.memory,
        runtime=240,
    conda:
        ENVIRONMENT
    shell:
        step("infer", settings=False)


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
