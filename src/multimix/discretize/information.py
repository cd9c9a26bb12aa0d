"""Cut all columns jointly, so that the codes keep the most of the whole row.

A cut is a yes-or-no feature. Cuts are chosen, and then exchanged, so that a linear regression on
all of them best rebuilds the columns' ranks and the cluster probabilities. A cut that repeats what
other columns' cuts tell gains nothing, which staggers those of columns that measure the same thing.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.linalg.blas import dger
from scipy.special import entr
from scipy.stats import rankdata

from multimix.base.limits import LEAST_ROWS_SHOWN
from multimix.base.seeds import stream
from multimix.data.columns import Numeric
from multimix.data.table import Table
from multimix.discretize.bins import roundest
from multimix.discretize.rules import quantile_cuts
from multimix.model import drawing
from multimix.model.mixture import FittedMixture

_CANDIDATES = 32  # possible bins per column
_ROWS = 4_000  # simulated ones, and at most so many real ones
_BLOCK = 32  # columns that are cut together
_SHARED = 0.5  # directions are stretched by this power of their variance, so shared ones count more
# The clusters' weight beside that of all columns: if they lie apart, and if so much of their
# entropy is left that they count as blurred. It rises steeply between the two.
_APART, _BLURRED, _BLUR = 0.2, 30.0, 0.4
_SLACK = 0.02  # of its gain, which a cut gives up to be rounder


def usual_total(n_rows: float, n_columns: int) -> int:
    """More rows can fill more bins."""
    return n_columns * min(max(round(0.75 * n_rows ** (1 / 3)), 3), 6)


def _heap_cuts(ordered: np.ndarray) -> list[float]:
    """Those that part off a lowest or highest value that is far commoner than its neighbours."""
    values, counts = np.unique(ordered, return_counts=True)
    least = max(0.05 * len(ordered), 2 * LEAST_ROWS_SHOWN)
    ends = ((0, counts[1:4], values[1:2]), (-1, counts[-4:-1], values[-1:]))
    heaps = [
        (counts[end], above[0])
        for end, beside, above in ends
        if len(beside) and counts[end] >= max(least, 2 * beside.max())
    ]
    return [above for _, above in sorted(heaps, reverse=True)]


def _candidates(ordered: np.ndarray, count: int) -> tuple[np.ndarray, list[int]]:
    """Round cuts at about even ranks, and which of them part off a heap."""
    heaps = ordered.searchsorted(_heap_cuts(ordered))
    places = np.union1d(ordered.searchsorted(quantile_cuts(ordered, count)), heaps)
    reach, is_coarse = (
        len(ordered) // (2 * count + 1),
        np.count_nonzero(np.diff(ordered)) < _CANDIDATES,
    )
    cuts = {}
    for at in places.tolist():
        free = 0 if is_coarse or at in heaps else reach
        low, high = ordered[max(at - 1 - free, 0)], ordered[min(at + free, len(ordered) - 1)]
        # Between a few values, a cut that equals one of them would be easy to misread.
        cut = roundest(low, high, or_high=not is_coarse)
        cuts[int(ordered.searchsorted(cut))] = cut
    order = sorted(cuts)
    return np.array([cuts[at] for at in order]), [order.index(at) for at in heaps]


def _digits(cut: float) -> int:
    return len(f"{abs(cut):.12e}".partition("e")[0].rstrip("0"))


class _Regression:
    """The cross-products of all possible cuts and the targets, swept on the chosen cuts."""

    def __init__(self, steps: np.ndarray, targets: np.ndarray) -> None:
        self.count, self.chosen = len(steps), np.zeros(len(steps), bool)
        products = np.hstack([steps @ steps.T, steps @ targets.T.astype(steps.dtype)])
        self.products = np.asfortranarray(products, float)
        self.products[np.diag_indices(self.count)] += 0.002  # a ridge; a median's cut has 0.25

    def toggle(self, at: int) -> None:
        row, column = self.products[at].copy(), self.products[:, at].copy()
        dger(-1 / row[at], column, row, a=self.products, overwrite_a=True)
        self.products[at], self.products[:, at] = row / row[at], -column / row[at]
        self.products[at, at], self.chosen[at] = 1 / row[at], not self.chosen[at]

    def gains(self) -> np.ndarray:
        explained = (self.products[:, self.count :] ** 2).sum(axis=1)
        return np.where(self.chosen, -1.0, explained / self.products.diagonal())


def _targets(ranks: np.ndarray, shares: np.ndarray, cluster_weight: float) -> np.ndarray:
    """`ranks` and `shares` are centered, with a row for each column and cluster."""
    variances, axes = np.linalg.eigh(ranks @ ranks.T)
    parts = [(axes * (variances.clip(0) + 0.05) ** _SHARED).T @ ranks, shares]
    return np.vstack(
        [
            part * math.sqrt(weight / ((part**2).sum() + 1e-12))
            for part, weight in zip(parts, (1, cluster_weight), strict=True)
        ]
    )


def _cut_block(
    values: np.ndarray,
    ordered: list[np.ndarray],
    targets: np.ndarray,
    weights: np.ndarray,
    total: int,
) -> list[np.ndarray]:
    count = max(_CANDIDATES, 3 * total // len(values))
    found = [_candidates(own, count) for own in ordered]
    cuts, sizes = np.concatenate([own for own, _ in found]), [len(own) for own, _ in found]
    owner, digits = np.repeat(np.arange(len(found)), sizes), np.array(list(map(_digits, cuts)))
    steps = np.vstack(
        [row >= own[:, None] for row, (own, _) in zip(values, found, strict=True)], dtype=np.float32
    )
    steps -= (steps @ weights.astype(np.float32))[:, None]
    steps *= np.sqrt(weights, dtype=np.float32)
    regression, n_cuts = _Regression(steps, targets), min(total - len(values), len(cuts))
    # Each column's larger heap comes first. A second one must leave every column a cut.
    firsts = np.cumsum([0, *sizes])
    heaps = [
        [firsts[j] + own[rank] for j, (_, own) in enumerate(found) if own[rank:]] for rank in (0, 1)
    ]
    fixed = heaps[0][:n_cuts] + heaps[1][: max(0, n_cuts - len(values))]
    for at in dict.fromkeys(fixed):
        regression.toggle(at)

    def add_best() -> int:
        gains, uncut = regression.gains(), ~np.isin(owner, owner[regression.chosen])
        gains = np.where(uncut, gains, -1.0) if uncut.any() else gains
        close = np.flatnonzero(
            (gains >= (1 - _SLACK) * gains.max()) & (owner == owner[gains.argmax()])
        )
        regression.toggle(at := int(close[np.lexsort([-gains[close], digits[close]])[0]]))
        return at

    free = [add_best() for _ in range(n_cuts - regression.chosen.sum())]
    for turn in [*range(len(free))] * 2:
        regression.toggle(free[turn])
        free[turn] = add_best()
    return [cuts[regression.chosen & (owner == j)] for j in range(len(found))]


def joint_cuts(
    mixture: FittedMixture,
    table: Table,
    ordered: Mapping[Numeric, np.ndarray],
    total: int,
    seed: int,
) -> dict[Numeric, np.ndarray]:
    """`table` holds training rows, and `ordered` the sorted values of the columns to cut.

    Rows from the mixture get half of the weight, which steadies the cuts of a small table.
    """
    rng, columns = stream(seed, "cuts"), list(ordered)
    simulated = table.take(np.linspace(0, table.n_rows - 1, _ROWS).astype(int))
    drawing.draw_into(mixture.smoothed, simulated, rng)
    parts = drawing.completed(mixture, table.sample(_ROWS, rng), rng), simulated
    weights = np.concatenate([np.full(part.n_rows, 0.5 / part.n_rows) for part in parts])

    def centered(rows: np.ndarray) -> np.ndarray:
        return (rows - (rows @ weights)[:, None]) * np.sqrt(weights)

    values = np.array(
        [np.concatenate([column.decode(part[column]) for part in parts]) for column in columns]
    )
    values += 1e-7 * values.std(
        axis=1, keepdims=True
    )  # decoding may put a value just below its cut
    ranks = centered(rankdata(values, axis=1))
    ranks /= np.linalg.norm(ranks, axis=1, keepdims=True) + 1e-12
    shares = np.vstack([mixture.probabilities(part) for part in parts]).T
    # Almost any cuts keep clusters that lie apart, but overlapping ones need exact cuts.
    blur = entr(shares).sum(axis=0) @ weights / max(entr(mixture.weights).sum(), 1e-9)
    shares, cluster_weight = centered(shares), _APART + _BLURRED * min(blur / _BLUR, 1) ** 8
    cluster_weight *= mixture.n_clusters > 1
    order = np.arange(len(columns))
    if len(columns) > _BLOCK:  # so that columns which are alike share a block
        order = leaves_list(
            linkage(
                1 - np.abs(ranks @ ranks.T)[np.triu_indices(len(order), 1)].clip(max=1), "average"
            )
        )
    cuts, left = dict[Numeric, np.ndarray](), len(columns)
    for block in np.array_split(order, -(-len(order) // _BLOCK)):
        share = total * len(block) // left
        own = [columns[at] for at in block]
        targets = _targets(ranks[block], shares, cluster_weight)
        cuts |= dict(
            zip(
                own,
                _cut_block(values[block], [ordered[c] for c in own], targets, weights, share),
                strict=True,
            )
        )
        total, left = total - share, left - len(block)
    return cuts
