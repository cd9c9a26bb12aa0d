"""Match the clusters of two fits, whose numbers are arbitrary."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def best_order(reference: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The order of `other`'s clusters that best matches `reference`; both are (rows, clusters)."""
    return linear_sum_assignment(reference.T @ other, maximize=True)[1]


def agreement(one: np.ndarray, two: np.ndarray) -> float:
    """The share of rows on which two sets of codes agree under their best one-to-one matching."""
    counts = np.zeros((one.max() + 1, two.max() + 1))
    np.add.at(counts, (one, two), 1)
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(one))
