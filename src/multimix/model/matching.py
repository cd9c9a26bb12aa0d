"""Match the clusters of two fits, whose numbers are arbitrary."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def best_order(reference: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The order of `other`'s clusters that best matches `reference`; both are (rows, clusters)."""
    return linear_sum_assignment(reference.T @ other, maximize=True)[1]


def cross_counts(one: np.ndarray, two: np.ndarray, repeats: np.ndarray | None = None) -> np.ndarray:
    """How many rows have each pair of codes."""
    height, width = int(one.max()) + 1, int(two.max()) + 1
    pairs = one.astype(np.intp) * width + two
    return np.bincount(pairs, repeats, height * width).reshape(height, width)


def agreement(one: np.ndarray, two: np.ndarray) -> float:
    """The share of rows on which two sets of codes agree under their best one-to-one matching."""
    counts = cross_counts(one, two)
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(one))


def adjusted_rand(one: np.ndarray, two: np.ndarray, repeats: np.ndarray | None = None) -> float:
    """Hubert and Arabie's index, as in scikit-learn but without its checks, for inner loops."""
    counts = cross_counts(one, two, repeats).astype(float)
    both, first, second, pairs = (
        np.sum(n * (n - 1)) for n in (counts, counts.sum(axis=1), counts.sum(axis=0), counts.sum())
    )
    chance = first * second / max(pairs, 1)
    most = (first + second) / 2
    return float((both - chance) / (most - chance)) if most > chance else 1.0
