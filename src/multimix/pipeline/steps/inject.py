from pathlib import Path
from typing import Any

import pandas as pd

from multimix.estimator.mixture import Multimix
from multimix.files.writing import write_parquet
from multimix.pipeline.bundles import write_bundle
from multimix.pipeline.dataset_file import read_dataset
from multimix.pipeline.studies import study_sample
from multimix.studies.missingness import MissingnessStudy


def run(
    *,
    dataset: Path,
    model: Path,
    scores: Path,
    detail: Path,
    seed: int,
    rate: float,
    replicates: int,
    deletion: dict[str, Any],
    max_rows: int,
    n_components: list[int],
    criterion: str,
) -> None:
    sample = study_sample(read_dataset(dataset), Multimix.load(model), deletion, max_rows, seed)
    study = MissingnessStudy(sample.X, sample.label, sample.template, sample.deletion, seed)
    rows = [
        row
        for replicate in range(replicates)
        for row in study.replicate(rate, replicate, n_components, criterion)
    ]
    write_parquet(pd.DataFrame(rows), scores)
    write_bundle(study.detail(rate, sample.identifiers, sample.probabilities), detail)
