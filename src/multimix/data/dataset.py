"""A data set of the workflow: its table, and the role of each column, fixed once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from multimix.data.schema import require_columns
from multimix.files.reading.values import fold


def spelled_as_in(frame: pd.DataFrame, names: Iterable[object]) -> list[str]:
    """The frame's own spelling of column names that were typed in any letter case."""
    spellings = {fold(name): name for name in frame.columns}
    found = [
        name if name in frame.columns else spellings.get(fold(name), name)
        for name in map(str, names)
    ]
    require_columns(found, list(frame.columns))
    return found


@dataclass(eq=False)
class Dataset:
    frame: pd.DataFrame  # every row and column, as read
    columns: pd.DataFrame  # name, kind ("" if not modelled), share missing, and why not modelled
    roles: dict[str, list[str]]  # by config key
    options: dict[str, Any]  # for `Multimix`: kinds, transforms, families and the kind of weights
    notes: list[str]
    missing_codes: list[Any]

    @property
    def X(self) -> pd.DataFrame:
        return self.frame[self.columns.column[self.columns.kind != ""]]

    def series(self, role: str) -> pd.Series | None:
        return self.frame[self.roles[role][0]] if self.roles[role] else None

    @property
    def label(self) -> pd.Series | None:
        return self.series("label")

    @property
    def covariates(self) -> pd.DataFrame | None:
        return self.frame[self.roles["covariates"]] if self.roles["covariates"] else None

    @property
    def fit_keywords(self) -> dict[str, Any]:
        return {"sample_weight": self.series("weights"), "covariates": self.covariates}

    @property
    def identifiers(self) -> pd.Series:
        """The id column, or else row numbers from 1."""
        given = self.series("id")
        return pd.Series(np.arange(1, len(self.frame) + 1), name="row") if given is None else given

    def study_rows(self, most: int, seed: int) -> np.ndarray:
        """The rows for a study of many refits, repeated as their frequency weights say."""
        weights, rng = self.series("weights"), np.random.default_rng(seed)
        if weights is None or self.options["weight_kind"] == "sampling":
            rows = np.arange(len(self.frame))
            return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))
        counts = np.ceil(weights.to_numpy()).astype(np.int64)
        if counts.sum() > most:
            counts = rng.multivariate_hypergeometric(counts, most)
        return np.repeat(np.arange(len(counts)), counts)
