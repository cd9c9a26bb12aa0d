"""Items: the latent normal variables behind a column, and how its segments map to them.

An ordered column has one item. A nominal column has one for each level but the last, which asks
"this level?" of the rows that have none of the commoner ones. A column with a spike, such as zeros
that fall at random, has one that asks "the spike?", and one for its other values.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numba import types
from scipy.special import ndtri

from multimix.base.errors import DataError
from multimix.cells.latent.adjusting import Regression, regression, truncated_moments
from multimix.cells.latent.knots import place_knots
from multimix.cells.latent.layout import DEGREE, DERIVED_WIDTH
from multimix.data.columns import Categorical, Column
from multimix.data.grid import Grid
from multimix.data.table import Table
from multimix.data.transforms import NAMED
from multimix.kernels.buffers import whole
from multimix.kernels.caching import kernel

# "auto" fits a shape, "skew" fits a skew at most, and a transform's name fixes the scale.
MARGINS = ("auto", "skew", "nominal", "spike", *NAMED)
_TAIL_REACH = 1.5
_F, _READ = types.float64[::1], types.Array(types.float64, 1, "C", readonly=True)


@kernel(_READ, _F, types.int64, types.int64, _F)
def _place_knots(constants: Any, shape: Any, n_segments: int, degree: int, table: Any) -> None:
    place_knots(whole(constants), whole(shape), n_segments, degree, whole(table))


@dataclass(frozen=True, eq=False)
class Item:
    column: Column
    level: str  # what a yes-or-no item asks about
    lookup: np.ndarray  # for each segment of the column, the item's segment or -1
    shares: np.ndarray  # of the item's segments
    exact: np.ndarray  # whether a segment's values are points, and not the whole interval
    log_widths: np.ndarray  # at a shape of zero
    degree: int = 0
    n_fixed: int = 0  # parameters that were fitted to the column's margin and then held
    loads: bool = True

    @property
    def n_segments(self) -> int:
        return len(self.shares)

    @cached_property
    def constants(self) -> np.ndarray:
        basis = np.zeros((self.n_segments, DEGREE))
        basis[1:-1, : self.degree] = _basis(self.shares, self.degree)[:, 1:]
        scores, weights = _knot_scores(self.shares), self.shares[1:] + self.shares[:-1]
        mean = np.average(scores, weights=weights)
        spread = math.sqrt(np.average((scores - mean) ** 2, weights=weights))
        return np.append(np.column_stack([self.shares, self.log_widths, basis]), [mean, spread])

    def knots(self, shape: np.ndarray) -> np.ndarray:
        """The latent values that bound the segments, from far below to far above."""
        table = np.empty((self.n_segments + 1) * DERIVED_WIDTH)
        _place_knots(self.constants, np.array(shape), self.n_segments, self.degree, table)
        return table[::DERIVED_WIDTH]

    def bounds(self, table: Table, tails: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each row's latent bounds at a shape of zero: equal if exact, and NaN if missing.

        With `tails`, the scale carries on a little way into an untied outer segment.
        """
        knots, stored = self.knots(np.zeros(DEGREE)), table[self.column]
        seen = (stored >= 0) & (stored < len(self.lookup))
        s = np.where(seen, self.lookup[np.where(seen, stored, 0).astype(int)], -1)
        points, exact = knots[s] + stored % 1 * np.diff(knots)[s], self.exact[s]
        grid = getattr(self.column, "transform", None)
        if tails and isinstance(grid, Grid) and self.n_segments > 3:
            for end, beside, knot, sign in ((0, 1, 1, -1), (-1, -2, -2, 1)):
                if not grid.is_tied[end] and self.lookup[beside] >= 0:
                    rows = s == self.lookup[end]
                    lengths = -np.log(stored[rows] % 1 if sign < 0 else 1 - stored[rows] % 1)
                    slope = np.diff(knots)[self.lookup[beside]] / grid.widths[beside]
                    reach = np.minimum(lengths * round(grid.widths[end] * slope, 8), _TAIL_REACH)
                    points[rows], exact[rows] = knots[knot] + sign * reach, True
        lower, upper = (np.where(exact, points, knots[s + end]) for end in (0, 1))
        return np.where(s < 0, np.nan, lower), np.where(s < 0, np.nan, upper)

    def regression(self, table: Table) -> Regression:
        return regression(
            *self.bounds(table, tails=True), table.adjuster_terms, self.n_segments == 2
        )

    def adjusted_bounds(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """`bounds` with tails, less what the adjusters explain, and so still standard normal."""
        lower, upper = self.bounds(table, tails=True)
        if table.schema.adjusters is None:
            return lower, upper
        fitted, terms = self.regression(table), table.adjuster_terms
        return fitted.residual(lower, terms), fitted.residual(upper, terms)

    def scores(self, table: Table) -> np.ndarray:
        """A latent value for each row: its own, or the mean of a standard normal in its bounds."""
        return truncated_moments(*self.adjusted_bounds(table))[0]


def default_margin(column: Column) -> str:
    return "nominal" if isinstance(column, Categorical) and column.ordered is False else "auto"


def items_of(column: Column, margin: str) -> list[Item]:
    """Kept with the column, since a search builds many cells from the same ones."""
    if margin not in (known := vars(column).setdefault("_items", {})):
        known[margin] = _items_of(column, margin)
    return known[margin]


def _items_of(column: Column, margin: str) -> list[Item]:
    if margin not in MARGINS:
        raise DataError(f"Unknown margin {margin!r}. Choose from {', '.join(MARGINS)}.")
    if isinstance(column, Categorical):
        shares = np.array(column.shares)
        if len(shares) == 1:
            return []
        if margin == "nominal" and len(shares) > 2:
            return _level_items(column, shares)
        codes = np.arange(len(shares))
        return [_ordered_item(column, codes, shares, codes < 0, None, 0, margin)]
    grid = column.transform
    assert isinstance(grid, Grid)
    shares, kept, items = np.array(grid.shares), np.ones(len(grid.shares), dtype=bool), []
    if margin == "spike" and grid.is_tied.any() and len(shares) > 3:
        spike = int((shares * grid.is_tied).argmax())
        kept[spike] = False
        items = [_yes_or_no(column, f"{grid.tied[spike]:g}", kept.astype(int), shares, False)]
    lookup, n_rows = np.where(kept, kept.cumsum() - 1, -1), grid.n_rows * shares[kept].sum()
    widths = grid.widths.copy()
    if (scale := NAMED.get(margin)) is not None:
        widths[1:-1] = np.maximum(np.diff(scale.forward(np.array(grid.edges))), 1e-300)
    rest = shares[kept] / shares[kept].sum(), ~grid.is_tied[kept], widths[kept]
    return [*items, _ordered_item(column, lookup, *rest, n_rows, margin)]


def _yes_or_no(
    column: Column, level: str, lookup: np.ndarray, shares: np.ndarray, loads: bool = True
) -> Item:
    split = np.bincount(lookup[lookup >= 0], shares[lookup >= 0])
    return Item(
        column, level, lookup, split / split.sum(), np.zeros(2, bool), np.zeros(2), loads=loads
    )


def _level_items(column: Categorical, shares: np.ndarray) -> list[Item]:
    order = np.argsort(-shares, kind="stable")
    rank = np.argsort(order)
    return [
        _yes_or_no(column, str(column.levels[code]), np.where(rank < at, -1, rank == at), shares)
        for at, code in enumerate(order[:-1])
    ]


def _knot_scores(shares: np.ndarray) -> np.ndarray:
    return ndtri(shares.cumsum()[:-1].clip(1e-12, 1 - 1e-12))


def _basis(shares: np.ndarray, degree: int) -> np.ndarray:
    """Orthonormal polynomials in the inner segments' normal scores, from the constant on."""
    scores = _knot_scores(shares)
    if len(scores) < 2:
        return np.empty((0, degree + 1))
    root = np.sqrt(shares[1:-1] / shares[1:-1].sum())[:, None]
    powers = np.vander((scores[1:] + scores[:-1]) / 2, degree + 1, increasing=True)
    basis, triangle = np.linalg.qr(powers * root)
    return basis * np.sign(np.diag(triangle)) / root


def _ordered_item(
    column: Column,
    lookup: np.ndarray,
    shares: np.ndarray,
    untied: np.ndarray,
    widths: np.ndarray | None,
    n_rows: float,
    margin: str,
) -> Item:
    """Its scale is the user's, bent by the polynomial that BIC prefers for the margin.

    Where none fits, as with heaped values or levels, the widths come from the observed shares.
    """
    exact, log_widths, n_inner = untied.copy(), np.zeros(len(shares)), len(shares) - 2
    exact[[0, -1]] = False
    if n_inner < 2:
        return Item(column, "", lookup, shares, exact, log_widths)
    most = min(DEGREE, n_inner - 1)
    log_widths[1:-1] = np.log(np.maximum(np.diff(_knot_scores(shares)), 1e-12))
    if widths is not None:
        # The log of a segment's width in normal scores has a variance of about 1 / its rows.
        counts, basis = n_rows * shares[1:-1], _basis(shares, most)
        plain = np.log(widths[1:-1] / widths[1:-1].mean()).round(8)  # the same in any units
        misfit = log_widths[1:-1] - plain
        terms = (counts * misfit) @ basis / counts.sum()
        fits = (basis * terms).cumsum(axis=1).T
        costs = (misfit - fits) ** 2 @ counts + np.arange(most + 1) * math.log(n_rows)
        degree = 0 if margin in NAMED else int(costs[: 2 if margin == "skew" else None].argmin())
        if margin not in ("auto", "spike") or costs[degree] < (n_inner - 1) * math.log(n_rows):
            log_widths[1:-1] = plain + fits[degree]
            return Item(column, "", lookup, shares, exact, log_widths, degree)
    return Item(column, "", lookup, shares, exact, log_widths, most, n_inner - 1 - most)
