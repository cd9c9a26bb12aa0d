"""Standard errors from the observed information, or from the sandwich for sampling weights."""

from collections.abc import Iterator

import numpy as np

from multimix.base import limits
from multimix.data.table import Table
from multimix.em.fitting import Effort, refit
from multimix.inference.quantities import BOUNDARY, Quantities
from multimix.model import caveats
from multimix.model.mixture import FittedMixture

NOT_IDENTIFIED = "not identified"
MOST_PARAMETERS = 5_000
_STEP = 1e-6  # of a parameter's natural scale
_FLAT = 3e-6  # an eigenvalue of the information, scaled to a unit diagonal
_VAGUE = 30.0  # a standard error of this many natural scales says nothing


def within_budget(mixture: FittedMixture, table: Table, budget: float) -> bool:
    """Whether rows × parameters² × the costliest cell's `cost` is at most `budget`."""
    count = mixture.n_parameters
    return (
        count <= MOST_PARAMETERS
        and max(table.n_rows * max(c.cost for c in mixture.cells), count) * count**2 <= budget
    )


def _steps(quantities: Quantities) -> tuple[np.ndarray, np.ndarray]:
    """Each free parameter's natural scale, and its direction times that scale."""
    mixture, directions = quantities.mixture, quantities.directions.toarray()
    pairs = zip(mixture.engine.parts, mixture.arrays, strict=True)
    by_slot = mixture.engine.pack([part.natural_scales(arrays) for part, arrays in pairs])
    scales = by_slot[(directions > 0).argmax(axis=1)]
    return scales, directions * scales[:, None]


def _row_scores(mixture: FittedMixture, table: Table, steps: np.ndarray) -> Iterator[np.ndarray]:
    """(free parameters, rows) of weighted scores, a slab of rows at a time."""
    for _, slab in mixture.slabs(table):
        center = mixture.row_log_likelihoods(slab)
        moved = [
            mixture.engine.row_log_likelihoods(slab, mixture.params + _STEP * s) for s in steps
        ]
        yield (np.array(moved) - center) / _STEP * slab.weights[: slab.n_rows]


def standard_errors(
    mixture: FittedMixture, table: Table, threads: int
) -> tuple[np.ndarray, list[str]]:
    """For each reported row: its standard error, or NaN and the reason."""
    limits.within(MOST_PARAMETERS, mixture.n_parameters, "parameters for standard errors")
    quantities, engine = Quantities(mixture), mixture.engine
    n_rows = len(quantities.rows)
    if not caveats.identified(mixture):
        return np.full(n_rows, np.nan), [NOT_IDENTIFIED] * n_rows
    scales, steps = _steps(quantities)
    # Converge tightly: a flat direction shows as a zero eigenvalue only at the exact maximum.
    top = refit(engine, table, mixture.params, Effort(max_iter=100, tol=1e-13, threads=threads))
    params = top.params
    center = engine.gradient(table, params, threads)
    moved = np.array([engine.gradient(table, params + _STEP * step, threads) for step in steps])
    information = -(moved.reshape(steps.shape) - center) @ steps.T / _STEP
    information = (information + information.T) / 2

    diagonal = np.diag(information)
    spread = np.sqrt(np.where(diagonal > _VAGUE**-2, diagonal, np.inf))
    eigenvalues, vectors = np.linalg.eigh(information / np.outer(spread, spread))
    flat = eigenvalues < _FLAT
    root = vectors[:, ~flat] / np.sqrt(eigenvalues[~flat]) / spread[:, None]
    covariance = root @ root.T
    if mixture.survey.weight_kind == "sampling":
        meat = sum(scores @ scores.T for scores in _row_scores(mixture, table, steps))
        covariance = covariance @ meat @ covariance

    jacobian = quantities.jacobian(table) * scales
    errors = np.sqrt(np.maximum(((jacobian @ covariance) * jacobian).sum(axis=1), 0))
    reach = np.linalg.norm(jacobian, axis=1)
    unidentified = np.linalg.norm(jacobian @ vectors[:, flat], axis=1) > 1e-3 * reach
    is_share = np.array([row.constraint.is_share for row in quantities.rows])
    unidentified |= (errors > _VAGUE * reach) | (is_share & (errors > 1))
    notes = np.where(reach == 0, BOUNDARY, np.where(unidentified, NOT_IDENTIFIED, ""))
    return np.where(notes == "", errors, np.nan), notes.tolist()
