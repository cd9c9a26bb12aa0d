"""The user's arguments to `fit`, encoded once."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from multimix.base.arguments import as_names
from multimix.base.errors import DataError
from multimix.cells.registry import family_named
from multimix.data.covariates import Design
from multimix.data.schema import Schema
from multimix.data.source import Source
from multimix.data.table import Table

WEIGHT_KINDS = ("frequency", "sampling")
_ALWAYS_COLLAPSE = 4_000  # rows


def checked_weights(sample_weight: Any, n_rows: int, kind: str) -> np.ndarray | None:
    """Sampling weights are scaled to a mean of one, so that criteria count real rows."""
    if kind not in WEIGHT_KINDS:
        raise DataError(f"weight_kind must be 'frequency' or 'sampling', not {kind!r}.")
    if sample_weight is None:
        return None
    weights = np.array(sample_weight, dtype=float)
    if weights.shape != (n_rows,):
        raise DataError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    wrong = ~(np.isfinite(weights) & (weights >= 0))
    if wrong.any():
        row = wrong.argmax()
        raise DataError(
            f"Weights must be finite and not negative: row {row + 1} has {weights[row]}."
        )
    if not weights.any():
        raise DataError("All sample weights are zero.")
    return weights / weights[weights > 0].mean() if kind == "sampling" else weights


def encode(
    schema: Schema,
    design: Design | None,
    source: Source,
    weights: np.ndarray | None,
    covariates: Any,
) -> Table:
    if design is None and covariates is not None:
        raise DataError("This model was fitted without covariates.")
    if design is not None and covariates is None:
        raise DataError("This model was fitted with covariates: pass covariates= here too.")
    table = schema.encode(source, 0 if design is None else len(design.center))
    if design is not None:
        table.values[len(schema.numeric) :, : table.n_rows] = design.whitened(
            covariates, table.n_rows
        )
    if weights is not None:
        table.weights[: table.n_rows] = weights
        table.row_weight = min(1.0, float(weights[weights > 0].mean()))
    return table


@dataclass(eq=False)
class Training:
    schema: Schema
    design: Design | None
    table: Table
    source: Source  # without the rows of zero weight, like `table`
    kept: np.ndarray | slice  # the input rows that they hold
    weight_kind: str

    @staticmethod
    def prepare(
        X: Any,
        sample_weight: Any = None,
        covariates: Any = None,
        *,
        categorical: Any = None,
        continuous: Any = None,
        transforms: Mapping[Hashable, Any] | None = None,
        families: Mapping[Hashable, str] | None = None,
        weight_kind: str = "frequency",
        n_jobs: int | None = 1,
    ) -> "Training":
        source = Source(X, n_jobs)
        weights = checked_weights(sample_weight, source.n_rows, weight_kind)
        kept: np.ndarray | slice = slice(None)
        if weights is not None and not weights.all():
            # A row of zero weight must not add a level or move a floor.
            kept = weights > 0
            source = Source(source.matrix[kept] if source.matrix is not None else X[kept], n_jobs)
            covariates = None if covariates is None else pd.DataFrame(covariates)[kept]
            weights = weights[kept]
        unscaled = [
            name for name, own in (families or {}).items() if not family_named(own).standardized
        ]
        if both := [name for name in unscaled if (transforms or {}).get(name, "none") != "none"]:
            raise DataError(
                f"Column {str(both[0])!r} cannot have both a transform and that family."
            )
        schema = Schema.infer(
            source, as_names(categorical), as_names(continuous), transforms, unscaled
        )
        design = None if covariates is None else Design.infer(covariates, weights)
        table = encode(schema, design, source, weights, covariates)
        return Training(schema, design, table, source, kept, weight_kind)

    @cached_property
    def log_jacobian(self) -> float:
        return self.schema.log_jacobian(self.table)

    def compact(self) -> Table:
        """The table with identical rows merged, where that is cheap or likely to pay."""
        table = self.table
        if table.n_rows <= _ALWAYS_COLLAPSE:
            return table.collapsed()
        glance = table.sample(_ALWAYS_COLLAPSE // 2, np.random.default_rng(0))
        return table.collapsed() if glance.collapsed().n_rows < 0.9 * glance.n_rows else table
