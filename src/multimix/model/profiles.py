"""What each cluster looks like, in the user's units, and which columns tell them apart."""

from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import entr

from multimix.base.limits import LEAST_ROWS_SHOWN
from multimix.cells.distributions import Levels
from multimix.data.columns import Categorical, Column, Numeric
from multimix.data.table import Table
from multimix.model.mixture import FittedMixture

_FEW_VALUES = 30
CONSTRAINTS = {"none": "", "covariance": "one spread", "all": "alike in all clusters"}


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
    # Kept with the mixture, which never changes, since every figure asks.
    if (shares := vars(mixture).get("_separation")) is None:
        shares = {column.name: column_separation(mixture, column) for column in mixture.columns}
        vars(mixture)["_separation"] = shares
    return pd.Series(shares, name="separation").sort_values(ascending=False, kind="stable")


def _possible(values: np.ndarray, column: Numeric, rows: Table | None, exact: bool) -> np.ndarray:
    """Within the range of `rows`, and if `exact`, a value that such a column can hold."""
    if rows is None or column.kind != "measured":  # the other kinds give only such values
        return values
    seen = np.sort(column.decode(rows[column][~rows.missing(column)]))
    few = LEAST_ROWS_SHOWN if len(seen) > 6 * LEAST_ROWS_SHOWN else 1  # no row's extreme value
    # Decoding leaves rounding errors, such as 1e-10 for a zero.
    decimals = 7 - int(np.log10(np.abs(seen).max()))
    seen = seen.round(decimals) + 0.0
    values, distinct = values.clip(seen[few - 1], seen[-few]), np.unique(seen)
    if exact and len(distinct) <= _FEW_VALUES:
        return distinct[np.abs(values[..., None] - distinct).argmin(axis=-1)]
    return values.round() if exact and not (distinct % 1).any() else values


def quantiles(
    mixture: FittedMixture, column: Numeric, probabilities: list[float], rows: Table | None = None
) -> np.ndarray:
    """(clusters, probabilities), in the user's units. `rows` show which values are possible."""
    fitted = column.decode(mixture.marginals[column].quantile(np.array(probabilities)))
    return _possible(fitted, column, rows, exact=True)


def constraints(mixture: FittedMixture) -> dict[Any, str]:
    """By column name, what the model does not let differ between clusters."""
    found = {}
    for cell in mixture.cells:
        sharing = cell.sharing if mixture.n_clusters > 1 else "none"
        # Equal variances of components, or of latent values, are not those of clusters.
        is_plain = mixture.n_clusters == mixture.n_components and cell.family != "location"
        for column in cell.columns:
            shows = sharing == "all" or (is_plain and column.kind == "measured")
            found[column.name] = CONSTRAINTS[sharing if shows else "none"]
    return found


def level_shares(mixture: FittedMixture, column: Column) -> np.ndarray:
    """(clusters, levels) for a categorical column."""
    return cast(Levels, mixture.marginals[column]).probabilities[..., 0]


def profiles(mixture: FittedMixture, training: Table | None = None) -> pd.DataFrame:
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
            means = _possible(marginal.expect(column.decode)[:, 0], column, training, exact=False)
            quartiles = quantiles(mixture, column, [0.25, 0.5, 0.75], training)
            for k, (low, median, high) in enumerate(quartiles):
                numbers = {"mean": means[k], "q25": low, "median": median, "q75": high}
                rows.append({"column": column.name, "level": "", "cluster": k} | numbers)
    table = pd.DataFrame(
        rows, columns=["column", "level", "cluster", "probability", "mean", "q25", "median", "q75"]
    )
    return table.assign(constraint=table.column.map(constraints(mixture)))
