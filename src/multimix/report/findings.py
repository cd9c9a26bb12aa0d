"""Everything that a report states, gathered from the workflow's steps."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from multimix.base.naming import Naming
from multimix.data.dataset import Dataset
from multimix.estimator.discretizer import MixtureDiscretizer
from multimix.estimator.mixture import Multimix
from multimix.estimator.search import Selection
from multimix.report.fit_plots import searched


@dataclass
class Findings:
    title: str
    seed: int
    snakemake_version: str  # a job in a conda environment cannot look it up
    dataset: Dataset
    selection: Selection
    inference: dict[str, Any]
    discretizer: MixtureDiscretizer
    observed: pd.DataFrame  # Table 1
    fitted: pd.DataFrame  # the profiles
    three_step: dict[str, Any]  # its tables by name
    n_imputations: int = 0
    short_form: dict[str, Any] | None = None
    replication: dict[str, Any] | None = None
    sensitivity: dict[str, Any] | None = None
    missingness: pd.DataFrame | None = None
    depends_on: str | None = None
    not_at_random: bool = False
    detail: dict[str, Any] | None = None
    validation: dict[str, Any] | None = None
    replica: str | None = None
    reproduction: pd.DataFrame | None = None

    @property
    def model(self) -> Multimix:
        return self.selection.best_

    @property
    def naming(self) -> Naming:
        return self.model.naming_

    @property
    def searched(self) -> bool:
        return searched(self.selection)

    @property
    def n_traits(self) -> int:
        return max(dict(cell.options).get("traits", 0) for cell in self.model.mixture_.spec.cells)

    @property
    def validated(self) -> bool:
        return self.validation is not None and not self.validation["tests"].empty

    @cached_property
    def chosen(self) -> pd.Series:
        return self.selection.table_[self.selection.table_.chosen].iloc[0]

    @cached_property
    def assigned(self) -> pd.DataFrame:
        """Each row's `cluster` and its probability, `certainty`."""
        probabilities = self.model.predict_proba(self.dataset.X, covariates=self.dataset.covariates)
        return pd.DataFrame(
            {"cluster": probabilities.argmax(axis=1), "certainty": probabilities.max(axis=1)}
        )

    @property
    def assigned_shares(self) -> list[float]:
        """Weighted, and in the order of showing."""
        weights = self.dataset.series("weights")
        totals = np.bincount(self.assigned.cluster, weights, len(self.naming.order))
        return [totals[k] / totals.sum() for k in self.naming.order]

    @cached_property
    def marginal_rule(self) -> MixtureDiscretizer | None:
        """The tutorial's rule, shown beside the default in the published studies."""
        if self.replica is None or self.discretizer.method == "marginal":
            return None
        return MixtureDiscretizer("marginal", model=self.model).fit(self.dataset.X)
