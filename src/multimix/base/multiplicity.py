"""Holm's adjustment of p-values."""

import numpy as np


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjusted for their number. NaN stays, and does not count."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
