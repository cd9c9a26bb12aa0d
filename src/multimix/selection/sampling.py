"""The rows that the search works on, in an order that depends on their values alone."""

import zlib
from collections.abc import Sequence

import numpy as np

from multimix.data.columns import Column
from multimix.data.table import Table


def standard_sample(table: Table, columns: Sequence[Column], most: int) -> Table:
    """Unweighted rows, drawn at even steps along a hash of `columns`, which are graded.

    Neither the order of rows and columns nor their units change the draw. Frequency weights
    repeat their rows. Sampling weights do too, for as many rows as the design is worth.
    """
    key = np.zeros(table.n_rows, dtype=np.uint64)
    for column in columns:
        salt = zlib.crc32(np.round(shares_of(column), 6).tobytes())
        places = np.nan_to_num(table[column] * 61.803, nan=-99.0).astype(np.int64)
        mixed = (places + salt).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        key += (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    order = key.argsort(kind="stable")
    weights = table.weights[order]
    size = min(most, max(1, round(weights.sum() / table.row_weight / table.survey.effect)))
    drawn = weights.cumsum().searchsorted((np.arange(size) + 0.5) * weights.sum() / size)
    return table.take(order[drawn]).unweighted()


def shares_of(column: Column) -> np.ndarray:
    """Of a graded column's levels or segments."""
    return np.array(getattr(column, "transform", column).shares)  # type: ignore[union-attr]
