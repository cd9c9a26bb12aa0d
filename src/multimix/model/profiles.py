"""What each cluster looks like, in the user's units, and which columns tell them apart."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from multimix.cells.distributions import Distribution
from multimix.data.columns import Categorical, Column, Numeric
from multimix.model.mixture import Mixture


def covering_grid(distribution: Distribution, points: int = 81) -> np.ndarray:
    """Values in standard units that resolve every cluster, however narrow."""
    spread = np.sqrt(distribution.variance())
    return np.unique(distribution.mean() + spread * np.linspace(-5, 5, points))


def bin_probabilities(distribution: Distribution, edges: np.ndarray) -> np.ndarray:
    """(clusters, edges + 1), the outer bins open-ended."""
    return np.maximum(np.diff(distribution.cdf(edges), prepend=0, append=1, axis=1), 0)


def column_separation(mixture: Mixture, column: Column) -> float:
    """The mutual information of column and cluster, as a share of the clusters' entropy."""
    if mixture.n_clusters == 1:
        return 0.0
    marginal, weights = mixture.marginals[column], mixture.weights
    if isinstance(column, Categorical):
        given_cluster = marginal[..., 0]
    else:
        given_cluster = bin_probabilities(marginal, covering_grid(marginal))
    shared = entr(weights @ given_cluster).sum() - weights @ entr(given_cluster).sum(axis=1)
    return max(0.0, round(float(shared / entr(weights).sum()), 12))


def separation(mixture: Mixture) -> pd.Series:
    """Every column's separation, from 0 (none) to 1 (it alone gives the cluster), best first."""
    shares = {column.name: column_separation(mixture, column) for column in mixture.columns}
    return pd.Series(shares, name="separation").sort_values(ascending=False, kind="stable")


def quantiles(mixture: Mixture, column: Numeric, probabilities: list[float]) -> np.ndarray:
    """(clusters, probabilities), in the user's units."""
    marginal = mixture.marginals[column]
    grid = covering_grid(marginal, 801)
    return column.decode(
        np.array([np.interp(probabilities, own, grid) for own in marginal.cdf(grid)])
    )


def profiles(mixture: Mixture) -> pd.DataFrame:
    """A row per cluster and continuous column (mean and quartiles) or level (probability)."""
    rows: list[dict[str, Any]] = []
    for column, marginal in mixture.marginals.items():
        if isinstance(column, Categorical):
            for (k, code), share in np.ndenumerate(marginal[..., 0]):
                level = str(column.levels[code])
                rows.append(
                    {"column": column.name, "level": level, "cluster": k, "probability": share}
                )
        else:
            means = marginal.expect(column.decode)[:, 0]
            for k, (low, median, high) in enumerate(quantiles(mixture, column, [0.25, 0.5, 0.75])):
                numbers = {"mean": means[k], "q25": low, "median": median, "q75": high}
                rows.append({"column": column.name, "level": "", "cluster": k} | numbers)
    return pd.DataFrame(
        rows, columns=["column", "level", "cluster", "probability", "mean", "q25", "median", "q75"]
    )
