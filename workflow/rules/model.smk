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
    threads: search_threads
    resources:
        mem_mb=plan.memory,
        runtime=480,
    conda:
        ENVIRONMENT
    shell:
        step("select")


rule assign:
    """Assign every row, and describe the clusters."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model="work/{dataset}/model.json",
        selection="work/{dataset}/selection.npz",
    output:
        assignments="work/{dataset}/out/assignments.csv",
        profiles="work/{dataset}/out/profiles.csv",
        table1="work/{dataset}/out/table1.csv",
        description="work/{dataset}/description.npz",
        memberships="work/{dataset}/memberships.parquet",
    log:
        "work/logs/{dataset}/assign.log",
    params:
        files=named_files,
        settings=as_json(clusters=section("clusters"), describe=setting("report.describe")),
    threads: shared_threads
    resources:
        mem_mb=plan.memory,
        runtime=60,
    conda:
        ENVIRONMENT
    shell:
        step("assign")


rule impute:
    """Fill in the missing values."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model="work/{dataset}/model.json",
    output:
        imputed="work/{dataset}/out/imputed.csv",
    log:
        "work/logs/{dataset}/impute.log",
    params:
        files=named_files,
        settings=as_json(
            seed=plan.config["seed"], method=setting("impute.method"), is_searched=plan.is_searched
        ),
    priority: 1  # the longest of the jobs that follow the search
    threads: shared_threads
    resources:
        mem_mb=plan.memory,
        runtime=120,
    conda:
        ENVIRONMENT
    shell:
        step("impute")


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
    threads: shared_threads
    resources:
        mem_mb=plan.memory,
        runtime=60,
    conda:
        ENVIRONMENT
    shell:
        step("discretize")


rule hand_back:
    """The user's own file, with each row's cluster and probabilities."""
    input:
        table=table_file(entry_key("path")),
        memberships="work/{dataset}/memberships.parquet",
    output:
        clustered="work/{dataset}/out/clustered.{suffix}",
    log:
        "work/logs/{dataset}/hand_back-{suffix}.log",
    params:
        files=named_files,
        settings=as_json(
            path=entry_key("path"), read=entry_key("read"), clusters=section("clusters")
        ),
    threads: shared_threads
    resources:
        mem_mb=plan.memory,
        runtime=60,
    conda:
        ENVIRONMENT
    shell:
        step("hand_back")


rule name_clusters:
    """Add the clusters' names to one result."""
    localrule: True
    input:
        unnamed="work/{dataset}/out/{file}",
        choice="work/{dataset}/choice.json",
    output:
        named="work/{dataset}/named/{file}",
    log:
        "work/logs/{dataset}/name-{file}.log",
    params:
        files=named_files,
        settings=as_json(clusters=section("clusters")),
    conda:
        ENVIRONMENT
    shell:
        step("name")


rule shorten:
    """A points table on a few columns, and a page that scores one person."""
    input:
        dataset="work/{dataset}/dataset.parquet",
        model_with_bins="work/{dataset}/out/model.json",
    output:
        curve="work/{dataset}/out/short_form.csv",
        points="work/{dataset}/out/points.csv",
        page="work/{dataset}/out/score.html",
        for_report="work/{dataset}/short_form.npz",
    log:
        "work/logs/{dataset}/shorten.log",
    params:
        files=named_files,
        settings=as_json(
            seed=plan.config["seed"],
            title=plan.title,
            clusters=section("clusters"),
            n_columns=setting("short_form.n_columns"),
            agreement=setting("short_form.agreement"),
        ),
    threads: 1
    resources:
        mem_mb=plan.memory,
        runtime=60,
    conda:
        ENVIRONMENT
    shell:
        step("shorten")
