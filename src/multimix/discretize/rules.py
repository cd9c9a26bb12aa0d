"""Rules that bin one column at a time. `ordered` is its observed values, sorted."""

import warnings

import numpy as np
from scipy.optimize import brentq

from multimix.cells.distributions import Distribution
from multimix.data.columns import Numeric
from multimix.data.grid import Grid
from multimix.discretize.bins import Bins, readable

_FAR = np.geomspace(1, 1e8, 60)


def quantile_cuts(ordered: np.ndarray, n_bins: int) -> np.ndarray:
    """Bins of equal counts. A heavy tie takes one bin, and the other values share the rest."""
    starts = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
    if len(starts) < n_bins:
        return readable(ordered[starts], ordered)
    # A tie counts for at most one bin's rows, whichever end it lies at.
    counts, cap = np.diff(starts, prepend=0, append=len(ordered)), len(ordered) / n_bins
    for _ in range(n_bins):
        if not (heavy := counts > cap).any():
            break
        cap = counts[~heavy].sum() / (n_bins - heavy.sum())
    below = np.minimum(counts, cap).cumsum()
    chosen, done, first = [], 0.0, 0
    for left in range(n_bins, 1, -1):
        target, last = done + (below[-1] - done) / left, len(starts) - left + 1
        at = int(np.clip(below.searchsorted(target), first, last))
        if at > first and target - below[at - 1] < below[at] - target:
            at -= 1
        done, first = below[at], at + 1
        chosen.append(starts[at])
    return readable(ordered[chosen], ordered)


def kmeans_cuts(ordered: np.ndarray, n_bins: int) -> np.ndarray:
    from sklearn.preprocessing import KBinsDiscretizer

    if n_bins < 2 or np.count_nonzero(np.diff(ordered)) < n_bins:
        return quantile_cuts(ordered, n_bins)
    sample = ordered[:: max(1, len(ordered) // 20_000), None]
    with warnings.catch_warnings(action="ignore"):  # it warns of the empty bins that it drops
        fitted = KBinsDiscretizer(n_bins, encode="ordinal", strategy="kmeans").fit(sample)
    return readable(fitted.bin_edges_[0][1:-1], ordered)


def marginal_bins(marginal: Distribution, column: Numeric) -> Bins:
    """A value's code is the cluster whose marginal density, unweighted, is highest there."""
    if isinstance(column.transform, Grid):
        winners = marginal.bin_probabilities(marginal.grid()).argmax(axis=0)
        changes = np.flatnonzero(np.diff(winners))
        return Bins(
            [column.transform.edges[at] for at in changes], winners[[0, *(changes + 1)]].tolist()
        )
    near = marginal.grid(201)
    grid = np.concatenate([near[0] - _FAR[::-1], near, near[-1] + _FAR])
    winners = marginal.log_density(grid).argmax(axis=0)
    cuts, codes = [], [int(winners[0])]
    for at in np.flatnonzero(np.diff(winners)):

        def lead(z: float, pair: np.ndarray = winners[at : at + 2]) -> float:
            return float(np.diff(marginal.log_density(np.array([z]))[pair, 0])[0])

        cuts.append(
            float(column.decode(np.array(brentq(lead, grid[at], grid[at + 1], xtol=1e-14))))
        )
        codes.append(int(winners[at + 1]))
    # A transform can put a crossing at the very end of the column's range, where no value lies.
    low, high = column.decode(grid[[0, -1]])
    first, last = np.searchsorted(cuts, low, side="right"), np.searchsorted(cuts, high)
    return Bins(cuts[first:last], codes[first : last + 1])
