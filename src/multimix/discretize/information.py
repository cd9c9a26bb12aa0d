"""Cut all columns jointly, to keep the most information about the clusters.

Rows, half real and half simulated, carry their cluster probabilities as targets. An additive model
on the bins is fitted to them a column at a time: with the other columns held fixed, a Newton step
makes the best cuts a one-dimensional dynamic programme. Every column starts with many bins, and
the bins worth least are taken away.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import entr, softmax
from scipy.stats import rankdata

from multimix.base.seeds import stream
from multimix.data.columns import Categorical, Numeric
from multimix.data.table import Table
from multimix.discretize.rules import quantile_cuts
from multimix.model import drawing
from multimix.model.mixture import FittedMixture

_CANDIDATES = 48  # fine bins per column, whose edges are the possible cuts
_MOST_BINS = 8  # per column, unless the total asks for more
_ROWS = 12_000
_PRICE = 0.002  # with no total given, a bin must keep this share of the clusters' entropy
_MOST_AXES = 8
_RIDGE = 1e-4  # per row
_DOUBT = 0.25  # targets are softened until they keep this share of the clusters' entropy
_BLURRED = 0.4  # with this share of their entropy left, the clusters alone place the cuts
_SHAPE, _LEAST_SHAPE = 4.0, 0.02  # the axes' weight, for sharp and for blurred clusters


def _best_segments(
    pull: np.ndarray, weight: np.ndarray, most: int, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """For 1 to `most` runs of fine bins: the best gain, and where each last run starts."""
    pulls, weights = (np.pad(a.cumsum(axis=1), ((0, 0), (1, 0))) for a in (pull, weight))
    span = np.abs(weights[:, None, :] - weights[:, :, None])
    gain = ((pulls[:, None, :] - pulls[:, :, None]) ** 2 / (span + ridge)).sum(axis=0) / 2
    gain[np.tril_indices(len(gain))] = -np.inf
    best, starts = [gain[0]], [np.zeros(len(gain), dtype=int)]
    for _ in range(1, most):
        options = best[-1][:, None] + gain
        best.append(options.max(axis=0))
        starts.append(options.argmax(axis=0))
    return np.array(best)[:, -1], np.array(starts)


class _Goal:
    """What the bins should predict, and the additive model's present predictions.

    The first rows are the clusters, under a logit. The others are the leading principal axes
    of the columns' ranks, under least squares: they place the cuts that the clusters leave free.
    """

    def __init__(self, shares: np.ndarray, axes: np.ndarray, stiffness: float) -> None:
        self.n_clusters, self.stiffness = len(shares), stiffness
        self.targets = np.vstack([shares, axes])
        self.scores = np.zeros_like(self.targets)
        self.scores[: self.n_clusters] = np.log(shares.mean(axis=1))[:, None]

    def newton_sums(self, fine: np.ndarray, n_fine: int) -> tuple[np.ndarray, np.ndarray]:
        """The slope and the curvature of the objective, summed within each fine bin."""
        k = self.n_clusters
        fitted = np.exp(self.scores[:k] - self.scores[:k].max(axis=0))
        fitted /= fitted.sum(axis=0)
        slopes = [
            *(self.targets[:k] - fitted),
            *(self.stiffness * (self.targets[k:] - self.scores[k:])),
        ]
        weight = np.tile(self.stiffness * np.bincount(fine, minlength=n_fine), (len(slopes), 1))
        weight[:k] = [
            np.bincount(fine, by_row, n_fine) for by_row in fitted * (1 - fitted) * (k / (k - 1))
        ]
        return np.array([np.bincount(fine, by_row, n_fine) for by_row in slopes]), weight


class _Term:
    """One column's part of the additive model."""

    def __init__(self, fine: np.ndarray, n_fine: int, goal: _Goal, n_bins: int | None) -> None:
        self.fine, self.goal, self.n_bins = fine, goal, n_bins  # no bins for a categorical column
        self.effects = np.zeros((len(goal.targets), n_fine))
        self.starts = np.arange(n_fine)
        self.last_bin_worth = np.inf

    def refit(self) -> None:
        n_fine = self.effects.shape[1]
        pull, weight = self.goal.newton_sums(self.fine, n_fine)
        pull += weight * self.effects
        ridge = _RIDGE * len(self.fine)
        if self.n_bins is not None:
            gains, starts = _best_segments(pull, weight, self.n_bins, ridge)
            self.last_bin_worth = (
                (gains[-1] - gains[-2]) / len(self.fine) if self.n_bins > 1 else np.inf
            )
            ends = [n_fine]
            for row in starts[::-1]:
                ends.append(row[ends[-1]])
            self.starts = np.array(ends[:0:-1])
        levels = np.add.reduceat(pull, self.starts, axis=1) / (
            np.add.reduceat(weight, self.starts, axis=1) + ridge
        )
        effects = np.repeat(levels, np.diff(self.starts, append=n_fine), axis=1)
        step = np.clip(effects - self.effects, -3, 3)
        self.goal.scores += step.take(self.fine, axis=1)
        self.effects += step


