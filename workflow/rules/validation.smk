rule inject:
    """Delete values at one rate, in every replicate, and refit."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model="work/{dataset}/model.json",
    output:
        scores="work/{dataset}/inject/{rate}.parquet",
        detail="work/{dataset}/inject/{rate}.npz",
    log:
        "work/logs/{dataset}/inject-{rate}.log",
    params:
        files=named_files,
        settings=as_json(
            seed=plan.config["seed"],
            rate=plan.rate,
            deletion=plan.deletion_at_rate,
            replicates=plan.replicates_at_rate,
            max_rows=setting("missingness.max_rows"),
            n_components=setting("selection.n_components"),
            criterion=setting("selection.criterion"),
        ),
    threads: 1
    resources:
        mem_mb=plan.memory,
        runtime=480,
    conda:
        ENVIRONMENT
    shell:
        step("inject")


rule missingness:
    """Gather the rates."""
    input:
        scores=plan.injection_scores,
        detail=plan.detail_at_highest_rate,
    output:
        missingness="work/{dataset}/out/missingness.csv",
        changed="work/{dataset}/out/changed.csv",
    log:
        "work/logs/{dataset}/missingness.log",
    params:
        files=named_files,
    threads: 1
    resources:
        mem_mb=plan.memory,
        runtime=10,
    conda:
        ENVIRONMENT
    shell:
        step("missingness", settings=False)


rule validate:
    """Train and score the classifiers on every hold-out of one protocol and rate."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model="work/{dataset}/model.json",
    output:
        scores="work/{dataset}/validate/{protocol}-{rate}.parquet",
    log:
        "work/logs/{dataset}/validate-{protocol}-{rate}.log",
    params:
        files=named_files,
        settings=as_json(
            seed=plan.config["seed"],
            protocol=lambda wildcards: wildcards.protocol,
            rate=plan.rate,
            deletion=plan.deletion_at_rate,
            folds=setting("validation.folds"),
            methods=setting("validation.methods"),
            trees=setting("validation.trees"),
            max_rows=setting("validation.max_rows"),
            total_bins=setting("discretize.total_bins"),
        ),
    threads: 1
    resources:
        mem_mb=plan.memory,
        runtime=480,
    conda:
        ENVIRONMENT
    shell:
        step("validate")


rule ttest:
    """Test discretized against continuous columns."""
    input:
        scores=plan.validations,
    output:
        validation="work/{dataset}/out/validation.csv",
        ttests="work/{dataset}/out/ttests.csv",
        for_report="work/{dataset}/validation.npz",
    log:
        "work/logs/{dataset}/ttest.log",
    params:
        files=named_files,
        settings=as_json(alpha=setting("validation.alpha")),
    threads: 1
    resources:
        mem_mb=plan.memory,
        runtime=10,
    conda:
        ENVIRONMENT
    shell:
        step("ttest")
