"""Covariates as the terms of a regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from multimix.base.errors import DataError, quoted, warn
from multimix.data.columns import Categorical
from multimix.data.schema import Schema
from multimix.data.source import Source


@dataclass(frozen=True, eq=False)
class Design:
    """Numbers enter linearly and text by level. A missing value is a term of its own.

    The kernels see `(terms - center) @ whitening`, which has unit covariance.
    """

    schema: Schema
    incomplete: tuple[Any, ...]  # covariates that had missing values in training
    center: np.ndarray
    whitening: np.ndarray

    @staticmethod
    def infer(covariates: Any, weights: np.ndarray | None) -> "Design":
        source = _source(covariates)
        numeric = [name for at, name in enumerate(source.names) if source.column(at).holds_numbers]
        schema = Schema.infer(source, continuous=numeric)
        table = schema.encode(source)
        counts = {column.name: int(table.missing(column).sum()) for column in schema.columns}
        incomplete = tuple(name for name, count in counts.items() if count)
        for name in incomplete:
            warn(
                f"Covariate {str(name)!r} is missing in {counts[name]} row(s). They stay in the "
                "fit, with a term of their own in the membership model."
            )
        design = Design(schema, incomplete, np.empty(0), np.empty(0))
        if not design.names:
            raise DataError(f"Covariate {quoted(schema.names)} does not vary.")
        terms = design.terms(covariates, source.n_rows if weights is None else len(weights))
        covariance = np.atleast_2d(np.cov(terms.T, aweights=weights, bias=True))
        spread = np.sqrt(np.diag(covariance))
        eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(spread, spread))
        if eigenvalues[0] < 1e-10:
            tangled = np.array(design.names)[np.abs(vectors[:, 0]) > 0.01]
            raise DataError(f"The covariate terms {quoted(tangled)} are collinear. Drop one.")
        whitening = vectors / np.sqrt(eigenvalues) / spread[:, None]
        return Design(schema, incomplete, np.average(terms, axis=0, weights=weights), whitening)

    @property
    def names(self) -> list[str]:
        names = []
        for column in self.schema.columns:
            if isinstance(column, Categorical):
                names += [f"{column.name} = {level}" for level in column.levels[1:]]
            else:
                names.append(str(column.name))
        return names + [f"{name} is missing" for name in self.incomplete]

    def terms(self, covariates: Any, n_rows: int) -> np.ndarray:
        """(rows, terms), in the user's units."""
        source = _source(covariates)
        if source.n_rows != n_rows:
            raise DataError(f"covariates has {source.n_rows} rows, but X has {n_rows}.")
        table = self.schema.encode(source)
        terms: list[np.ndarray] = []
        for column in self.schema.columns:
            missing = table.missing(column)
            if missing.any() and column.name not in self.incomplete:
                raise DataError(
                    f"Covariate {str(column.name)!r} is missing or new in row "
                    f"{missing.argmax() + 1}, and was never missing in training."
                )
            if isinstance(column, Categorical):
                terms += [table[column] == code for code in range(1, len(column.levels))]
            else:
                terms.append(column.decode(np.nan_to_num(table[column])))
        terms += [table.missing(self.schema.named[name]) for name in self.incomplete]
        return np.column_stack(terms).astype(float)

    def whitened(self, covariates: Any, n_rows: int) -> np.ndarray:
        """(terms, rows)."""
        return ((self.terms(covariates, n_rows) - self.center) @ self.whitening).T


def _source(covariates: Any) -> Source:
    if isinstance(covariates, pd.Series):
        covariates = covariates.to_frame()
    elif np.ndim(covariates) == 1:
        covariates = pd.Series(covariates).to_frame()
    return Source(covariates)
