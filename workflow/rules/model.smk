rule ingest:
    """Read or generate the table, and fix its column kinds and levels."""
    output:
        "work/{dataset}/dataset.pkl",
        "work/{dataset}/columns.json",
    log:
        "work/logs/{dataset}/ingest.log",
    params:
        call=plan.call("ingest"),
    threads: plan.table_threads
    resources:
        mem_mb=plan.memory,
        runtime=60,
    conda:
        ENVIRONMENT
    shell:
        STEP


rule explore:
    """Fit the candidate models for some values of K."""
    input:
        "work/{dataset}/dataset.pkl",
    output:
        "work/{dataset}/explore/{share}.pkl",
    log:
        "work/logs/{dataset}/explore-{share}.log",
    params:
        call=plan.call("explore"),
    threads: plan.explore_threads
    resources:
        mem_mb=plan.memory,
        runtime=480,
    conda:
        ENVIRONMENT
    shell:
        STEP


rule select:
    """Choose among the candidates, and converge the winner."""
    input:
        "work/{dataset}/dataset.pkl",
        plan.explorations,
    output:
        "work/{dataset}/selection.pkl",
        "work/{dataset}/out/selection.csv",
        "work/{dataset}/choice.json",
    log:
        "work/logs/{dataset}/select.log",
    params:
        call=plan.call("select"),
    threads: plan.table_threads
    resources:
        mem_mb=plan.memory,
        runtime=480,
    conda:
        ENVIRONMENT
    shell:
        STEP


rule assign:
    """Assign every row, and impute its missing values."""
    input:
        "work/{dataset}/dataset.pkl",
        "work/{dataset}/selection.pkl",
    output:
        "work/{dataset}/out/assignments.csv",
        "work/{dataset}/out/imputed.csv",
        "work/{dataset}/out/profiles.csv",
    log:
        "work/logs/{dataset}/assign.log",
    params:
        call=plan.call("assign"),
    threads: plan.table_threads
    resources:
        mem_mb=plan.memory,
        runtime=60,
    conda:
        ENVIRONMENT
    shell:
        STEP


rule discretize:
    """Choose cut points, apply them, and save them with the model."""
    input:
        "work/{dataset}/dataset.pkl",
        "work/{dataset}/selection.pkl",
    output:
        "work/{dataset}/out/model.json",
        "work/{dataset}/out/discretized.csv",
        "work/{dataset}/out/bins.csv",
    log:
        "work/logs/{dataset}/discretize.log",
    params:
        call=plan.call("discretize"),
    threads: plan.table_threads
    resources:
        mem_mb=plan.memory,
        runtime=60,
    conda:
        ENVIRONMENT
    shell:
        STEP
