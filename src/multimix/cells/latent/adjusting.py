"""An item's regression on the adjusters, before any cluster is known, for scores and starts."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

_ROUNDS = 15


class Regression(NamedTuple):
    intercept: float
    effects: np.ndarray
    spread: float

    def residual(self, values: np.ndarray, terms: np.ndarray) -> np.ndarray:
        return (values - self.intercept - self.effects @ terms) / self.spread


def truncated_moments(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of a standard normal between bounds, which may be equal."""
    mass = np.maximum(ndtr(upper) - ndtr(lower), 1e-12) * math.sqrt(2 * math.pi)
    at_lower, at_upper = np.exp(-(lower**2) / 2), np.exp(-(upper**2) / 2)
    mean = ((at_lower - at_upper) / mass).clip(lower, upper)
    variance = 1 + (lower * at_lower - upper * at_upper) / mass - mean**2
    return mean, variance.clip(0, np.minimum(1, (upper - lower) ** 2 / 4))


def regression(
    lower: np.ndarray, upper: np.ndarray, terms: np.ndarray, is_binary: bool
) -> Regression:
    """By EM, from each row's latent bounds. A yes-or-no item has a spread of 1, as in a probit."""
    seen = ~np.isnan(lower)
    design = np.vstack([np.ones(seen.sum()), terms[:, seen]])
    solver = np.linalg.solve(design @ design.T + np.eye(len(design)), design)
    coefficients, spread = np.zeros(len(design)), 1.0
    for _ in range(_ROUNDS if seen.any() else 0):
        fitted = coefficients @ design
        mean, variance = truncated_moments(
            *((end[seen] - fitted) / spread for end in (lower, upper))
        )
        latent = fitted + spread * mean
        coefficients = solver @ latent
        squares = (latent - coefficients @ design) ** 2 + spread**2 * variance
        spread = 1.0 if is_binary else max(math.sqrt(squares.mean()), 0.05)
    return Regression(coefficients[0], coefficients[1:], spread)
