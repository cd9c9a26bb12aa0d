"""Information criteria. Lower is better for all of them."""

import math

from scipy.special import xlogy

from multimix.base.criteria import PENALTIES
from multimix.data.table import Table
from multimix.model.mixture import FittedMixture


def value(
    criterion: str, log_likelihood: float, n_parameters: int, table: Table, entropy: float
) -> float:
    """ICL is BIC plus twice the entropy. The rows count for what their design is worth."""
    uncertainty, effect = 2 * entropy if criterion == "icl" else 0.0, table.survey.effect
    penalty = PENALTIES[criterion](table.total_weight / effect)
    return (-2 * log_likelihood + uncertainty) / effect + n_parameters * penalty


def entropy(mixture: FittedMixture, table: Table) -> float:
    """The weighted sum over rows of the entropy of their cluster probabilities."""
    total = 0.0
    for _, slab in mixture.slabs(table) if mixture.n_clusters > 1 else ():
        posterior = mixture.probabilities(slab)
        total -= slab.weighted_sum(xlogy(posterior, posterior).sum(axis=1))
    return total


def relative_entropy(entropy: float, n: float, n_clusters: int) -> float:
    """1 where every row is certain, 0 where none leans any way; undefined for one cluster."""
    return 1 - entropy / (n * math.log(n_clusters)) if n_clusters > 1 else math.nan
