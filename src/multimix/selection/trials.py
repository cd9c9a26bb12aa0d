"""The record of one model that was tried."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from multimix.cells.base import Cell
from multimix.data.table import Table
from multimix.em import fitting
from multimix.em.fitting import Fit
from multimix.model import criteria, verdicts

_SHARING = {"none": "", "covariance": " shared", "all": " common"}
_STATUS = ["ok", "on the floor", "a cluster has too few rows", "no finite likelihood"]


def describe(cells: Sequence[Cell]) -> str:
    """The cells in a line. A plain column in a cell of its own is left out."""
    telling = (
        "{" + ", ".join(column.label for column in cell.columns) + "}" + _SHARING[cell.sharing]
        for cell in cells
        if len(cell.columns) > 1 or cell.sharing != "none" or any(c.transform for c in cell.numeric)
    )
    return "; ".join(telling) or "independent"


@dataclass(eq=False)
class Trial:
    """Plain data, so that it can pass between processes."""

    row: dict[str, Any]  # its row in `table_`
    score: float = math.inf
    health: int = fitting.FAILED
    settings: dict[str, Any] = field(default_factory=dict)  # for `Multimix`
    params: np.ndarray = field(default_factory=lambda: np.empty(0))
    structure: Any = None  # the search's own description

    @staticmethod
    def of(
        fit: Fit, table: Table, log_jacobian: float, criterion: str, step: str, n_rows: int
    ) -> "Trial":
        mixture, n = fit.mixture, table.total_weight
        row: dict[str, Any] = {
            "n_components": mixture.n_clusters,
            "cells": describe(mixture.cells),
            "n_parameters": mixture.n_parameters,
            "step": step,
            "rows": n_rows,
            "status": _STATUS[fit.health],
        }
        if fit.health > fitting.ON_FLOOR:
            return Trial(row, health=fit.health)
        if not verdicts.identified(mixture):
            row["status"] = "not identified"
        likelihood, entropy = fit.log_likelihood + log_jacobian, criteria.entropy(mixture, table)
        row["log_likelihood"] = likelihood
        for name in criteria.CRITERIA:
            row[name] = criteria.value(name, likelihood, row["n_parameters"], n, entropy)
        row |= {
            "relative_entropy": criteria.relative_entropy(entropy, n, mixture.n_clusters),
            "smallest_cluster": float(mixture.weights.min()),
            "converged": fit.converged,
            "n_iter": fit.n_iter,
            "n_starts": fit.n_starts,
            "n_starts_at_best": fit.n_starts_at_best,
        }
        return Trial(row, row[criterion], fit.health, params=mixture.params)

    @property
    def n_clusters(self) -> int:
        return int(self.row["n_components"])

    @property
    def usable(self) -> bool:
        return self.health <= fitting.ON_FLOOR

    def beats(self, other: "Trial") -> bool:
        """Among fits with one number of clusters, those off the floor come first."""
        return (self.health, self.score + 0.01) < (other.health, other.score)

    def withdraw(self) -> None:
        """Blank the criteria of a collapsed fit or of one to a sample: they would look best."""
        for name in ("log_likelihood", *criteria.CRITERIA):
            self.row.pop(name, None)


def best_of(trials: Sequence[Trial]) -> Trial:
    return min(trials, key=lambda trial: (trial.health, trial.score))
