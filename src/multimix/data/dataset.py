"""A data set of the workflow: its table, and the role of each column, fixed once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from multimix.base.levels import Codebook
from multimix.base.names import respelled
from multimix.data.outcomes import events_of
from multimix.data.schema import require_columns
from multimix.data.source import Source


def spelled_as_in(frame: pd.DataFrame, names: Iterable[object]) -> list[str]:
    """The frame's own spelling of column names, typed in any letter case or as ranges."""
    found = respelled(names, list(frame.columns))
    require_columns(found, list(frame.columns))
    return found


@dataclass(eq=False)
class Dataset:
    frame: pd.DataFrame  # every column, and every row that is not blank
    columns: pd.DataFrame  # name, kind ("" if not modelled), share missing, and why not modelled
    roles: dict[str, list[str]]  # by config key
    options: dict[str, Any]  # for `Multimix`: kinds, transforms, families and the kind of weights
    notes: list[str]
    missing_codes: list[Any]
    blank_rows: list[int]  # their places among all rows of the file
    codebook: dict[str, Any]
    side_kinds: dict[str, str]  # of the covariates and outcomes
    event_value: str | None = None

    @property
    def X(self) -> pd.DataFrame:
        """The modelled columns, and those that they are adjusted for."""
        used = (self.columns.kind != "") | self.columns.column.isin(self.roles["adjust_for"])
        return self._with_labels(self.frame[self.columns.column[used]])

    def _with_labels(self, part: pd.DataFrame) -> pd.DataFrame:
        part.attrs = {"codebook": Codebook(self.codebook)} if self.codebook else {}
        return part

    def side(self, role: str) -> pd.DataFrame | None:
        """Covariates or outcomes, with those that are categorical as categories."""
        if not self.roles[role]:
            return None
        names = [name for name in self.roles[role] if self.side_kinds[name] == "categorical"]
        numbers = [name for name in names if self.frame[name].dtype.kind in "iuf"]
        part = self.frame[self.roles[role]].astype(dict.fromkeys(numbers, "category"))
        return self._with_labels(part)

    @property
    def _places(self) -> np.ndarray:
        return np.delete(np.arange(len(self.frame) + len(self.blank_rows)), self.blank_rows)

    def with_blank_rows(self, result: pd.DataFrame) -> pd.DataFrame:
        """A result with a row for each of `frame`, in the places that they have in the file."""
        if not self.blank_rows:
            return result
        exact = {name: "Int64" for name, dtype in result.dtypes.items() if dtype.kind == "i"}
        placed = result.astype(exact).set_axis(self._places)
        return placed.reindex(range(len(result) + len(self.blank_rows)))

    def series(self, role: str) -> pd.Series | None:
        return self.frame[self.roles[role][0]] if self.roles[role] else None

    @property
    def label(self) -> pd.Series | None:
        return self.series("label")

    @property
    def covariates(self) -> pd.DataFrame | None:
        return self.side("covariates")

    @property
    def fit_keywords(self) -> dict[str, Any]:
        groups = {role: self.series(role) for role in ("strata", "psu")}
        return {"sample_weight": self.series("weights"), "covariates": self.covariates} | groups

    @property
    def survival_keywords(self) -> dict[str, Any]:
        if not self.roles["time"]:
            return {}
        events = events_of(Source(self.frame[self.roles["event"]]).column(0), self.event_value)
        return {"time": self.series("time"), "event": events}

    @property
    def outcome_keywords(self) -> dict[str, Any]:
        return {
            "outcomes": self.side("outcomes"),
            "adjust_for": self.side("outcome_covariates"),
            "continuous": [n for n in self.roles["outcomes"] if self.side_kinds[n] == "continuous"],
        }

    @property
    def identifiers(self) -> pd.Series:
        """The id column, or else row numbers from 1."""
        given = self.series("id")
        return pd.Series(self._places + 1, name="row") if given is None else given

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
