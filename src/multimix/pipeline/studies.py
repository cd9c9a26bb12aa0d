"""What the missingness study and the validation both start from."""

from typing import Any, NamedTuple

import pandas as pd
from sklearn.base import clone

from multimix.data.dataset import Dataset, spelled_as_in
from multimix.estimator.mixture import Multimix


class StudySample(NamedTuple):
    X: pd.DataFrame
    label: pd.Series | None
    identifiers: pd.Series
    template: Multimix  # unfitted, with the chosen model's settings
    depends_on: str | None


def study_sample(
    dataset: Dataset, model: Multimix, depends_on: str | None, max_rows: int, seed: int
) -> StudySample:
    rows = dataset.study_rows(max_rows, seed)

    def sampled(whole: Any) -> Any:
        return None if whole is None else whole.iloc[rows].reset_index(drop=True)

    # A study refits hundreds of times, and its scores do not need the last digits.
    effort = {"n_init": max(1, model.n_init // 3), "tol": max(model.tol, 1e-6)}
    # With fewer rows or values, a column could look like another kind.
    kinds = {
        "categorical": [column.name for column in model.schema_.categorical],
        "continuous": [column.name for column in model.schema_.numeric],
    }
    return StudySample(
        X=sampled(dataset.X),
        label=sampled(dataset.label),
        identifiers=sampled(dataset.identifiers),
        template=clone(model).set_params(weight_kind="frequency", **effort, **kinds),
        depends_on=None if depends_on is None else spelled_as_in(dataset.X, [depends_on])[0],
    )
