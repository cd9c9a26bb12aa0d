"""The encoded table that the kernels read."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from multimix.data.columns import Column, Numeric
from multimix.data.schema import Schema

ROW_MULTIPLE = 32
_ALWAYS_MERGED_ROWS = 4_000


def aligned_zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """Floats that start on a cache line, so that no vector load straddles two."""
    spare = np.zeros(n_rows * n_columns + 8)
    skip = -spare.ctypes.data % 64 // 8
    return spare[skip : skip + n_rows * n_columns].reshape(n_rows, n_columns)


class Survey(NamedTuple):
    """How the rows were sampled."""

    weight_kind: str = "frequency"
    row_weight: float = 1.0  # the weight that counts as one row
    groups: np.ndarray | None = None  # (2, input rows): codes of strata and primary sampling units
    effect: float = 1.0  # how many rows are worth one of a simple random sample
    df: float = math.inf  # of design-based variances

    @property
    def allows_merging(self) -> bool:
        """Design-based errors need each row's weight and unit, so equal rows must stay apart."""
        return self.weight_kind == "frequency" and self.groups is None


@dataclass(frozen=True, eq=False)
class Table:
    """One contiguous array row per column, padded with rows of zero weight to a whole vector.

    Rows never move within a table. Whatever selects or sorts them returns a new one.
    """

    schema: Schema
    values: np.ndarray  # (numeric columns, covariates, adjusters; padded rows), NaN for missing
    codes: np.ndarray  # (categorical columns, padded rows), -1 for missing
    weights: np.ndarray  # (padded rows,)
    n_rows: int
    survey: Survey = field(default_factory=Survey)
    origins: np.ndarray | None = None  # see `rows`; None while they are the input's, in its order

    @staticmethod
    def blank(schema: Schema, n_rows: int) -> "Table":
        padded = -(-n_rows // ROW_MULTIPLE) * ROW_MULTIPLE
        weights = np.zeros(padded)
        weights[:n_rows] = 1.0
        values = aligned_zeros(schema.adjuster_rows.stop, padded)
        codes = np.zeros((len(schema.categorical), padded), np.int16)
        return Table(schema, values, codes, weights, n_rows)

    @property
    def rows(self) -> np.ndarray:
        """Each row's position in the user's input. A merged row has that of one of its members."""
        return np.arange(self.n_rows) if self.origins is None else self.origins

    @property
    def sampling_groups(self) -> np.ndarray | None:
        """(2, rows): each row's stratum and primary sampling unit."""
        return None if self.survey.groups is None else self.survey.groups[:, self.rows]

    @property
    def whitened_terms(self) -> np.ndarray:
        """(terms, rows): the covariates as the kernels read them."""
        return self.values[
            len(self.schema.numeric) : self.schema.adjuster_rows.start, : self.n_rows
        ]

    @property
    def adjuster_terms(self) -> np.ndarray:
        """(terms, rows): what the columns are adjusted for, whitened likewise."""
        return self.values[self.schema.adjuster_rows.start :, : self.n_rows]

    @property
    def covariates(self) -> dict[str, np.ndarray]:
        """Each covariate term by name, in the user's units."""
        if (known := self.schema.covariates) is None:
            return {}
        terms = np.linalg.solve(known.whitening.T, self.whitened_terms) + known.center[:, None]
        return dict(zip(known.term_names, terms, strict=True))

    @property
    def row_weight(self) -> float:
        return self.survey.row_weight

    @property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    def weighted_sum(self, by_row: np.ndarray) -> float:
        # Not a BLAS dot product, whose rounding depends on the number of threads.
        return float(np.einsum("i,i", self.weights[: self.n_rows], by_row))

    def __getitem__(self, column: Column) -> np.ndarray:
        """A writable view of one column, without the padding."""
        store = self.codes if column.has_levels else self.values
        return store[column.position, : self.n_rows]

    def missing(self, column: Column, rows: slice = slice(None)) -> np.ndarray:
        stored = self[column][rows]
        return stored < 0 if column.has_levels else np.isnan(stored)

    def row_log_jacobians(self) -> np.ndarray:
        """What turns each row's log-density in standard units into one in the user's units."""
        total = np.zeros(self.n_rows)
        for column in self.schema.numeric:
            total += column.log_jacobian(self[column])
        return total

    def log_jacobian(self, columns: Iterable[Column]) -> float:
        """The weighted sum over rows of these columns' log-Jacobians."""
        return sum(self._log_jacobians.get(column, 0.0) for column in columns)

    @cached_property
    def _log_jacobians(self) -> dict[Column, float]:
        """Without a transform, every observed value of a column has the same one."""
        return {
            column: self.weighted_sum(column.log_jacobian(self[column]))
            if column.transform
            else observed * column.log_jacobian(0.0)
            for column, observed in zip(self.schema.numeric, self._observed_weights(), strict=False)
        }

    def _observed_weights(self) -> list[float]:
        holes, total = np.isnan(self.values.min(axis=1)), self.total_weight
        return [
            total - float(np.einsum("i,i", self.weights, np.isnan(values))) if any_hole else total
            for values, any_hole in zip(self.values, holes.tolist(), strict=True)
        ]

    def take(self, rows: np.ndarray | slice) -> "Table":
        rows = np.arange(*rows.indices(self.n_rows)) if isinstance(rows, slice) else rows
        padded = np.zeros(-(-len(rows) // ROW_MULTIPLE) * ROW_MULTIPLE, dtype=np.intp)
        padded[: len(rows)] = rows
        values, weights = aligned_zeros(len(self.values), len(padded)), self.weights.take(padded)
        self.values.take(padded, axis=1, out=values, mode="clip")
        values[:, len(rows) :] = 0.0
        weights[len(rows) :] = 0.0
        origins = rows if self.origins is None else self.origins[rows]
        codes = self.codes.take(padded, axis=1)
        return Table(self.schema, values, codes, weights, len(rows), self.survey, origins)

    def holding(self, columns: Sequence[Column]) -> "Table":
        """The same rows, with only these of its columns."""
        kept = [column.position for column in columns if not column.has_levels]
        kept += range(len(self.schema.numeric), len(self.values))
        values = aligned_zeros(len(kept), len(self.weights))
        self.values.take(kept, axis=0, out=values, mode="clip")
        codes = self.codes[[column.position for column in columns if column.has_levels]]
        return replace(self, schema=self.schema.holding(columns), values=values, codes=codes)

    def sample(self, most: int, rng: np.random.Generator) -> "Table":
        """At most so many rows, in their present order."""
        if self.n_rows <= most:
            return self
        return self.take(np.sort(rng.choice(self.n_rows, most, replace=False)))

    def reweighted(self, weights: np.ndarray) -> "Table":
        padded = np.zeros_like(self.weights)
        padded[: self.n_rows] = weights
        return replace(self, weights=padded)

    def unweighted(self) -> "Table":
        return replace(self.reweighted(np.ones(1)), survey=Survey())

    def collapsed(self) -> "Table":
        """Identical rows merged into one weighted row, in an order that depends on values only."""
        n = self.n_rows
        key = np.zeros(n, dtype=np.uint64)
        # The order decides the starts, so it must not hang on a value's last bits.
        for store, unused_bits in (
            (self.values.view(np.uint64), 24),
            (self.codes.view(np.uint16), 0),
        ):
            step = max(1, 2**18 // n)
            for first in range(0, len(store), step):
                part = store[first : first + step, :n].astype(np.uint64)
                part += np.uint64(2**unused_bits // 2)
                part >>= np.uint64(unused_bits)
                part ^= part >> np.uint64(13)
                key = key * _odd_numbers(1)[0] + _odd_numbers(len(part)) @ part
        order = key.argsort()
        is_new = np.ones(n, dtype=bool)
        is_new[1:] = key[order[1:]] != key[order[:-1]]
        repeats = np.flatnonzero(~is_new)
        if repeats.size:  # equal keys propose a merge, and the values decide it
            later, earlier = order[repeats], order[repeats - 1]
            differs = np.zeros(len(repeats), dtype=bool)
            for column in (*self.values.view(np.uint64), *self.codes):
                differs |= column[later] != column[earlier]
            is_new[repeats] = differs
        firsts = np.flatnonzero(is_new)
        merged = self.take(order[firsts])
        merged.weights[: len(firsts)] = np.add.reduceat(self.weights[order], firsts)
        return merged

    def compact(self) -> "Table":
        """With identical rows merged, where that is cheap or likely to pay."""
        if self.n_rows <= _ALWAYS_MERGED_ROWS:
            return self.collapsed()
        glance = self.sample(_ALWAYS_MERGED_ROWS // 2, np.random.default_rng(0))
        return self.collapsed() if glance.collapsed().n_rows < 0.9 * glance.n_rows else self

    def grouped(self, columns: Sequence[Numeric]) -> "Table":
        """Sorted so that rows which miss the same of `columns` are adjacent.

        With many columns few rows do, so those that miss equally many are adjacent too.
        """
        key = np.zeros(self.n_rows, dtype=np.min_scalar_type(2 ** min(len(columns), 64) - 1))
        for column in columns[:64]:
            key <<= 1
            key |= self.missing(column)
        if not key.any():
            return self
        keys: list[Any] = [key]
        if len(columns) > 16:
            keys.append(np.sum([self.missing(column) for column in columns], 0, np.int16))
        return self.take(np.lexsort(keys))


@cache
def _odd_numbers(count: int) -> np.ndarray:
    return np.random.SeedSequence(count).generate_state(count, np.uint64) | np.uint64(1)
