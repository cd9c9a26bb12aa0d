"""How the rows were sampled, and what that does to the variance of a sum over them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from multimix.base.errors import DataError
from multimix.data.source import Source
from multimix.data.table import Table

_MOST_COLUMNS = 24  # whose values and products measure the design effect


@dataclass(frozen=True, eq=False)
class Design:
    """Units are drawn with replacement within strata, as R's `survey` assumes by default."""

    weights: np.ndarray
    is_sampled: bool = False  # false where a weight counts repeated rows
    groups: np.ndarray | None = None  # (2, rows): codes of strata and of primary sampling units

    @staticmethod
    def of(table: Table) -> "Design":
        is_sampled = table.survey.weight_kind == "sampling"
        return Design(table.weights[: table.n_rows], is_sampled, table.sampling_groups)

    @cached_property
    def squares(self) -> np.ndarray:
        """What multiplies a row's variance in that of a weighted sum."""
        return self.weights**2 if self.is_sampled else self.weights

    @cached_property
    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's unit, and each unit's stratum."""
        assert self.groups is not None
        _, firsts, unit = np.unique(self.groups[1], return_index=True, return_inverse=True)
        return unit, np.unique(self.groups[0, firsts], return_inverse=True)[1]

    @property
    def df(self) -> float:
        """Units less strata."""
        if self.groups is None:
            return math.inf
        return max(1.0, float(len(self._units[1]) - self._units[1].max() - 1))

    @property
    def is_clustered(self) -> bool:
        return self.groups is not None and len(self._units[1]) < len(self.weights)

    @cached_property
    def _summing(self) -> sparse.csr_array:
        rows = np.arange(len(self.weights))
        return sparse.csr_array((np.ones(len(rows)), (self._units[0], rows)))

    def by_unit(self, values: np.ndarray) -> np.ndarray:
        """Sums of (rows, ...) within each primary sampling unit."""
        return self._summing @ values if self.is_clustered else values

    def deviations(self, scores: np.ndarray) -> np.ndarray:
        """An array whose Gram matrix is the covariance of the weighted sum of (rows, any)."""
        if self.groups is None:
            return scores * np.sqrt(self.squares)[:, None]
        totals, stratum = self._summing @ (scores * self.weights[:, None]), self._units[1]
        counts, means = np.bincount(stratum)[stratum, None], np.zeros_like(totals)
        np.add.at(means, stratum, totals / counts)
        # A stratum with one unit has no spread of its own, so it is set against all units.
        centered = totals - np.where(counts > 1, means[stratum], totals.mean(axis=0))
        return centered * np.sqrt(counts / np.maximum(counts - 1, 1))

    def covariance(self, scores: np.ndarray) -> np.ndarray:
        deviations = self.deviations(scores)
        return deviations.T @ deviations

    def clustering(self, scores: np.ndarray) -> float:
        """How many times strata and units raise the variance of these sums, on average."""
        if self.groups is None:
            return 1.0
        centered = scores - self.weights @ scores / self.weights.sum()
        apart = self.squares @ centered**2
        varies = apart > 1e-12 * self.squares.sum()
        together = (self.deviations(centered[:, varies]) ** 2).sum(axis=0)
        return float(np.mean(together / apart[varies])) if varies.any() else 1.0

    @property
    def weighting(self) -> float:
        """Kish's design effect, which is that of unequal weights alone."""
        return float(self.squares.sum() / self.weights.sum())

    def resampled(self, rng: np.random.Generator) -> np.ndarray:
        """The weights of one bootstrap replicate. With units, it is Rao and Wu's."""
        if self.groups is None:
            n = len(self.weights)
            return self.weights * np.bincount(rng.integers(n, size=n), minlength=n)
        unit, stratum = self._units
        order, counts = np.argsort(stratum, kind="stable"), np.bincount(stratum)
        of_draw = np.repeat(np.arange(len(counts)), np.maximum(counts - 1, 1))
        drawn = order[(counts.cumsum() - counts)[of_draw] + rng.integers(counts[of_draw])]
        times = np.bincount(drawn, minlength=len(stratum))
        return self.weights * (times * (counts / np.maximum(counts - 1, 1))[stratum])[unit]


def _codes(values: Any, source: Source, name: str, rows: np.ndarray) -> np.ndarray:
    values = source.aligned(values, name)
    if np.shape(values) != (source.n_rows,):
        raise DataError(f"{name} has shape {np.shape(values)}, but X has {source.n_rows} rows.")
    codes = pd.factorize(pd.Series(values))[0]
    if (codes[rows] < 0).any():
        raise DataError(f"{name} is missing in row {rows[codes[rows].argmin()] + 1}.")
    return codes


def _features(table: Table) -> np.ndarray:
    """(rows, features): what a mixture's parameters follow, which is values and their products."""
    columns = table.schema.columns[:: -(-len(table.schema.columns) // _MOST_COLUMNS)]
    stored = pd.DataFrame({at: table[c] for at, c in enumerate(columns)}, dtype=float)
    ranks = stored.mask(np.column_stack([table.missing(c) for c in columns])).rank(pct=True)
    values = (ranks - ranks.mean()).fillna(0).to_numpy()
    return np.hstack([values, values[:, 1:] * values[:, :-1]])


def with_design(table: Table, source: Source, strata: Any = None, psu: Any = None) -> Table:
    """`table`, whose rows are not merged, with its groups and their design effect.

    Units are nested in strata, so their numbers may start again in each one.
    """
    survey = table.survey
    if strata is not None or psu is not None:
        everyone = np.arange(source.n_rows)
        stratum = 0 * everyone if strata is None else _codes(strata, source, "strata", table.rows)
        unit = everyone if psu is None else _codes(psu, source, "psu", table.rows)
        survey = survey._replace(groups=np.array([stratum, stratum * source.n_rows + unit]))
    if survey.allows_merging:
        return table
    design = Design.of(replace(table, survey=survey))
    effect = design.weighting
    if survey.groups is not None:
        if len(np.unique(design.groups[1])) == len(np.unique(design.groups[0])):  # type: ignore[index]
            raise DataError("No stratum has two sampling units, so no variance can be estimated.")
        effect *= max(1.0, design.clustering(_features(table)))
    return replace(table, survey=survey._replace(effect=effect, df=design.df))
