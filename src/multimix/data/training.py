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


def checked_weights(sample_weight: Any, source: Source, kind: str) -> np.ndarray | None:
    """Sampling weights are scaled to a mean of one, so that criteria count real rows."""
    if kind not in ("frequency", "sampling"):
        raise DataError(f"weight_kind must be 'frequency' or 'sampling', not {kind!r}.")
    if sample_weight is None:
        return None
    weights, n_rows = np.array(source.aligned(sample_weight, "sample_weight"), float), source.n_rows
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


def _adjuster_values(schema: Schema, source: Source, names: Collection[Hashable]) -> pd.DataFrame:
    where = schema.positions(source)
    frame = source.as_frame().iloc[:, [where[name] for name in names]]
    return frame.set_axis(list(names), axis=1).infer_objects()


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
    weights = checked_weights(sample_weight, source, weight_kind)
    table = encode_columns(schema, source)
    if schema.covariates is not None:
        table.whitened_terms[:] = whitened_terms(
            schema.covariates, source.aligned(covariates, "covariates"), table.n_rows
        )
    if schema.adjusters is not None:
        values = _adjuster_values(schema, source, schema.adjuster_names)
        table.adjuster_terms[:] = whitened_terms(schema.adjusters, values, table.n_rows, False)
    if weights is None:
        return table if weight_kind == "frequency" else replace(table, survey=Survey(weight_kind))
    table.weights[: table.n_rows] = weights
    return replace(table, survey=Survey(weight_kind, min(1.0, float(weights[weights > 0].mean()))))


def rows_that_count(
    source: Source, sample_weight: Any, covariates: Any, weight_kind: str
) -> tuple[np.ndarray | None, Source, np.ndarray | None, Any]:
    """Those with a positive weight and an observed value: their numbers, unless all, and data."""
    covariates, empty = source.aligned(covariates, "covariates"), source.empty_rows()
    if len(empty) == source.n_rows:
        empty = empty[:0]  # the schema has the better message
    if len(empty) and np.shape(sample_weight) == (source.n_rows,):
        sample_weight = np.array(source.aligned(sample_weight, "sample_weight"), float)
        sample_weight[empty] = 0
    weights = checked_weights(sample_weight, source, weight_kind)
    if not len(empty) and (weights is None or weights.all()):
        return None, source, weights, covariates
    counts = np.ones(source.n_rows, bool) if weights is None else weights > 0
    counts[empty] = False
    kept = np.flatnonzero(counts)
    if covariates is not None:
        if len(covariates) != source.n_rows:
            raise DataError(f"covariates has {len(covariates)} rows, but X has {source.n_rows}.")
        covariates = pd.DataFrame(covariates).iloc[kept]
    source = source.take(kept)
    if covariates is not None and source.frame is not None:
        covariates = covariates.set_axis(source.frame.index)
    return kept, source, None if weights is None else weights[kept], covariates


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
    adjust_for: Collection[Hashable] = (),
) -> Table:
    """The rows that count, under a schema inferred from them. No other may add a level."""
    kept, source, weights, covariates = rows_that_count(
        source, sample_weight, covariates, weight_kind
    )
    if both := [name for name in counted if (transforms or {}).get(name, "none") != "none"]:
        raise DataError(f"Column {str(both[0])!r} cannot have both a transform and that family.")
    schema = Schema.infer(source, categorical, continuous, transforms, counted, ordinal, adjust_for)
    if adjust_for:
        adjusters = infer_covariates(
            _adjuster_values(schema, source, adjust_for),
            weights,
            categorical=[name for name in adjust_for if name in (*categorical, *(ordinal or ()))],
            continuous=[name for name in adjust_for if name in continuous],
        )
        schema = replace(schema, adjusters=adjusters)
    if covariates is not None:
        schema = replace(schema, covariates=infer_covariates(covariates, weights))
    table = encode(schema, source, weights, covariates, weight_kind)
    return table if kept is None else replace(table, origins=kept)


def reencoded(table: Table, source: Source, schema: Schema) -> Table:
    """The same rows, weights and covariates, with the columns on the scales of `schema`."""
    fresh = encode_columns(schema, source if table.origins is None else source.take(table.rows))
    fresh.whitened_terms[:], fresh.adjuster_terms[:] = table.whitened_terms, table.adjuster_terms
    return replace(table, schema=schema, values=fresh.values, codes=fresh.codes)
