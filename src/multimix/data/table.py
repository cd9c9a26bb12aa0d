"""The encoded table that the kernels read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from multimix.data.columns import Column, Numeric

ROW_MULTIPLE = 32


def aligned_zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """Floats that start on a cache line, so that no vector load straddles two."""
    spare = np.zeros(n_rows * n_columns + 8)
    skip = -spare.ctypes.data % 64 // 8
    return spare[skip : skip + n_rows * n_columns].reshape(n_rows, n_columns)


@dataclass(eq=False)
class Table:
    """One contiguous array row per column, padded with rows of zero weight to a whole vector."""

    values: np.ndarray  # (numeric columns, padded rows), NaN for missing
    codes: np.ndarray  # (categorical columns, padded rows), -1 for missing
    weights: np.ndarray  # (padded rows,)
    n_rows: int
    row_weight: float = 1.0  # the weight that counts as one row

    @staticmethod
    def blank(n_rows: int, n_numeric: int, n_categorical: int) -> "Table":
        padded = -(-n_rows // ROW_MULTIPLE) * ROW_MULTIPLE
        weights = np.zeros(padded)
        weights[:n_rows] = 1.0
        values = aligned_zeros(n_numeric, padded)
        return Table(values, np.zeros((n_categorical, padded), np.int16), weights, n_rows)

    @property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    def weighted_sum(self, by_row: np.ndarray) -> float:
        # Not a BLAS dot product, whose rounding depends on the number of threads.
        return float(np.einsum("i,i", self.weights[: self.n_rows], by_row))

    def __getitem__(self, column: Column) -> np.ndarray:
        """A writable view of one column, without the padding."""
        store = self.values if isinstance(column, Numeric) else self.codes
        return store[column.position, : self.n_rows]

    def missing(self, column: Column, rows: slice = slice(None)) -> np.ndarray:
        own = self[column][rows]
        return np.isnan(own) if isinstance(column, Numeric) else own < 0

    def take(self, rows: np.ndarray | slice) -> "Table":
        rows = np.arange(*rows.indices(self.n_rows)) if isinstance(rows, slice) else rows
        padded = np.zeros(-(-len(rows) // ROW_MULTIPLE) * ROW_MULTIPLE, dtype=np.intp)
        padded[: len(rows)] = rows
        values, weights = aligned_zeros(len(self.values), len(padded)), self.weights.take(padded)
        self.values.take(padded, axis=1, out=values, mode="clip")
        values[:, len(rows) :] = 0.0
        weights[len(rows) :] = 0.0
        return Table(values, self.codes.take(padded, axis=1), weights, len(rows), self.row_weight)

    def sample(self, most: int, rng: np.random.Generator) -> "Table":
        """At most so many rows, in their present order."""
        if self.n_rows <= most:
            return self
        return self.take(np.sort(rng.choice(self.n_rows, most, replace=False)))

    def reweighted(self, weights: np.ndarray) -> "Table":
        padded = np.zeros_like(self.weights)
        padded[: self.n_rows] = weights
        return Table(self.values, self.codes, padded, self.n_rows, self.row_weight)

    def collapsed(self) -> "Table":
        """Identical rows merged into one weighted row, in an order that depends on values only."""
        n = self.n_rows
        key = np.zeros(n, dtype=np.uint64)
        for store in (self.values.view(np.uint64), self.codes.view(np.uint16)):
            step = max(1, 2**18 // n)
            for first in range(0, len(store), step):
                part = store[first : first + step, :n].astype(np.uint64)
                part ^= part >> np.uint64(29)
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

    def group_patterns(self, columns: Sequence[Numeric]) -> None:
        """Reorder rows in place so that those missing the same of `columns` are adjacent."""
        columns = columns[:64]
        key = np.zeros(self.n_rows, dtype=np.min_scalar_type(2 ** len(columns) - 1))
        for column in columns:
            key <<= 1
            key |= self.missing(column)
        if key.any():
            order = key.argsort(kind="stable")
            for row in (*self.values, *self.codes, self.weights):
                row[: self.n_rows] = row.take(order)


@cache
def _odd_numbers(count: int) -> np.ndarray:
    return np.random.SeedSequence(count).generate_state(count, np.uint64) | np.uint64(1)
