"""Is there a valley between two sets of rows? This looks at the rows, and trusts no mixture.

The rows are projected on the direction that best parts the two sets. Slices of one population
then have one hump, whatever its shape, and two groups have a valley between them.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from multimix.cells.latent.items import Item
from multimix.cells.latent.starting import leading_axes
from multimix.data.table import Table

_DRAWS = 6
_MOST_AXES = 30
_ALLOWANCES = (1.0, 1.0, 1.6)  # for the distance without no column, one and two
# A small ridge finds groups that differ in shape where size makes the columns nearly collinear.
# A large one is steadier where the columns are many.
_RIDGES = (0.002, 0.1)
_LEAST_ROWS = 6
_MOST_LOST = 0.3  # of the squared distance between the two sets
_WINDOWS = np.array([0.7, 1.2, 2.0])  # in standard deviations within the two sets
Members = tuple[int, ...]


class Valley(NamedTuple):
    depth: float  # in standard errors of the counts
    ratio: float  # of its floor to the lower of its two peaks


def deepest_valley(draws: np.ndarray, low: float, high: float, widths: np.ndarray) -> Valley:
    """Count (draws, rows) in sliding windows. The root of a count has a variance of about 1/4."""
    ordered, centers = np.sort(draws, axis=None), np.linspace(low, high, 81)
    reach = widths[:, None] / 2
    counts = (ordered.searchsorted(centers + reach) - ordered.searchsorted(centers - reach)) / len(
        draws
    )
    from_right = np.maximum.accumulate(counts[:, ::-1], axis=1)[:, ::-1]
    peaks = np.minimum(np.maximum.accumulate(counts, axis=1), from_right)
    depths = np.sqrt(2 * peaks + 0.75) - np.sqrt(2 * counts + 0.75)
    at = depths.argmax()
    return Valley(float(depths.flat[at]), float(counts.flat[at] / max(peaks.flat[at], 1e-9)))


class Scores:
    """The rows as latent values on each column's marginal scale, with no cluster in mind.

    A tied value is drawn at random within its interval, several times, so that ties make no
    valley. A missing value is its regression on the row's others.
    """

    def __init__(self, items: Sequence[Item], table: Table) -> None:
        self.observed = np.array([item.scores(table) for item in items])
        self.values = _regression_filled(self.observed)
        self.owner = np.unique([id(item.column) for item in items], return_inverse=True)[1]
        self.missing = np.isnan(self.observed)
        rng = np.random.default_rng(0)
        self.noise = np.zeros((len(items), _DRAWS, table.n_rows), dtype=np.float32)
        for noise, item, score in zip(self.noise, items, self.observed, strict=True):
            lower, upper = item.adjusted_bounds(table)
            tied = np.flatnonzero(lower < upper)
            low, high = ndtr(lower[tied]), ndtr(upper[tied])
            drawn = ndtri(
                (low + (high - low) * rng.random((_DRAWS, len(tied)))).clip(1e-9, 1 - 1e-9)
            )
            noise[:, tied] = drawn.clip(lower[tied], upper[tied]) - score[tied]
        self.noise_variance = (self.noise**2).mean(axis=1)
        n_axes = min(_MOST_AXES, max(2, table.n_rows // 8))
        wide = len(items) > n_axes
        self.axes = leading_axes(self.values, n_axes)[1] if wide else np.eye(len(items))
        self.projected = self.axes.T @ self.values

    def _without(self, dropped: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The axes, and the rows on them, if some items are left out."""
        if dropped is None:
            return self.axes, self.projected
        rows = self.projected - self.axes[dropped].T @ self.values[dropped]
        return self.axes * ~dropped[:, None], rows

    def _precision(
        self, axes: np.ndarray, scatter: np.ndarray, noise: np.ndarray, ridge: float
    ) -> np.ndarray:
        within = scatter + (axes.T * noise) @ axes
        return np.linalg.inv(within + np.diag(ridge * np.diag(within) + 1e-4))

    def _coarsest(self, weights: np.ndarray, noise: np.ndarray) -> np.ndarray | None:
        """The items of the column whose ties weigh most in a direction, if they weigh at all.

        `weights` are scaled so that the direction's variance within the two sets is 1.
        """
        by_column = np.bincount(self.owner, weights**2 * noise)
        return self.owner == by_column.argmax() if by_column.max() > 0.04 else None

    def distance(self, one: np.ndarray, two: np.ndarray) -> float:
        """Mahalanobis's, between the means under two columns of probabilities.

        Tied columns are left out, the coarsest first, so that one or two cannot provide it alone.
        """
        both, dropped = np.array([one, two]) + 1e-12, None
        noise = self.noise_variance @ both.sum(axis=0) / both.sum()
        found = []
        for allowance in _ALLOWANCES:
            axes, rows = self._without(dropped)
            means = rows @ both.T / both.sum(axis=1)
            scatter = (
                (rows * both.sum(axis=0)) @ rows.T - (means * both.sum(axis=1)) @ means.T
            ) / both.sum()
            gap = means[:, 1] - means[:, 0]
            direction = self._precision(axes, scatter, 0 * noise, _RIDGES[0]) @ gap
            distance = float(np.sqrt(max(direction @ gap, 1e-12)))
            found.append(allowance * distance)
            if (coarsest := self._coarsest(axes @ direction / distance, noise)) is None:
                break
            dropped = coarsest if dropped is None else dropped | coarsest
        return min(found)

    def valley(self, one: np.ndarray, two: np.ndarray) -> Valley:
        """Between two sets of rows. It must stand without the coarsest tied column too."""
        if min(one.sum(), two.sum()) < _LEAST_ROWS:
            return Valley(0.0, 1.0)
        rows, deepest = np.flatnonzero(one | two), Valley(0.0, 1.0)
        for ridge in _RIDGES:
            found, dropped = self._valley(rows, two[rows], None, ridge)
            if dropped is not None and found.depth > deepest.depth:
                found = min(found, self._valley(rows, two[rows], dropped, ridge)[0])
            deepest = max(deepest, found)
        return deepest

    def _valley(
        self, rows: np.ndarray, second: np.ndarray, dropped: np.ndarray | None, ridge: float
    ) -> tuple[Valley, np.ndarray | None]:
        axes, points = self._without(dropped)
        points, n, sign = points[:, rows], len(rows), np.where(second, 0.5, -0.5)
        means = np.column_stack([points[:, ~second].mean(axis=1), points[:, second].mean(axis=1)])
        residuals, gap = points - means[:, second.astype(int)], means[:, 1] - means[:, 0]
        noise = self.noise_variance[:, rows].mean(axis=1)
        precision = self._precision(axes, residuals @ residuals.T / (n - 2), noise, ridge)
        direction = precision @ gap
        if (squared := direction @ gap) < 1e-9:
            return Valley(0.0, 1.0), None
        # Each row is scored as if the direction had been found without it.
        along = direction @ residuals
        leverage = ((precision @ residuals) * residuals).sum(axis=0)
        others = np.where(second, second.sum(), n - second.sum()) - 1
        pull = leverage + sign * along
        scores = (
            sign * squared
            + along
            + pull * (along / np.maximum(n - 2 - leverage, 1) - 2 * sign / others)
        )
        weights = axes @ direction
        draws = scores + np.tensordot(weights.astype(np.float32), self.noise, 1)[:, rows]
        if self.missing.any():
            # A row that lacks the columns of this direction cannot show which side it is on.
            lost = np.abs(weights * (axes @ gap)) @ self.missing[:, rows]
            known = lost <= max(_MOST_LOST * squared, np.quantile(lost, 0.4))
            if min((known & second).sum(), (known & ~second).sum()) >= _LEAST_ROWS:
                draws, second = draws[:, known], second[known]
        spread = np.sqrt((draws[:, second].var() + draws[:, ~second].var()) / 2)
        ends = np.median(draws[:, ~second]) - spread, np.median(draws[:, second]) + spread
        coarsest = self._coarsest(weights / np.sqrt(squared), noise)
        return deepest_valley(draws, *ends, spread * _WINDOWS), coarsest


