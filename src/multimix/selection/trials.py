"""The record of one model that was tried."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from multimix.base.criteria import CRITERIA
from multimix.data.table import Table
from multimix.em import fitting
from multimix.model import caveats, criteria
from multimix.model.mixture import FittedMixture
from multimix.model.spec import ModelSpec

_STATUS = ["ok", "on the floor", "a cluster has too few rows", "no finite likelihood"]


@dataclass(eq=False)
class Trial:
    """`record()` and `params` carry it to another process, as JSON and an array."""

    spec: ModelSpec
    row: dict[str, Any]  # its row in `table_`
    score: float = math.inf
    health: int = fitting.FAILED
    params: np.ndarray = field(default_factory=lambda: np.empty(0))

    @staticmethod
    def of(mixture: FittedMixture, table: Table, criterion: str, step: str, n_rows: int) -> "Trial":
        fit, n = mixture.record, table.total_weight
        row: dict[str, Any] = {
            "n_components": mixture.n_clusters,
            "extra_components": mixture.n_components - mixture.n_clusters,
            "cells": mixture.spec.describe(mixture.schema),
            "n_parameters": mixture.n_parameters,
            "step": step,
            "rows": n_rows,
            "status": _STATUS[fit.health],
        }
        if fit.health > fitting.ON_FLOOR:
            return Trial(mixture.spec, row, health=fit.health)
        if not caveats.identified(mixture):
            row["status"] = "not identified"
        entropy = criteria.entropy(mixture, table)
        for name in CRITERIA:
            row[name] = criteria.value(
                name, fit.log_likelihood, mixture.n_parameters, table, entropy
            )
        row |= {
            "log_likelihood": fit.log_likelihood,
            "relative_entropy": criteria.relative_entropy(entropy, n, mixture.n_clusters),
            "smallest_cluster": float(mixture.weights.min()),
            "converged": fit.converged,
            "n_iter": fit.n_iter,
            "n_starts": fit.n_starts,
            "n_starts_at_best": fit.n_starts_at_best,
        }
        return Trial(mixture.spec, row, row[criterion], fit.health, mixture.params)

    def record(self) -> dict[str, Any]:
        """All but `params`. It may hold NaN and infinity, as Python's `json` allows."""
        return {
            "spec": self.spec.record(),
            "row": self.row,
            "score": self.score,
            "health": self.health,
        }

    @staticmethod
    def from_record(record: dict[str, Any], params: np.ndarray) -> "Trial":
        spec = ModelSpec.from_record(record["spec"])
        return Trial(spec, record["row"], record["score"], record["health"], params)

    @property
    def n_components(self) -> int:
        return self.spec.n_components

    @property
    def n_clusters(self) -> int:
        return int(self.row["n_components"])

    @property
    def usable(self) -> bool:
        return self.health <= fitting.ON_FLOOR

    def beats(self, other: "Trial") -> bool:
        """Among fits with one number of components, those off the floor come first."""
        return (self.health, self.score + 0.01) < (other.health, other.score)

    def withdraw(self) -> None:
        """Blank the criteria of a fit to some of the rows or columns: they would look best."""
        for name in ("log_likelihood", *CRITERIA):
            self.row.pop(name, None)
