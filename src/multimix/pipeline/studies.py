"""What the missingness study and the validation both start from."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from multimix.data.dataset import Dataset, spelled_as_in
from multimix.data.injection import Deletion
from multimix.estimator.mixture import Multimix


class StudySample(NamedTuple):
    X: pd.DataFrame
    label: pd.Series | None
    identifiers: pd.Series
    template: Multimix  # unfitted, with the chosen model's settings
    deletion: Deletion
    probabilities: np.ndarray  # under the chosen model


def study_sample(
    dataset: Dataset, model: Multimix, deletion: dict[str, Any], max_rows: int, seed: int
) -> StudySample:
    rows = dataset.study_rows(max_rows, seed)

    def sampled(whole: Any) -> Any:
        return None if whole is None else whole.iloc[rows].reset_index(drop=True)

    # A study refits hundreds of times, and its scores do not need the last digits.
    effort = {"n_init": max(1, model.n_init // 3), "tol": max(model.tol, 1e-6)}
    if not model.mixture_.engine.saturated:  # traits make long, flat ridges
        effort = {"n_init": max(1, model.n_init // 10), "tol": max(model.tol, 1e-4)}
    # With fewer rows or values, a column could look like another kind.
    schema, driver = model.schema_, deletion["depends_on"]
    columns = [*schema.columns, *(schema.adjusters.schema.columns if schema.adjusters else ())]
    kinds = {
        "categorical": [column.name for column in columns if column.has_levels],
        "continuous": [column.name for column in columns if not column.has_levels],
    }
    driver = None if driver is None else spelled_as_in(dataset.X, [driver])[0]
    return StudySample(
        X=sampled(dataset.X),
        label=sampled(dataset.label),
        identifiers=sampled(dataset.identifiers),
        template=clone(model).set_params(weight_kind="frequency", **effort, **kinds),
        deletion=Deletion(driver, deletion["not_at_random"], schema.adjuster_names),
        probabilities=model.predict_proba(
            sampled(dataset.X), covariates=sampled(dataset.covariates)
        ),
    )
