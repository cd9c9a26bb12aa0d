"""Information criteria. Lower is better for all of them."""

import math

from scipy.special import xlogy

from multimix.data.table import Table
from multimix.model.mixture import Mixture

CRITERIA = ("bic", "aic", "icl", "sabic", "caic")


def penalty(criterion: str, n: float) -> float:
    """What one parameter adds. ICL is BIC plus twice the entropy."""
    bic = math.log(n)
    return {"aic": 2.0, "caic": bic + 1, "sabic": math.log((n + 2) / 24)}.get(criterion, bic)


def value(
    criterion: str, log_likelihood: float, n_parameters: int, n: float, entropy: float
) -> float:
    blur = 2 * entropy if criterion == "icl" else 0.0
    return -2 * log_likelihood + n_parameters * penalty(criterion, n) + blur


def entropy(mixture: Mixture, table: Table) -> float:
    """The weighted sum over rows of the entropy of their cluster probabilities."""
    total = 0.0
    for _, slab in mixture.slabs(table) if mixture.n_clusters > 1 else ():
        posterior = mixture.posterior(slab)
        total -= slab.weighted_sum(xlogy(posterior, posterior).sum(axis=1))
    return total


def relative_entropy(entropy: float, n: float, n_clusters: int) -> float:
    """1 where every row is certain, 0 where none leans any way; undefined for one cluster."""
    return 1 - entropy / (n * math.log(n_clusters)) if n_clusters > 1 else math.nan
