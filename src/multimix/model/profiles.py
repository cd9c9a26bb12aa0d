"""What each cluster looks like, in the user's units, and which columns tell them apart."""

from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import entr

from multimix.cells.distributions import Levels
from multimix.data.columns import Categorical, Column, Numeric
from multimix.model.mixture import FittedMixture


def column_separation(mixture: FittedMixture, column: Column) -> float:
    """The mutual information of column and cluster, as a share of the clusters' entropy."""
    if mixture.n_clusters == 1:
        return 0.0
    marginal, weights = mixture.marginals[column], mixture.weights
    given_cluster = marginal.bin_probabilities(marginal.grid())
    shared = entr(weights @ given_cluster).sum() - weights @ entr(given_cluster).sum(axis=1)
    return max(0.0, round(float(shared / entr(weights).sum()), 12))


def separation(mixture: FittedMixture) -> pd.Series:
    """Every column's separation, from 0 (none) to 1 (it alone gives the cluster), best first."""
    shares = {column.name: column_separation(mixture, column) for column in mixture.columns}
    return pd.Series(shares, name="separation").sort_values(ascending=False, kind="stable")


def quantiles(mixture: FittedMixture, column: Numeric, probabilities: list[float]) -> np.ndarray:
    """(clusters, probabilities), in the user's units."""
    return column.decode(mixture.marginals[column].quantile(np.array(probabilities)))


def level_shares(mixture: FittedMixture, column: Column) -> np.ndarray:
    """(clusters, levels) for a categorical column."""
    return cast(Levels, mixture.marginals[column]).probabilities[..., 0]


def profiles(mixture: FittedMixture) -> pd.DataFrame:
    """A row per cluster and continuous column (mean and quartiles) or level (probability)."""
    rows: list[dict[str, Any]] = []
    for column, marginal in mixture.marginals.items():
        if isinstance(column, Categorical):
            for (k, code), share in np.ndenumerate(level_shares(mixture, column)):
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
