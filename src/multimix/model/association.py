"""Score tests for dependence between columns that a mixture treats as independent.

A residual is a column's conditional expectation given the row, less its component's mean. Sums of
their products are expected complete-data statistics, so they stay valid under missing at random.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from scipy import sparse

from multimix.data.columns import Column
from multimix.data.table import Table
from multimix.model.mixture import FittedMixture


@dataclass(frozen=True)
class Scores:
    """Chi-squared statistics and degrees of freedom for every pair of groups of columns."""

    separate: np.ndarray  # for a dependence of each component's own
    separate_df: np.ndarray
    pooled: np.ndarray  # for one dependence shared by all components
    pooled_df: np.ndarray


def residual_features(mixture: FittedMixture, table: Table) -> dict[Column, np.ndarray]:
    """Each column's (components, features, rows), times the root of each responsibility."""
    roots, weights = np.sqrt(mixture.responsibilities(table).T)[:, None], mixture.component_weights
    return {
        column: roots
        * mixture.component_marginals[column].residuals(
            given, table[column], table.missing(column), weights
        )
        for column, given in mixture.conditionals(table).items()
    }


class Residuals:
    def __init__(self, mixture: FittedMixture, table: Table) -> None:
        products = np.zeros(1)
        for _, slab in mixture.slabs(table):
            by_column = residual_features(mixture, slab)
            residuals = np.concatenate(list(by_column.values()), axis=1)
            residuals *= np.sqrt(slab.weights[: slab.n_rows])
            products = products + residuals @ residuals.swapaxes(1, 2)
        ends = pairwise(accumulate((each.shape[1] for each in by_column.values()), initial=0))
        self._features = {
            column: range(*span) for column, span in zip(by_column, ends, strict=True)
        }
        sizes = np.maximum(mixture.component_weights * table.total_weight, 1e-9)
        self._sizes = np.append(sizes, sizes.sum())
        self._covariance = (
            np.concatenate([products, products.sum(0)[None]]) / self._sizes[:, None, None]
        )

    def scores(
        self, groups: Sequence[Sequence[Column]], expected: "Residuals | None" = None
    ) -> Scores:
        """With `expected`, from rows that the model made, for the dependence beyond theirs."""
        members = [[f for column in group for f in self._features[column]] for group in groups]
        order = np.concatenate(members)
        starts, count = np.cumsum([0, *map(len, members)]), len(self._covariance)
        ranks, entries = np.zeros((count, len(groups))), []
        for width in {len(features) for features in members}:
            alike = np.flatnonzero(np.diff(starts) == width)
            places = starts[alike, None] + np.arange(width)
            rows, columns = np.broadcast_arrays(order[places][:, :, None], places[:, None, :])
            eigenvalues, vectors = np.linalg.eigh(self._covariance[:, rows, order[columns]])
            real = eigenvalues > 1e-9
            vectors *= (real / np.sqrt(np.maximum(eigenvalues, 1e-9)))[..., None, :]
            entries.append((vectors.reshape(count, -1), columns.ravel(), rows.ravel()))
            ranks[:, alike] = real.sum(axis=-1)
        values, *places_of = (np.concatenate(part, axis=-1) for part in zip(*entries, strict=True))
        statistic = np.empty((count, len(groups), len(groups)))
        for k, covariance in enumerate(self._covariance):  # one at a time, for a wide table's sake
            whitening = sparse.csr_array((values[k], places_of), (len(order), len(covariance)))
            excess = covariance if expected is None else covariance - expected._covariance[k]
            squares = (whitening @ (whitening @ excess).T) ** 2 * self._sizes[k]
            statistic[k] = np.add.reduceat(np.add.reduceat(squares, starts[:-1]), starts[:-1], 1)
        df = ranks[:, :, None] * ranks[:, None, :]
        return Scores(statistic[:-1].sum(axis=0), df[:-1].sum(axis=0), statistic[-1], df[-1])
