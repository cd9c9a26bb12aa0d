"""The likelihood's curvature and scores, and standard errors from them."""

from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np

from multimix.base import limits
from multimix.data.design import Design
from multimix.data.table import Table
from multimix.em.fitting import Effort, refit
from multimix.inference.quantities import BOUNDARY, Quantities
from multimix.model import caveats
from multimix.model.mixture import FittedMixture

NOT_IDENTIFIED = "not identified"
MOST_PARAMETERS = 5_000
_STEP = 1e-6  # of a parameter's natural scale
_FLAT = 3e-6  # an eigenvalue of the information, scaled to a unit diagonal
_SEPARATED = 3.5  # a standard error of a log odds ratio: its interval spans a factor of a million
_VAGUE = 30.0  # a standard error of this many natural scales says nothing


def within_budget(mixture: FittedMixture, table: Table, budget: float) -> bool:
    """Whether rows × parameters², times 50 with a latent cell, is at most `budget`."""
    count, cost = mixture.n_parameters, 1 if mixture.engine.saturated else 50
    return count <= MOST_PARAMETERS and max(table.n_rows * cost, count) * count**2 <= budget


def affordable(mixture: FittedMixture, table: Table, seconds: float) -> bool:
    """Whether a pass for each parameter, and the algebra after it, should take no longer."""
    count = mixture.n_parameters
    return (
        count * (mixture.engine.pass_seconds(table) + count * (count + table.n_rows) * 1e-10)
        <= seconds
    )


class Curvature:
    """Derivatives along the free parameters, each in units of its natural scale."""

    def __init__(self, mixture: FittedMixture, table: Table, threads: int = 1) -> None:
        self.mixture, self.table, self.threads = mixture, table, threads
        self.quantities = Quantities(mixture)
        directions = self.quantities.directions.toarray()
        pairs = zip(mixture.engine.parts, mixture.arrays, strict=True)
        by_slot = mixture.engine.pack([part.natural_scales(arrays) for part, arrays in pairs])
        self.scales = by_slot[(directions > 0).argmax(axis=1)]
        self.steps = directions * self.scales[:, None]

    def moved(self, step: np.ndarray) -> np.ndarray:
        return self.mixture.params + _STEP * step

    def slope(
        self, function: Callable[[np.ndarray], np.ndarray], along: np.ndarray | None = None
    ) -> np.ndarray:
        """(directions, ...): derivatives of a function of the flat parameters.

        `along` has combinations of the free parameters, to take instead of each by itself.
        """
        center = function(self.mixture.params)
        lengths = (
            np.ones(len(self.steps)) if along is None else np.abs(along).max(axis=1, initial=1e-300)
        )
        steps = self.steps if along is None else along / lengths[:, None] @ self.steps
        slopes = np.empty((len(steps), *center.shape))
        for at, (step, length) in enumerate(zip(steps, lengths, strict=True)):
            slopes[at] = (function(self.moved(step)) - center) * (length / _STEP)
        return slopes

    def row_scores(self, table: Table, along: np.ndarray | None = None) -> np.ndarray:
        """(rows, directions), unweighted."""
        engine = self.mixture.engine
        return self.slope(
            lambda params: engine.row_log_likelihoods(table, params, self.threads), along
        ).T

    @cached_property
    def _eigen(self) -> tuple[np.ndarray, np.ndarray]:
        engine, table, threads = self.mixture.engine, self.table, self.threads
        # Converge tightly: a flat direction shows as a zero eigenvalue only at the exact maximum.
        effort = Effort(max_iter=100, tol=1e-13, threads=threads)
        offset = refit(engine, table, self.mixture.params, effort).params - self.mixture.params
        information = (
            -self.slope(lambda params: engine.gradient(table, params + offset, threads))
            @ self.steps.T
        )
        information = (information + information.T) / 2
        diagonal = np.diag(information)
        spread = np.sqrt(np.where(diagonal > _VAGUE**-2, diagonal, np.inf))
        eigenvalues, vectors = np.linalg.eigh(information / np.outer(spread, spread))
        flat = eigenvalues < _FLAT
        return vectors[:, ~flat] / np.sqrt(eigenvalues[~flat]) / spread[:, None], vectors[:, flat]

    @property
    def root(self) -> np.ndarray:
        """Times its transpose, it is the inverse of the observed information."""
        return self._eigen[0]

    @property
    def flat(self) -> np.ndarray:
        """(free parameters, any): directions in which the likelihood does not bend."""
        return self._eigen[1]

    def design_covariance(self) -> np.ndarray:
        """Of the total score, a few free parameters or rows at a time."""
        design, table = Design.of(self.table), self.table
        if design.groups is None:
            slabs = (slab for _, slab in self.mixture.slabs(table))
            return reduce(np.add, (Design.of(s).covariance(self.row_scores(s)) for s in slabs))
        batches = np.array_split(np.eye(len(self.steps)), -(-len(self.steps) // 16))
        deviations = np.hstack([design.deviations(self.row_scores(table, b)) for b in batches])
        return deviations.T @ deviations


def boundary_notes(mixture: FittedMixture) -> tuple[np.ndarray, list[str]]:
    """In the form of `standard_errors`, but with no curvature: zeros, and NaN on the boundary."""
    fixed = Quantities(mixture).fixed_rows
    return np.where(fixed, np.nan, 0.0), np.where(fixed, BOUNDARY, "").tolist()


def standard_errors(
    mixture: FittedMixture, table: Table, threads: int
) -> tuple[np.ndarray, list[str]]:
    """For each reported row: its standard error, or NaN and the reason."""
    limits.within(MOST_PARAMETERS, mixture.n_parameters, "parameters for standard errors")
    curvature = Curvature(mixture, table, threads)
    rows = curvature.quantities.rows
    if not caveats.identified(mixture):
        return np.full(len(rows), np.nan), [NOT_IDENTIFIED] * len(rows)
    covariance = curvature.root @ curvature.root.T
    jacobian = curvature.quantities.jacobian(table) * curvature.scales
    errors = plain = np.sqrt(((jacobian @ curvature.root) ** 2).sum(axis=1))
    if not table.survey.allows_merging:
        covariance = covariance @ curvature.design_covariance() @ covariance
        errors = np.sqrt(np.maximum(((jacobian @ covariance) * jacobian).sum(axis=1), 0))
    reach = np.linalg.norm(jacobian, axis=1)
    unidentified = np.linalg.norm(jacobian @ curvature.flat, axis=1) > 1e-3 * reach
    is_share = np.array([row.constraint.is_share for row in rows])
    unidentified |= (errors > _VAGUE * reach) | (is_share & (errors > 1))
    notes = np.where(reach == 0, BOUNDARY, np.where(unidentified, NOT_IDENTIFIED, ""))
    if (covariates := mixture.schema.covariates) is not None:
        steps = dict(zip(covariates.term_names, covariates.term_steps, strict=True))
        usual = np.array([steps.get(row.column, 0) * (row.name == "coefficient") for row in rows])
        notes = np.where(np.maximum(errors, plain) * usual > _SEPARATED, BOUNDARY, notes)
    return np.where(notes == "", errors, np.nan), notes.tolist()
