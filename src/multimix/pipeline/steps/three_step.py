from pathlib import Path

import pandas as pd

from multimix.base.errors import FitError
from multimix.data.dataset import Dataset
from multimix.estimator.mixture import Multimix
from multimix.files.writing import write_csv
from multimix.inference.three_step.analysis import ThreeStep
from multimix.pipeline import analyses, outputs
from multimix.pipeline.bundles import write_bundle
from multimix.pipeline.dataset_file import read_dataset


def _tables(
    steps: ThreeStep, data: Dataset, cluster: int, levels: dict[str, str]
) -> dict[str, pd.DataFrame]:
    found, by = analyses.comparisons(steps, data, cluster, levels), data.series("outcomes_by")
    if data.roles["outcomes"]:
        found["outcomes"] = steps.outcomes(by=by, **data.outcome_keywords)
    if data.roles["time"]:
        curves = [steps.survival(**data.survival_keywords)]
        if (groups := data.series("treatment") if by is None else by) is not None:
            curves.append(steps.survival(by=groups, **data.survival_keywords))
        found["survival"] = pd.concat(curves, ignore_index=True)
    if data.roles["predictors"] and steps.n_clusters > 1:
        own = {name: level for name, level in levels.items() if name in data.roles["predictors"]}
        found["predictors"] = steps.predictors(
            data.side("predictors"), reference=cluster, reference_levels=own
        )
    return found


def run(
    *,
    dataset: Path,
    model: Path,
    bch_weights: Path,
    for_report: Path,
    reference_cluster: int,
    reference_levels: dict[str, str],
    **tables: Path,
) -> None:
    """Each of `tables` is written, and only those that were asked for are published."""
    data, found, problem = read_dataset(dataset), {}, None
    weights, levels = (
        data.identifiers.to_frame(),
        analyses.reference_levels_of(data, reference_levels),
    )
    try:
        steps = ThreeStep(Multimix.load(model), data.X, **data.fit_keywords)
        found = _tables(steps, data, reference_cluster, levels)
        weights = outputs.beside(steps.weights().round(10), weights)
    except FitError as error:  # the rest of the report still stands
        problem = str(error)
    for name, path in tables.items():
        write_csv(found.get(name, pd.DataFrame(columns=["cluster"])), path)
    write_csv(data.with_blank_rows(weights), bch_weights)
    write_bundle(
        {name: table for name, table in found.items() if len(table)} | {"problem": problem},
        for_report,
    )
