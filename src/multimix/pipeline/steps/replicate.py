from pathlib import Path
from typing import Any

from multimix.data.dataset import Dataset, spelled_as_in
from multimix.data.source import Source
from multimix.estimator.mixture import Multimix
from multimix.files.writing import write_csv
from multimix.inference import cohorts
from multimix.inference.typical import expected_codes
from multimix.pipeline import new_rows
from multimix.pipeline.bundles import write_bundle
from multimix.pipeline.dataset_file import read_dataset
from multimix.pipeline.models import model_with_rows

_DESIGN = {"sample_weight": "weights", "strata": "strata", "psu": "psu"}


def _second_cohort(
    path: Path, model: Multimix, data: Dataset, read: dict[str, Any]
) -> dict[str, Any]:
    """It has the first one's design columns, and its own separator, header and sheet."""
    reading = {key: read[key] for key in ("encoding", "real") if read.get(key)}
    frame = new_rows.read(
        path, model, reading | {"missing": data.missing_codes}, data.roles["weights"]
    ).dropna(how="all")
    X, covariates = new_rows.model_inputs(frame, model, allow_absent=False)
    source = Source(X)
    source.refuse_missing_codes([*expected_codes(model.mixture_, source), *reading.get("real", ())])
    design = {
        key: frame[spelled_as_in(frame, data.roles[role])[0]]
        for key, role in _DESIGN.items()
        if data.roles[role]
    }
    return {"X": X, "covariates": covariates} | design


def run(
    *,
    dataset: Path,
    model: Path,
    table: Path | None = None,
    replication: Path,
    invariance: Path,
    drift: Path,
    for_report: Path,
    seed: int,
    cohort: str | None,
    read: dict[str, Any],
) -> None:
    data = read_dataset(dataset)
    fitted = model_with_rows(model, data)
    rows = {"X": data.X, "by": data.series("replicate_by")} | data.fit_keywords
    if cohort:
        rows = _second_cohort(table or Path(cohort), fitted, data, read)
    found = cohorts.replication(fitted, random_state=seed, **rows)
    write_csv(found.clusters.merge(found.cohorts, on="cohort"), replication)
    write_csv(found.tests, invariance)
    write_csv(found.drift, drift)
    write_bundle(vars(found), for_report)
