"""Reference distributions, for statistics that are not plain chi-squared ones."""

import math
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc, fdtrc, ndtr, ndtri, stdtrit

from multimix.base.errors import DataError


def critical_value(level: float, df: float = math.inf) -> float:
    """The half-width of an interval, in standard errors."""
    if not 0 < level < 1:
        raise DataError(f"level must lie between 0 and 1, not {level!r}.")
    return float(ndtri((1 + level) / 2) if math.isinf(df) else stdtrit(df, (1 + level) / 2))


def f_tails(ratio: Any, df: Any, denominator_df: Any) -> np.ndarray:
    """The chance that F exceeds `ratio`, which is a chi-squared statistic over its `df`."""
    ratio, df, is_known = (
        np.maximum(ratio, 0),
        np.where(df > 0, df, np.nan),
        np.isinf(denominator_df),
    )
    finite = np.where(is_known, np.nan, denominator_df)
    return np.where(is_known, chdtrc(df, ratio * df), fdtrc(df, finite, ratio))


def f_tail(ratio: float, df: float, denominator_df: float = math.inf) -> float:
    return float(f_tails(ratio, df, denominator_df))


def wald_tail(statistic: float, df: int, variance_df: float) -> float:
    """Hotelling's correction, for a covariance matrix that has `variance_df` degrees of freedom."""
    if math.isinf(variance_df) or not df:
        return f_tail(statistic / max(df, 1), df)
    left = max(variance_df - df + 1, 1.0)
    return f_tail(statistic / df * min(left / variance_df, 1.0), df, left)


def simulated_tail(statistic: float, simulated: np.ndarray, design_df: float = math.inf) -> float:
    """Against the scaled chi-squared with the mean and variance of statistics under the null."""
    if len(simulated) < 10 or not simulated.std() > 0:
        return math.nan
    # The variance is estimated, so it is raised as that of Student's t is.
    df = max(1.0, 2 * simulated.mean() ** 2 / simulated.var(ddof=3))
    return f_tail(statistic / simulated.mean(), df, min(len(simulated), design_df) * df)


def weighted_chi_squared_tail(statistic: float, weights: np.ndarray) -> float:
    """For a sum of squared normals with weights of either sign, by Kuonen's (1999) saddlepoint."""
    if not (weights > 0).any() or (statistic <= 0 and (weights >= 0).all()):
        return float(statistic <= 0)
    if abs(statistic - weights.sum()) < 1e-3 * np.linalg.norm(weights):
        statistic += 2e-3 * np.linalg.norm(weights)  # the formula is 0 / 0 at the mean
    reach = 0.5 * (1 - 1e-10)
    ends = reach / min(weights.min(), -1e-12), reach / weights.max()
    point = brentq(
        lambda t: np.sum(weights / (1 - 2 * t * weights)) - statistic, *ends, maxiter=500
    )
    exponent = point * statistic + 0.5 * np.log1p(-2 * point * weights).sum()
    root = math.copysign(math.sqrt(max(2 * exponent, 1e-300)), point)
    scaled = point * math.sqrt(2 * np.sum((weights / (1 - 2 * point * weights)) ** 2))
    return float(ndtr(-root - math.log(scaled / root) / root))
