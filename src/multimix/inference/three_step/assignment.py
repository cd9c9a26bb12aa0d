"""Each row's most probable cluster, how often that is wrong, and how well that rate is known."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from multimix.base.errors import FitError
from multimix.data.design import Design
from multimix.data.table import Table
from multimix.inference.information import Curvature, affordable
from multimix.model.mixture import FittedMixture

_CURVATURE_ROWS, _SECONDS = 20_000, 20.0


class Assignment:
    def __init__(
        self,
        mixture: FittedMixture,
        table: Table,
        probabilities: np.ndarray | None = None,
        threads: int = 1,
    ) -> None:
        self.mixture, self.table, self.design, self.threads = (
            mixture,
            table,
            Design.of(table),
            threads,
        )
        self.probabilities = (
            mixture.probabilities(table, threads) if probabilities is None else probabilities
        )
        self.n_clusters, self.assigned = mixture.n_clusters, self.probabilities.argmax(axis=1)
        joint = self._joint(self.probabilities, np.arange(table.n_rows))
        if np.linalg.matrix_rank(joint) < len(joint):
            raise FitError(
                "A cluster has no row assigned to it, so nothing can be estimated for it."
            )
        self.sizes = joint.sum(axis=1)
        self.errors = joint / self.sizes[:, None]  # (true cluster, assigned cluster)
        self._inverse = np.linalg.inv(self.errors)
        self.corrected = self._inverse[self.assigned]  # the BCH weights, (rows, clusters)

    def _joint(self, probabilities: np.ndarray, rows: np.ndarray) -> np.ndarray:
        weighted = probabilities.T * self.design.weights[rows]
        return np.array([np.bincount(self.assigned[rows], w, self.n_clusters) for w in weighted])

    def under(self, probabilities: np.ndarray) -> "Assignment":
        """The same rows under a slightly different model, which is taken to be as well known."""
        other = Assignment(self.mixture, self.table, probabilities)
        other.from_parameters = self.from_parameters
        return other

    @cached_property
    def from_parameters(self) -> np.ndarray | None:
        """(rows, clusters²): how each row moves the cross-table of true and assigned clusters,
        through the fitted parameters. None for other rows than were fitted, or a very large model.
        """
        mixture, table, rng = self.mixture, self.table, np.random.default_rng(0)
        likelihood = table.weighted_sum(
            mixture.row_log_likelihoods(table) + table.row_log_jacobians()
        )
        per_row = (
            likelihood / table.total_weight - mixture.record.log_likelihood / mixture.sizes.sum()
        )
        rows = np.sort(rng.permutation(table.n_rows)[:_CURVATURE_ROWS])
        sample = table.take(rows)
        were_fitted = abs(per_row) < 1e-4 or abs(likelihood - mixture.record.log_likelihood) < 1e-2
        if self.n_clusters == 1 or not were_fitted or not affordable(mixture, sample, _SECONDS):
            return None
        curvature = Curvature(mixture, sample, self.threads)

        def joint(params: np.ndarray) -> np.ndarray:
            return self._joint(
                mixture.by_cluster(mixture.engine.posterior(sample, params)), rows
            ).ravel()

        return curvature.row_scores(
            table, curvature.slope(joint).T @ curvature.root @ curvature.root.T
        )

    def through_errors(self, slopes: np.ndarray) -> np.ndarray:
        """Each row's influence on sums whose derivatives in `errors` are (true, assigned, sums)."""
        on_joint = (slopes - np.einsum("ks,ksp->kp", self.errors, slopes)[:, None]) / self.sizes[
            :, None, None
        ]
        influence = np.zeros((len(self.assigned), slopes.shape[2]))
        for cluster in range(self.n_clusters):
            rows = self.assigned == cluster
            influence[rows] = self.probabilities[rows] @ on_joint[:, cluster]
        if self.from_parameters is not None:
            influence += self.from_parameters @ on_joint.reshape(-1, slopes.shape[2])
        return influence

    def influence(self, terms: Callable[[int], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Of the rows on a BCH-weighted sum of `terms(cluster)`, which is (rows, sums).

        The first takes the error rates as known, and the second is what their estimate adds.
        """
        weighted, known, cross = self.corrected.T * self.design.weights, np.zeros(1), []
        for cluster in range(self.n_clusters):
            own = terms(cluster)
            known = known + own * self.corrected[:, cluster, None]
            cross.append(weighted @ own)
        return known, self.through_errors(-np.einsum("sk,ktp->tsp", self._inverse, np.array(cross)))
