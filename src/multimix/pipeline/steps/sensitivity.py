from pathlib import Path

import pandas as pd

from multimix.data.dataset import spelled_as_in
from multimix.estimator.mixture import Multimix
from multimix.files.writing import write_csv
from multimix.inference.sensitivity import missingness_sensitivity
from multimix.inference.three_step.analysis import ThreeStep
from multimix.pipeline import analyses
from multimix.pipeline.bundles import write_bundle
from multimix.pipeline.dataset_file import read_dataset


def run(
    *,
    dataset: Path,
    model: Path,
    clusters: Path,
    estimates: Path,
    for_report: Path,
    seed: int,
    shifts: list[float],
    shift_columns: list[str],
    reference_cluster: int,
    reference_levels: dict[str, str],
) -> None:
    data = read_dataset(dataset)
    levels = analyses.reference_levels_of(data, reference_levels)

    def analysis(steps: ThreeStep) -> pd.DataFrame:
        tables = analyses.comparisons(steps, data, reference_cluster, levels).values()
        return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)

    found = missingness_sensitivity(
        Multimix.load(model),
        data.X,
        analysis if data.roles["outcomes"] or data.roles["time"] else None,
        shifts=shifts,
        columns=spelled_as_in(data.X, shift_columns),
        random_state=seed,
        **data.fit_keywords,
    )
    write_csv(found.clusters, clusters)
    write_csv(found.estimates, estimates)
    write_bundle(vars(found), for_report)
