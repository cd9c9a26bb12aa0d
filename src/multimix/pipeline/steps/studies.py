"""What the missingness study and the validation both start from."""

from typing import Any, NamedTuple

import pandas as pd
from sklearn.base import clone

from multimix.data.dataset import spelled_as_in
from multimix.estimator.mixture import Multimix
from multimix.pipeline.steps import Job, load


class Study(NamedTuple):
    X: pd.DataFrame
    label: pd.Series | None
    identifiers: pd.Series
    model: Multimix
    template: Multimix  # unfitted, with the chosen model's settings
    depends_on: str | None

    @staticmethod
    def of(job: Job) -> "Study":
        dataset, selection = map(load, job.inputs)
        rows = dataset.study_rows(job.settings["max_rows"], job.settings["seed"])

        def sampled(whole: Any) -> Any:
            return None if whole is None else whole.iloc[rows].reset_index(drop=True)

        # Hundreds of refits, whose last digits matter to no classifier and no agreement.
        effort = {
            "n_init": max(1, selection.best_.n_init // 3),
            "tol": max(selection.best_.tol, 1e-6),
        }
        driver = job.settings["depends_on"]
        return Study(
            X=sampled(dataset.X),
            label=sampled(dataset.label),
            identifiers=sampled(dataset.identifiers),
            model=selection.best_,
            template=clone(selection.best_).set_params(weight_kind="frequency", **effort),
            depends_on=None if driver is None else spelled_as_in(dataset.X, [driver])[0],
        )
