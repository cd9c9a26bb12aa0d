from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from multimix.base.errors import FitError
from multimix.estimator.mixture import Multimix
from multimix.files.writing import write_parquet
from multimix.pipeline.dataset_file import read_dataset
from multimix.pipeline.studies import study_sample
from multimix.studies import holdouts
from multimix.studies.classifiers import evaluate

_COLUMNS = [
    *("protocol", "rate", "holdout", "classifier", "method", "bins"),
    *("n_train", "n_test", "auroc", "accuracy", "roc"),
]


def run(
    *,
    dataset: Path,
    model: Path,
    scores: Path,
    seed: int,
    protocol: str,
    rate: float,
    deletion: dict[str, Any],
    folds: int,
    methods: list[str],
    total_bins: int | None,
    trees: int,
    max_rows: int,
) -> None:
    fitted = Multimix.load(model)
    sample = study_sample(read_dataset(dataset), fitted, deletion, max_rows, seed)
    masking = folds, rate, sample.deletion, seed
    if protocol == "simulated":
        splits = holdouts.simulated(fitted, len(sample.X), *masking)
        sample.template.set_params(adjust_for=None)  # drawn rows all have the average adjusters
    else:
        splits = holdouts.observed(sample.X, sample.label, *masking)
    rows = []
    for number, split in enumerate(splits):
        keys = {"protocol": protocol, "rate": rate, "holdout": number}
        with suppress(FitError):  # `n` in ttests.csv counts the hold-outs that could be fitted
            arms = evaluate(split, sample.template, methods, total_bins, trees, seed)
            rows += [keys | arm for arm in arms]
    write_parquet(pd.DataFrame(rows, columns=_COLUMNS), scores)