def _softened(posterior: np.ndarray, entropy: float) -> np.ndarray:
    """Between well-parted clusters any cut would do, so doubt is added."""
    logs = np.log(np.maximum(posterior, 1e-80))
    for sharpness in 0.7 ** np.arange(12):
        shares = softmax(sharpness * logs, axis=0)
        if entr(shares).sum(axis=0).mean() >= _DOUBT * entropy:
            break
    return shares


def _principal_axes(values: np.ndarray) -> np.ndarray:
    """(axes, rows) from (columns, rows), with a total variance of at most one."""
    ranks = rankdata(values, axis=1)
    ranks -= ranks.mean(axis=1, keepdims=True)
    ranks /= np.sqrt(ranks.var(axis=1).sum()) or 1.0
    return np.linalg.eigh(ranks @ ranks.T)[1][:, -_MOST_AXES:].T @ ranks


def joint_cuts(
    mixture: FittedMixture,
    table: Table,
    ordered: Mapping[Numeric, np.ndarray],
    total: int | None,
    seed: int,
) -> dict[Numeric, np.ndarray]:
    """`table` holds training rows, and `ordered` the sorted values of the columns to cut."""
    rng = stream(seed, "cuts")
    rows = table.take(rng.integers(table.n_rows, size=_ROWS))
    simulated = rows.take(slice(_ROWS // 2))
    drawing.draw_into(mixture.smoothed, simulated, rng)
    for column in mixture.columns:
        rows[column][: simulated.n_rows] = simulated[column]
    rows = drawing.completed(mixture, rows, rng)
    posterior, entropy = mixture.probabilities(rows).T, float(entr(mixture.weights).sum())
    sharpness = max(0.0, 1 - entr(posterior).sum(axis=0).mean() / (_BLURRED * entropy))
    axes = _principal_axes(np.array([rows[column] for column in ordered]))
    goal = _Goal(_softened(posterior, entropy), axes, entropy * (_LEAST_SHAPE + _SHAPE * sharpness))
    most = _MOST_BINS if total is None else max(_MOST_BINS, 2 * total // len(ordered))
    fewest = 2 if total is None or total >= 2 * len(ordered) else 1
    candidates = {
        column: quantile_cuts(values, max(_CANDIDATES, 2 * most))
        for column, values in ordered.items()
    }
    cut = {
        column: _Term(
            cuts.searchsorted(column.decode(rows[column]), "right"),
            len(cuts) + 1,
            goal,
            min(most, len(cuts) + 1),
        )
        for column, cuts in candidates.items()
    }
    terms = list(cut.values()) + [
        _Term(rows[column].astype(np.intp), len(column.levels), goal, None)
        for column in mixture.columns
        if isinstance(column, Categorical)
    ]
    settled = -3  # sweeps since a bin was taken away; the first few only fit
    while settled < 3:
        for term in terms:
            term.refit()
        settled += 1
        spare = sorted(
            (t for t in cut.values() if (t.n_bins or 0) > fewest), key=lambda t: t.last_bin_worth
        )
        if total is None:
            excess = sum(term.last_bin_worth < _PRICE * entropy for term in spare)
        else:
            excess = sum(term.n_bins or 0 for term in cut.values()) - total
        if settled > 0 and excess > 0:
            for term in spare[: max(1, min(excess, len(spare)) // 2)]:
                term.n_bins, settled = (term.n_bins or 0) - 1, 0
    return {column: candidates[column][term.starts[1:] - 1] for column, term in cut.items()}
