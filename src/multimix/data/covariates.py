"""Covariates as the terms of a regression."""

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd

from multimix.base import limits
from multimix.base.errors import DataError, quoted, warn
from multimix.data.columns import Categorical
from multimix.data.encoding import encode_columns
from multimix.data.schema import Covariates, Schema
from multimix.data.source import Source


def infer_covariates(
    data: Any, weights: np.ndarray | None, **kinds: Collection[Hashable]
) -> Covariates:
    """Numbers enter linearly, unless `kinds` are given for `Schema.infer` to go by."""
    source = _source(data)
    numeric = [name for at, name in enumerate(source.names) if source.column(at).holds_numbers]
    schema = Schema.infer(source, **kinds or {"continuous": numeric})  # type: ignore[arg-type]
    table = encode_columns(schema, source)
    counts = {column.name: int(table.missing(column).sum()) for column in schema.columns}
    incomplete = tuple(name for name, count in counts.items() if count)
    for name in incomplete:
        warn(
            f"Covariate {str(name)!r} is missing in {counts[name]} row(s). They stay in, "
            "with a term of their own."
        )
    unwhitened = Covariates(schema, incomplete, np.empty(0), np.empty(0))
    if not unwhitened.term_names:
        raise DataError(f"Covariate {quoted(schema.names)} does not vary.")
    limits.within(limits.MAX_TERMS, len(unwhitened.term_names), f"terms for {quoted(schema.names)}")
    terms = raw_terms(unwhitened, data, source.n_rows if weights is None else len(weights))
    covariance = np.atleast_2d(np.cov(terms.T, aweights=weights, bias=True))
    spread = np.sqrt(np.diag(covariance))
    eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(spread, spread))
    if eigenvalues[0] < 1e-10:
        collinear = np.array(unwhitened.term_names)[np.abs(vectors[:, 0]) > 0.01]
        raise DataError(f"The covariate terms {quoted(collinear)} are collinear. Drop one.")
    whitening = vectors / np.sqrt(eigenvalues) / spread[:, None]
    return Covariates(schema, incomplete, np.average(terms, axis=0, weights=weights), whitening)


def whitened_terms(
    covariates: Covariates, data: Any, n_rows: int, strict: bool = True
) -> np.ndarray:
    """(terms, rows). Unless `strict`, a value that has no term counts as the average."""
    centered = raw_terms(covariates, data, n_rows, strict) - covariates.center
    return (np.nan_to_num(centered) @ covariates.whitening).T


def raw_terms(covariates: Covariates, data: Any, n_rows: int, strict: bool = True) -> np.ndarray:
    """(rows, terms), in the user's units."""
    source, schema = _source(data), covariates.schema
    if source.n_rows != n_rows:
        raise DataError(f"covariates has {source.n_rows} rows, but X has {n_rows}.")
    table = encode_columns(schema, source)
    terms: list[np.ndarray] = []
    for column in schema.columns:
        missing = table.missing(column)
        unknown = np.where(missing & (column.name not in covariates.incomplete), np.nan, 0.0)
        if strict and np.isnan(unknown).any():
            raise DataError(
                f"Covariate {str(column.name)!r} is missing or new in row "
                f"{missing.argmax() + 1}, and was never missing in training."
            )
        if isinstance(column, Categorical):
            terms += [unknown + (table[column] == code) for code in range(1, len(column.levels))]
        else:
            terms.append(unknown + column.decode(np.nan_to_num(table[column])))
    terms += [table.missing(schema.named[name]) for name in covariates.incomplete]
    return np.column_stack(terms).astype(float)


def _source(data: Any) -> Source:
    return Source(pd.Series(data).to_frame() if np.ndim(data) == 1 else data)
