"""Score tests for dependence between columns that a mixture treats as independent.

A residual is a column's conditional expectation given the row, less its cluster's mean. Sums of
their products are expected complete-data statistics, so they stay valid under missing at random.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from multimix.data.columns import Categorical, Column
from multimix.data.table import Table
from multimix.model.mixture import Mixture

_MOST_INDICATORS = 15  # the commonest levels of a column


@dataclass(frozen=True)
class Scores:
    """Chi-squared statistics and degrees of freedom for every pair of groups of columns."""

    separate: np.ndarray  # for a dependence of each cluster's own
    separate_df: np.ndarray
    pooled: np.ndarray  # for one dependence shared by all clusters
    pooled_df: np.ndarray


class Residuals:
    def __init__(self, mixture: Mixture, table: Table) -> None:
        self._features: dict[Column, range] = {}
        levels, count = {}, 0
        for column, marginal in mixture.marginals.items():
            width = 1
            if isinstance(column, Categorical):
                commonest = np.argsort(-(mixture.weights @ marginal[..., 0]), kind="stable")
                levels[column] = commonest[: max(1, min(len(commonest) - 1, _MOST_INDICATORS))]
                width = len(levels[column])
            self._features[column], count = range(count, count + width), count + width
        products = np.zeros((mixture.n_clusters, count, count))
        for _, slab in mixture.slabs(table):
            residuals = np.empty((mixture.n_clusters, count, slab.n_rows))
            for column, given in mixture.conditionals(slab).items():
                own, marginal, missing = (
                    self._features[column],
                    mixture.marginals[column],
                    slab.missing(column),
                )
                if isinstance(column, Categorical):
                    kept = levels[column]
                    expected = np.where(missing, given[:, kept], slab[column] == kept[:, None])
                    residuals[:, own.start : own.stop] = expected - marginal[:, kept]
                else:
                    residuals[:, own.start] = (
                        np.where(missing, given.mean(), slab[column]) - marginal.mean()
                    )
            residuals *= np.sqrt(mixture.engine.weighted_posterior(slab, mixture.params).T)[:, None]
            products += residuals @ residuals.swapaxes(1, 2)
        sizes = np.maximum(mixture.weights * table.total_weight, 1e-9)
        self._sizes = np.append(sizes, sizes.sum())
        self._covariance = (
            np.concatenate([products, products.sum(0)[None]]) / self._sizes[:, None, None]
        )

    def scores(self, groups: Sequence[Sequence[Column]]) -> Scores:
        members = [[f for column in group for f in self._features[column]] for group in groups]
        order = np.concatenate(members)
        covariance = self._covariance[:, order][:, :, order]
        whitening, ranks = np.zeros_like(covariance), np.zeros((len(covariance), len(groups)))
        starts = np.cumsum([0, *map(len, members)])
        for width in {len(own) for own in members}:
            alike = np.flatnonzero(np.diff(starts) == width)
            own = starts[alike, None] + np.arange(width)
            blocks = (slice(None), own[:, :, None], own[:, None, :])
            eigenvalues, vectors = np.linalg.eigh(covariance[blocks])
            real = eigenvalues > 1e-9
            whitening[blocks] = (
                vectors * (real / np.sqrt(np.maximum(eigenvalues, 1e-9)))[..., None, :]
            )
            ranks[:, alike] = real.sum(axis=-1)
        squares = (whitening.swapaxes(1, 2) @ covariance @ whitening) ** 2 * self._sizes[
            :, None, None
        ]
        statistic = np.add.reduceat(
            np.add.reduceat(squares, starts[:-1], axis=1), starts[:-1], axis=2
        )
        df = ranks[:, :, None] * ranks[:, None, :]
        return Scores(statistic[:-1].sum(axis=0), df[:-1].sum(axis=0), statistic[-1], df[-1])
