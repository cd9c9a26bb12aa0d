"""Cut all columns jointly, to keep the most information about the clusters.

Rows simulated from the mixture carry their cluster probabilities as soft targets. An additive
multinomial logit on the bins is fitted to them, a column at a time: with the other columns held
fixed, a Newton step makes the best cuts a one-dimensional dynamic programme. Every column starts
with many bins, and the bins worth least are taken away.
"""

from collections.abc import Mapping

import numpy as np

from multimix.data.columns import Categorical, Numeric
from multimix.data.table import Table
from multimix.discretize.rules import quantile_cuts
from multimix.model.mixture import Mixture

_CANDIDATES = 48  # fine bins per column, whose edges are the possible cuts
_MOST_BINS = 8  # per column, unless the total asks for more
_SIMULATED_ROWS = 8_000
_PRICE = 0.002  # with no total given, a bin must keep this share of the clusters' entropy
_RIDGE = 1e-3  # per row
_DOUBT = 0.25  # targets are softened until they keep this share of the clusters' entropy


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


class _Term:
    """One column's part of the logit."""

    def __init__(self, fine: np.ndarray, n_fine: int, n_clusters: int, n_bins: int | None) -> None:
        self.fine, self.n_bins = fine, n_bins  # None for a categorical column
        self.effects = np.zeros((n_clusters, n_fine))
        self.starts = np.arange(n_fine)
        self.last_bin_worth = np.inf

    def refit(self, logits: np.ndarray, targets: np.ndarray) -> None:
        n_clusters, n_fine = self.effects.shape
        fitted = np.exp(logits - logits.max(axis=0))
        fitted /= fitted.sum(axis=0)
        curvature = fitted * (1 - fitted) * (n_clusters / (n_clusters - 1))
        weight = np.array([np.bincount(self.fine, own, n_fine) for own in curvature])
        pull = np.array([np.bincount(self.fine, own, n_fine) for own in targets - fitted])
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
        logits += step[:, self.fine]
        self.effects += step


def _soft_targets(mixture: Mixture, table: Table, entropy: float) -> np.ndarray:
    """(clusters, rows). Between well-parted clusters any cut would do, so doubt is added."""
    logs = np.log(np.maximum(mixture.posterior(table).T, 1e-80))
    for sharpness in 0.7 ** np.arange(12):
        targets = np.exp(sharpness * logs)
        targets /= targets.sum(axis=0)
        if -(targets * np.log(targets)).sum() / table.n_rows >= _DOUBT * entropy:
            break
    return targets


def joint_cuts(
    mixture: Mixture,
    table: Table,
    ordered: Mapping[Numeric, np.ndarray],
    total: int | None,
    seed: int,
) -> dict[Numeric, np.ndarray]:
    """`table` holds training rows, and `ordered` the sorted values of the columns to cut."""
    rng = np.random.default_rng(seed)
    simulated = table.take(rng.integers(table.n_rows, size=_SIMULATED_ROWS))
    mixture.draw_into(simulated, rng)
    entropy = float(-mixture.weights @ np.log(mixture.weights))
    targets = _soft_targets(mixture, simulated, entropy)
    most = _MOST_BINS if total is None else max(_MOST_BINS, 2 * total // len(ordered))
    fewest = 2 if total is None or total >= 2 * len(ordered) else 1
    candidates = {
        column: quantile_cuts(own, max(_CANDIDATES, 2 * most)) for column, own in ordered.items()
    }
    cut = {
        column: _Term(
            own.searchsorted(column.decode(simulated[column]), "right"),
            len(own) + 1,
            mixture.n_clusters,
            min(most, len(own) + 1),
        )
        for column, own in candidates.items()
    }
    terms = list(cut.values()) + [
        _Term(simulated[column].astype(np.intp), len(column.levels), mixture.n_clusters, None)
        for column in mixture.columns
        if isinstance(column, Categorical)
    ]
    logits = np.zeros_like(targets) + np.log(targets.mean(axis=1))[:, None]
    settled = -3  # sweeps since a bin was taken away; the first few only fit
    while settled < 3:
        for term in terms:
            term.refit(logits, targets)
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
