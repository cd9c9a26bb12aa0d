"""The user's arguments to `fit` and `predict`, as a `Table`."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from multimix.base.errors import DataError
from multimix.data.covariates import infer_covariates, whitened_terms
from multimix.data.encoding import encode_columns
from multimix.data.schema import Schema
from multimix.data.source import Source
from multimix.data.table import Survey, Table


def _checked_weights(sample_weight: Any, n_rows: int, kind: str) -> np.ndarray | None:
    """Sampling weights are scaled to a mean of one, so that criteria count real rows."""
    if kind not in ("frequency", "sampling"):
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
    source: Source,
    sample_weight: Any = None,
    covariates: Any = None,
    weight_kind: str = "frequency",
) -> Table:
    """Every row of `source`, under a schema that is already fixed."""
    if schema.covariates is None and covariates is not None:
        raise DataError("This model was fitted without covariates.")
    if schema.covariates is not None and covariates is None:
        raise DataError("This model was fitted with covariates: pass covariates= here too.")
    weights = _checked_weights(sample_weight, source.n_rows, weight_kind)
    table = encode_columns(schema, source)
    if schema.covariates is not None:
        table.whitened_terms[:] = whitened_terms(schema.covariates, covariates, table.n_rows)
    if weights is None:
        return table if weight_kind == "frequency" else replace(table, survey=Survey(weight_kind))
    table.weights[: table.n_rows] = weights
    return replace(table, survey=Survey(weight_kind, min(1.0, float(weights[weights > 0].mean()))))


def training_table(
    source: Source,
    sample_weight: Any = None,
    covariates: Any = None,
    weight_kind: str = "frequency",
    *,
    categorical: Collection[Hashable] = (),
    continuous: Collection[Hashable] = (),
    counted: Collection[Hashable] = (),
    transforms: Mapping[Hashable, Any] | None = None,
    ordinal: Mapping[Hashable, Any] | None = None,
) -> Table:
    """The rows of positive weight, under a schema inferred from them."""
    weights, kept = _checked_weights(sample_weight, source.n_rows, weight_kind), None
    if weights is not None and not weights.all():
        # A row of zero weight must not add a level or move a floor.
        kept = np.flatnonzero(weights)
        source, weights = source.take(kept), weights[kept]
        covariates = None if covariates is None else pd.DataFrame(covariates).iloc[kept]
    if both := [name for name in counted if (transforms or {}).get(name, "none") != "none"]:
        raise DataError(f"Column {str(both[0])!r} cannot have both a transform and that family.")
    schema = Schema.infer(source, categorical, continuous, transforms, counted, ordinal)
    if covariates is not None:
        schema = replace(schema, covariates=infer_covariates(covariates, weights))
    table = encode(schema, source, weights, covariates, weight_kind)
    return table if kept is None else replace(table, origins=kept)


def reencoded(table: Table, source: Source, schema: Schema) -> Table:
    """The same rows, weights and covariates, with the columns on the scales of `schema`."""
    fresh = encode_columns(schema, source if table.origins is None else source.take(table.rows))
    fresh.whitened_terms[:] = table.whitened_terms
    return replace(table, schema=schema, values=fresh.values, codes=fresh.codes)
