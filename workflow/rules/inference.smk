rule resample:
    """One share of the bootstrap, likelihood-ratio and stability replicates."""
    input:
        "work/{dataset}/selection.pkl",
    output:
        "work/{dataset}/resample/{share}.pkl",
    log:
        "work/logs/{dataset}/resample-{share}.log",
    params:
        call=plan.call("resample"),
    threads: 1
    resources:
        mem_mb=plan.memory,
        runtime=1440,
    conda:
        ENVIRONMENT
    shell:
        STEP


rule infer:
    """Standard errors, diagnostics and outcomes."""
    input:
        "work/{dataset}/dataset.pkl",
        "work/{dataset}/selection.pkl",
        plan.resamples,
    output:
        "work/{dataset}/inference.pkl",
        "work/{dataset}/out/parameters.csv",
        "work/{dataset}/out/residuals.csv",
    log:
        "work/logs/{dataset}/infer.log",
    params:
        call=plan.call("infer"),
    threads: plan.table_threads
    resources:
        mem_mb=plan.memory,
        runtime=240,
    conda:
        ENVIRONMENT
    shell:
        STEP


rule outcomes:
    """Outcomes by cluster, corrected for classification error."""
    input:
        "work/{dataset}/dataset.pkl",
        "work/{dataset}/selection.pkl",
    output:
        "work/{dataset}/out/outcomes.csv",
        "work/{dataset}/outcomes.pkl",
    log:
        "work/logs/{dataset}/outcomes.log",
    params:
        call=plan.call("outcomes"),
    threads: 1
    resources:
        mem_mb=plan.memory,
        runtime=60,
    conda:
        ENVIRONMENT
    shell:
        STEP


rule impute_multiple:
    """Completed copies of the table that carry parameter uncertainty."""
    input:
        "work/{dataset}/dataset.pkl",
        "work/{dataset}/selection.pkl",
    output:
        "work/{dataset}/out/imputations.csv",
    log:
        "work/logs/{dataset}/impute_multiple.log",
    params:
        call=plan.call("impute_multiple"),
    threads: plan.table_threads
    resources:
        mem_mb=plan.memory,
        runtime=240,
    conda:
        ENVIRONMENT
    shell:
        STEP
