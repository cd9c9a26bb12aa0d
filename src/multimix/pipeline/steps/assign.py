from pathlib import Path
from typing import Any

from multimix.data.source import Source
from multimix.estimator.mixture import Multimix
from multimix.files.writing import write_csv, write_parquet
from multimix.model.profiles import profiles as fitted_profiles
from multimix.pipeline import outputs
from multimix.pipeline.bundles import read_bundle, write_bundle
from multimix.pipeline.dataset_file import read_dataset
from multimix.pipeline.describing import table_one


def run(
    *,
    dataset: Path,
    model: Path,
    selection: Path,
    assignments: Path,
    profiles: Path,
    table1: Path,
    description: Path,
    memberships: Path,
    clusters: dict[str, Any],
    describe: list[str] | None,
) -> None:
    data, fitted = read_dataset(dataset), Multimix.load(model).name_clusters(**clusters)
    X, covariates = data.X, data.covariates
    modelled = X.columns.difference(data.roles["adjust_for"])
    others = data.frame.drop(columns=[*modelled, *data.roles["id"]])
    kept = outputs.beside(data.identifiers.to_frame(), others, added_first=True)
    added = outputs.memberships(fitted.predict_proba(X, covariates=covariates), fitted.naming_)
    write_parquet(data.with_blank_rows(added), memberships)
    if (runner_up := read_bundle(selection)["runner_up"]) is not None:
        added["runner_up_cluster"] = runner_up
    assigned = data.with_blank_rows(outputs.beside(added, kept))
    if not data.roles["id"]:
        assigned[assigned.columns[0]] = range(1, len(assigned) + 1)
    write_csv(assigned, assignments)
    some = slice(None, None, 1 + len(X) // 100_000)  # they show which values are possible
    rows = fitted.mixture_.encode(
        Source(X[some]), None, None if covariates is None else covariates[some]
    )
    tables = {
        "fitted": fitted.naming_.added_to(fitted_profiles(fitted.mixture_, rows)),
        "observed": table_one(data, fitted, describe),
    }
    write_csv(tables["fitted"], profiles)
    write_csv(tables["observed"], table1)
    write_bundle(tables, description)
