rule inject:
    """Delete values at one rate, in every replicate, and refit."""
    input:
        "work/{dataset}/dataset.pkl",
        "work/{dataset}/selection.pkl",
    output:
        "work/{dataset}/inject/{rate}.pkl",
    log:
        "work/logs/{dataset}/inject-{rate}.log",
    params:
        call=plan.call("inject"),
    threads: 1
    resources:
        mem_mb=plan.memory,
        runtime=480,
    conda:
        ENVIRONMENT
    shell:
        STEP


rule missingness:
    """Gather the rates."""
    input:
        plan.injections,
    output:
        "work/{dataset}/out/missingness.csv",
    log:
        "work/logs/{dataset}/missingness.log",
    params:
        call=plan.call("missingness"),
    threads: 1
    resources:
        mem_mb=plan.memory,
        runtime=10,
    conda:
        ENVIRONMENT
    shell:
        STEP


rule validate:
    """Train and score the classifiers on every hold-out of one protocol and rate."""
    input:
        "work/{dataset}/dataset.pkl",
        "work/{dataset}/selection.pkl",
    output:
        "work/{dataset}/validate/{protocol}-{rate}.pkl",
    log:
        "work/logs/{dataset}/validate-{protocol}-{rate}.log",
    params:
        call=plan.call("validate"),
    threads: 1
    resources:
        mem_mb=plan.memory,
        runtime=480,
    conda:
        ENVIRONMENT
    shell:
        STEP


rule ttest:
    """Test discretized against continuous columns."""
    input:
        plan.validations,
    output:
        "work/{dataset}/out/validation.csv",
        "work/{dataset}/out/ttests.csv",
        "work/{dataset}/validation.pkl",
    log:
        "work/logs/{dataset}/ttest.log",
    params:
        call=plan.call("ttest"),
    threads: 1
    resources:
        mem_mb=plan.memory,
        runtime=10,
    conda:
        ENVIRONMENT
    shell:
        STEP
