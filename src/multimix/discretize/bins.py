"""A column's cut points, and the compiled pass that applies them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numba import types

from multimix.base.threads import spread
from multimix.kernels.caching import kernel

_SLAB_VALUES = 2**18


@dataclass(frozen=True)
class Bins:
    """Interval i runs from `cuts[i - 1]`, included, to `cuts[i]`; the outer two are open-ended."""

    cuts: list[float]
    codes: list[int]  # one per interval
    fallback: str = ""  # why these are quantile bins, if the method could not be used

    @staticmethod
    def ordered(cuts: Any, fallback: str = "") -> "Bins":
        return Bins([float(cut) for cut in cuts], list(range(len(cuts) + 1)), fallback)

    def intervals(self) -> list[tuple[int, float, float]]:
        ends = pairwise([-math.inf, *self.cuts, math.inf])
        return [(code, low, high) for code, (low, high) in zip(self.codes, ends, strict=True)]


def range_text(low: float, high: float, digits: int = 15) -> str:
    lower, upper = f"{low:.{digits}g}", f"{high:.{digits}g}"
    if math.isinf(low):
        return "all values" if math.isinf(high) else f"below {upper}"
    return f"{lower} and above" if math.isinf(high) else f"{lower} to below {upper}"


def roundest(low: float, high: float, or_high: bool = False) -> float:
    """A number with few digits above `low` and below `high`, near their middle."""
    low, high = float(low), float(high)
    middle, first = low / 2 + high / 2, -math.floor(math.log10(max(abs(low), abs(high)))) - 1
    rounded = (
        round(near, digits) + 0.0
        for digits in range(first, first + 19)
        for near in (middle, high)[: 1 + or_high]
    )
    return next((cut for cut in rounded if low < cut < high or (or_high and cut == high)), high)


def readable(cuts: Any, ordered: np.ndarray) -> np.ndarray:
    """Short cut points that split the sorted values as `cuts` do, to within a row in 2,000.

    Cuts that would leave a bin empty are dropped, and tied values are never split.
    """
    slack, short = len(ordered) // 4000, {}
    for at in np.unique(ordered.searchsorted(cuts)):
        if 0 < at < len(ordered):
            low, high = ordered[max(at - 1 - slack, 0)], ordered[min(at + slack, len(ordered) - 1)]
            cut = roundest(low, high)
            short[ordered.searchsorted(cut)] = cut
    return np.sort(list(short.values()))


_ANY, _ROWS = (types.Array(types.float64, 2, order, readonly=True) for order in "AC")


@kernel(_ANY, _ROWS, _ROWS, types.float64[:, :])
def _code(values: Any, cuts: Any, codes: Any, out: Any) -> bool:
    infinite = False
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            x, interval = values[i, j], 0
            for at in range(cuts.shape[1]):
                interval += x >= cuts[j, at]
            out[i, j] = codes[j, interval] if x == x else x
            infinite |= math.isinf(x)
    return infinite


class Coder:
    def __init__(self, bins: Sequence[Bins]) -> None:
        most = max((len(column.cuts) for column in bins), default=0)
        self.cuts, self.codes = np.full((len(bins), most), np.nan), np.zeros((len(bins), most + 1))
        for j, column in enumerate(bins):
            self.cuts[j, : len(column.cuts)], self.codes[j, : len(column.codes)] = (
                column.cuts,
                column.codes,
            )

    def code(self, values: np.ndarray, threads: int) -> np.ndarray | None:
        """Codes for (rows, columns), with NaN for NaN. None if a value is infinite."""
        values = values.astype(float, copy=False)
        out, step = np.empty_like(values), _SLAB_VALUES // max(1, values.shape[1])

        def slab(first: int) -> bool:
            rows = slice(first, first + step)
            return bool(_code(values[rows], self.cuts, self.codes, out[rows]))

        return None if any(spread(slab, range(0, len(values), step), threads)) else out
