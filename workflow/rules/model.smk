rule ingest:
    """Read or generate the table, and fix its column kinds and levels."""
    input:
        table=table_file(entry_key("path")),
    output:
        dataset="work/{dataset}/dataset.parquet",
        columns="work/{dataset}/columns.json",
    log:
        "work/logs/{dataset}/ingest.log",
    params:
        files=named_files,
        settings=as_json(entry=data_keys),
        digest=table_digest(entry_key("path")),
    threads: plan.table_threads
    resources:
        mem_mb=plan.memory,
        runtime=60,
    conda:
        ENVIRONMENT
    shell:
        step("ingest")


rule explore:
    """Fit the given models for some values of K."""
    input:
        dataset="work/{dataset}/dataset.parquet",
    output:
        trials="work/{dataset}/explore/{share}.npz",
    log:
        "work/logs/{dataset}/explore-{share}.log",
    params:
        files=named_files,
        settings=as_json(
            seed=plan.config["seed"],
            n_components=plan.counts_to_explore,
            cells=setting("selection.cells"),
            criterion=setting("selection.criterion"),
            n_init=setting("selection.n_init"),
            max_iter=setting("selection.max_iter"),
            tol=setting("selection.tol"),
        ),
    threads: plan.table_threads
    resources:
        mem_mb=plan.memory,
        runtime=480,
    conda:
        ENVIRONMENT
    shell:
        step("explore")


rule select:
    """Search for the clusters, or choose among the given models; and give the verdict."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        trials=plan.explorations,
    output:
        model="work/{dataset}/model.json",
        selection="work/{dataset}/selection.npz",
        models_tried="work/{dataset}/out/selection.csv",
        wild="work/{dataset}/out/wild.csv",
        choice="work/{dataset}/choice.json",
    log:
        "work/logs/{dataset}/select.log",
    params:
        files=named_files,
        settings=as_json(
            seed=plan.config["seed"],
            n_components=setting("selection.n_components"),
            cells=setting("selection.cells"),
            criterion=setting("selection.criterion"),
            n_init=setting("selection.n_init"),
            max_iter=setting("selection.max_iter"),
            tol=setting("selection.tol"),
            search_rows=setting("selection.search_rows"),
            search_iter=setting("selection.search_iter"),
            error_budget=setting("inference.error_budget"),
        ),
    threads: plan.select_threads
    resources:
        mem_mb=plan.memory,
        runtime=480,
    conda:
        ENVIRONMENT
    shell:
        step("select")


rule assign:
    """Assign every row, and impute its missing values."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model="work/{dataset}/model.json",
        selection="work/{dataset}/selection.npz",
    output:
        assignments="work/{dataset}/out/assignments.csv",
        imputed="work/{dataset}/out/imputed.csv",
        profiles="work/{dataset}/out/profiles.csv",
    log:
        "work/logs/{dataset}/assign.log",
    params:
        files=named_files,
    threads: plan.table_threads
    resources:
        mem_mb=plan.memory,
        runtime=60,
    conda:
        ENVIRONMENT
    shell:
        step("assign", settings=False)


rule discretize:
    """Choose cut points, apply them, and save them with the model."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model="work/{dataset}/model.json",
    output:
        model_with_bins="work/{dataset}/out/model.json",
        discretized="work/{dataset}/out/discretized.csv",
        bins="work/{dataset}/out/bins.csv",
    log:
        "work/logs/{dataset}/discretize.log",
    params:
        files=named_files,
        settings=as_json(
            seed=plan.config["seed"],
            method=setting("discretize.method"),
            total_bins=setting("discretize.total_bins"),
        ),
    threads: plan.table_threads
    resources:
        mem_mb=plan.memory,
        runtime=60,
    conda:
        ENVIRONMENT
    shell:
        step("discretize")