def _regression_filled(scores: np.ndarray) -> np.ndarray:
    """Under a covariance of low rank plus a diagonal, by a few rounds of alternation."""
    seen = ~np.isnan(scores)
    filled, rank = np.where(seen, scores, 0.0), min(8, len(scores) - 1)
    for _ in range(0 if seen.all() or not rank else 6):
        values, vectors = leading_axes(filled, rank)
        rest = max(((filled**2).mean(axis=1).sum() - values.sum()) / (len(scores) - rank), 0.05)
        shrunk = vectors * np.maximum(1 - rest / np.maximum(values, 1e-9), 0)
        filled = np.where(seen, scores, shrunk @ (vectors.T @ filled))
    return filled


class Components:
    """One fit's components, as sets of rows that can be merged."""

    def __init__(self, scores: Scores, posterior: np.ndarray) -> None:
        self.scores, self.posterior, self.assigned = scores, posterior, posterior.argmax(axis=1)
        self.overlap = np.sqrt(posterior).T @ np.sqrt(posterior)
        self.singles: list[Members] = [(k,) for k in range(posterior.shape[1])]
        self._valleys: dict[tuple[Members, Members], Valley] = {}

    def valley(self, one: Members, two: Members) -> Valley:
        if (one, two) not in self._valleys:
            rows = (np.isin(self.assigned, members) for members in (one, two))
            self._valleys[one, two] = self.scores.valley(*rows)
        return self._valleys[one, two]

    def distance(self, one: Members, two: Members) -> float:
        return self.scores.distance(*(self.posterior[:, m].sum(axis=1) for m in (one, two)))

    def _pairs(self, clusters: Sequence[Members]) -> list[tuple[Members, Members]]:
        """The most overlapping first, by Bhattacharyya's coefficient."""
        sizes = np.diag(self.overlap) + 1e-9
        shared = self.overlap / np.sqrt(np.outer(sizes, sizes))
        return sorted(combinations(clusters, 2), key=lambda pair: -shared[np.ix_(*pair)].max())

    def merged(self, depth: float, most: int = 10**9) -> list[Members]:
        """Merge until every two clusters have a valley this deep, and there are `most` at most."""
        clusters = list(self.singles)
        while len(clusters) > 1:
            pairs = self._pairs(clusters)
            pair = next((pair for pair in pairs if self.valley(*pair).depth < depth), None)
            if pair is None and len(clusters) <= most:
                break
            pair = pair or min(pairs, key=lambda pair: self.valley(*pair).depth)
            clusters = sorted(
                [*(c for c in clusters if c not in pair), tuple(sorted(sum(pair, ())))]
            )
        return clusters

    def weakest(self, clusters: Sequence[Members]) -> Valley:
        return min(
            (self.valley(*pair) for pair in combinations(clusters, 2)), default=Valley(0.0, 1.0)
        )

    def nearest(self, clusters: Sequence[Members]) -> float:
        return min((self.distance(*pair) for pair in combinations(clusters, 2)), default=0.0)
