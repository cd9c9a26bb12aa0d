"""A scale of segments for any ordered column: a value is its segment's number plus a fraction.

A value that many rows share is a segment by itself, and scores as a probability. Other values lie
in segments of about equal width in normal scores. The outer segments are open, so that a far value
says no more than "beyond here", and past the fences a value is wild and says nothing.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtr

from multimix.base.limits import LEAST_ROWS_SHOWN

_FEW_VALUES = 12  # with no more than these, every value is a segment
_TIED_SHARE = 0.02
_LEAST_ROWS = LEAST_ROWS_SHOWN  # in a segment of untied values
_TAIL_SHARE = 0.0035
_CUT_SHARES = ndtr(np.linspace(-2.7, 2.7, 28)[1:-1])
_WILD_LOG_DENSITY = -25.0  # per unit of the column's range


@dataclass(frozen=True)
class Grid:
    key: ClassVar[str] = "grid"
    spec: ClassVar[str] = "grid"
    n_parameters: ClassVar[int] = 0  # the latent cell counts what it takes from the grid

    edges: tuple[float, ...]  # between segments
    tied: tuple[float | None, ...]  # each segment's one value, if it has only one
    shares: tuple[float, ...]
    tails: tuple[float, float]  # the mean distance beyond the first and the last edge
    fences: tuple[float, float]
    decimals: int | None  # of the values, if they are rounded
    n_rows: float

    @staticmethod
    def measure(
        x: np.ndarray,
        rows: np.ndarray | None = None,
        limits: tuple[float, float] | None = None,
    ) -> "Grid | None":
        """`rows` says how many rows each value stands for. Values past `limits` tie with them.

        None if there are not two different values.
        """
        seen, limits = ~np.isnan(x), limits or (-np.inf, np.inf)
        x = x[seen].astype(float).clip(*limits)
        if rows is None:
            values, counts = np.unique(x, return_counts=True)
        else:
            values, which = np.unique(x, return_inverse=True)
            counts = np.bincount(which, rows[seen])
        if len(values) < 2:
            return None
        fences = _fence(-values[::-1], counts[::-1]), _fence(values, counts)
        tame = (values >= -fences[0]) & (values <= fences[1])
        values, counts = values[tame], counts[tame].astype(float)
        values, counts = _without_rare_ends(values, counts, limits)
        starts = _segment_starts(counts, np.isin(values, limits))
        ends = np.append(starts[1:], len(values)) - 1
        edges, sizes = _edges(values, starts, ends), np.add.reduceat(counts, starts)
        means = np.add.reduceat(counts * values, starts) / sizes
        return Grid(
            tuple(edges.tolist()),
            tuple(float(values[a]) if a == b else None for a, b in zip(starts, ends, strict=True)),
            tuple((sizes / sizes.sum()).tolist()),
            (float(edges[0] - means[0]), float(means[-1] - edges[-1])),
            (-fences[0], fences[1]),
            _decimals(values),
            float(sizes.sum()),
        )

    @staticmethod
    def from_record(record: dict[str, Any]) -> "Grid":
        fields: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in record.items()}
        return Grid(**fields)

    @cached_property
    def is_tied(self) -> np.ndarray:
        return np.array([value is not None for value in self.tied])

    @cached_property
    def widths(self) -> np.ndarray:
        """In the user's units. Those of the outer segments are their tails' mean lengths."""
        return np.concatenate([self.tails[:1], np.diff(self.edges), self.tails[1:]])

    @cached_property
    def _lower_ends(self) -> np.ndarray:
        return np.array([self.edges[0], *self.edges])

    def label(self, column: object) -> str:
        return str(column)

    def outside(self, x: np.ndarray) -> np.ndarray:
        return np.zeros(len(x), dtype=bool)

    def is_wild(self, position: np.ndarray) -> np.ndarray:
        return (position < 0) | (position > len(self.tied))

    def forward(self, x: np.ndarray) -> np.ndarray:
        last = len(self.edges)
        segment = np.searchsorted(self.edges, x, side="right")
        fraction = (x - self._lower_ends[segment]) / self.widths[segment]
        low, high = segment == 0, segment == last
        fraction[low], fraction[high] = np.exp(fraction[low]), -np.expm1(-fraction[high])
        # Rounded, so that a change of units leaves the very same numbers.
        fraction = np.where(self.is_tied[segment], 0.5, fraction.round(9).clip(1e-9, 1 - 1e-9))
        position = np.where(np.isnan(x), np.nan, segment + fraction)
        position[x < self.fences[0]], position[x > self.fences[1]] = -0.5, last + 1.5
        return position

    def _located(self, position: Any) -> tuple[np.ndarray, np.ndarray]:
        position = np.clip(position, 0, len(self.tied) - 1e-12)
        segment = np.nan_to_num(position).astype(int)
        return segment, position - segment

    def inverse(self, position: Any) -> np.ndarray:
        """A value that the column can hold. A tail is followed only as far as its mean."""
        segment, fraction = self._located(position)
        fraction = np.where(segment == 0, np.log(np.maximum(fraction, 1 / np.e)), fraction)
        beyond = -np.log(np.maximum(1 - fraction, 1 / np.e))
        fraction = np.where(segment == len(self.edges), beyond, fraction)
        x = self._lower_ends[segment] + fraction * self.widths[segment]
        x = x if self.decimals is None else x.round(self.decimals)
        tied = np.array(self.tied, dtype=float)[segment] + 0 * fraction
        return np.where(self.is_tied[segment], tied, x)

    def log_slope(self, position: np.ndarray) -> np.ndarray:
        """The log-Jacobian: 0 for a tied value, and that of an exponential tail at either end."""
        segment, fraction = self._located(position)
        thinning = np.where(segment == 0, fraction, 1.0)
        thinning = np.where(segment == len(self.edges), 1 - fraction, thinning)
        slope = np.log(np.maximum(thinning, 1e-12) / self.widths[segment])
        slope = np.where(self.is_tied[segment], 0.0, slope)
        wild = _WILD_LOG_DENSITY - (0.0 if self.is_tied.all() else np.log(self.widths.sum()))
        return np.where(self.is_wild(position), wild, slope)


def _tail_rows(n: float) -> float:
    return max(min(_LEAST_ROWS, n / 6), _TAIL_SHARE * n)


def _fence(values: np.ndarray, counts: np.ndarray) -> float:
    """The upper fence: far beyond where the tail would end, even if it fell only as a power."""
    above, n = counts[::-1].cumsum(), counts.sum()
    ranks = [_tail_rows(n), min(4 * _tail_rows(n), n / 3), n / 2]
    outer, inner, median = values[::-1][above.searchsorted(np.multiply(ranks, 1 - 1e-9))]
    if inner == median:  # the column is tied up to its tail, which then has no shape to go by
        return 1e300
    growth = max(3.0, min((outer - median) / (inner - median), 1e6) ** 4)
    return float(median + (outer - median) * growth)


def _segment_starts(counts: np.ndarray, at_limit: np.ndarray) -> np.ndarray:
    """For distinct values in order, the first of each segment."""
    if len(counts) <= _FEW_VALUES:
        return np.arange(len(counts))
    below, n = np.append(0, counts.cumsum()), counts.sum()
    tied = np.flatnonzero(at_limit | (counts >= max(_TIED_SHARE * n, _LEAST_ROWS) - 1e-9))
    starts, tail = {0, len(counts), *tied.tolist(), *(tied + 1).tolist()}, _tail_rows(n) - 1e-9
    outer = [below.searchsorted(tail), below.searchsorted(n - tail, side="right") - 1]
    for at in map(int, [*outer, *below.searchsorted(_CUT_SHARES * n)]):
        nearest = np.abs(below[list(starts)] - below[at]).min()
        if nearest >= min(_LEAST_ROWS, tail) - 1e-9:
            starts.add(at)
    return np.array(sorted(starts)[:-1])


def _without_rare_ends(
    values: np.ndarray, counts: np.ndarray, limits: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """An outer segment of a few rows would give their values away, so it joins the next value."""
    n, least = counts.sum(), _LEAST_ROWS - 1e-9
    sizes = np.add.reduceat(counts, _segment_starts(counts, np.isin(values, limits)))
    rare = (sizes[[0, -1]] < least) & ~np.isin(values[[0, -1]], limits)
    if n < 6 * _LEAST_ROWS or not rare.any():
        return values, counts
    low, high = np.where(rare, values[counts.cumsum().searchsorted([least, n - least])], limits)
    merged = values.clip(low, high)
    if merged[0] == merged[-1]:  # only those few differ at all: keep their order of magnitude
        away = values - merged[0]
        merged += np.sign(away) * 10 ** np.floor(np.log10(np.abs(away[away != 0]).min()))
    values, which = np.unique(merged, return_inverse=True)
    return values, np.bincount(which, counts)


def _edges(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Midway between segments. But a tied value takes the gap that parts it from untied ones."""
    left, right, single = values[ends[:-1]], values[starts[1:]], starts == ends
    spacing = (values[ends] - values[starts]) / np.maximum(ends - starts, 1)
    half = (right - left) / 2
    edges = left + half
    edges = np.where(single[:-1] & ~single[1:], right - np.minimum(half, spacing[1:]), edges)
    edges = np.where(~single[:-1] & single[1:], left + np.minimum(half, spacing[:-1]), edges)
    return np.where(edges > left, edges, right)  # neighbouring floats have nothing between them


def _decimals(values: np.ndarray) -> int | None:
    glance = values[:: max(1, len(values) // 2000)]
    return next((n for n in range(7) if (glance.round(n) == glance).all()), None)
