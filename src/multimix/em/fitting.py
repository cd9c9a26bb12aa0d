"""EM runs to convergence, and how they are ranked."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from multimix.cells.base import Cell
from multimix.data.table import Table
from multimix.em import passes
from multimix.em.engine import Engine, Runs
from multimix.model.mixture import Mixture

HEALTHY, ON_FLOOR, TOO_SMALL, FAILED = range(4)  # from best to worst


@dataclass(frozen=True)
class Effort:
    n_init: int = 40
    max_iter: int = 2000
    tol: float = 1e-8
    threads: int = 1


@dataclass(frozen=True, eq=False)
class Fit:
    mixture: Mixture
    log_likelihood: float  # in standard units
    n_iter: int
    converged: bool
    health: int
    n_starts: int = 1
    n_starts_at_best: int = 1

    @property
    def rank(self) -> tuple[int, float]:
        """Lower is better."""
        return self.health, -self.log_likelihood


def cells_of(engine: Engine) -> list[Cell]:
    return cast(list[Cell], list(engine.parts[1:]))


def rows_needed(engine: Engine) -> int:
    return max(1, *(cell.rows_needed for cell in cells_of(engine))) if engine.n_clusters > 1 else 0


def _ranked(
    engine: Engine, table: Table, runs: Runs, among: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Those runs from best to worst, and the health of all runs."""
    small = runs.sizes.min(axis=1) < (rows_needed(engine) - 0.5) * table.row_weight
    health = np.where(small, TOO_SMALL, runs.floored).astype(int)
    health[runs.status == passes.FAILED] = FAILED
    return among[np.lexsort([-runs.log_likelihood[among], health[among]])], health


def result(engine: Engine, runs: Runs, run: int, health: np.ndarray) -> Fit:
    mixture = Mixture(engine, runs.params[run].copy(), runs.sizes[run].copy())
    mixture = mixture.untangled() if health[run] == HEALTHY else mixture
    converged = bool(runs.status[run] == passes.CONVERGED)
    return Fit(
        mixture, float(runs.log_likelihood[run]), int(runs.passes[run]), converged, int(health[run])
    )


def race(
    engine: Engine,
    table: Table,
    runs: Runs,
    finalists: int,
    short: int,
    effort: Effort,
    persist: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Give all runs `short` passes, and finish the best; if `persist`, until one is healthy."""
    everyone = np.arange(len(runs.states))
    if finalists < len(everyone):
        engine.advance(
            table, runs, everyone, min(short, effort.max_iter), effort.tol, effort.threads
        )
        everyone, _ = _ranked(engine, table, runs, everyone)
    for last in range(finalists, len(everyone) + finalists, finalists):
        engine.advance(table, runs, everyone[:last], effort.max_iter, effort.tol, effort.threads)
        finished, health = _ranked(engine, table, runs, everyone[:last])
        if health[finished[0]] == HEALTHY or not persist:
            break
    return finished, health


def refit(engine: Engine, table: Table, starts: np.ndarray, effort: Effort) -> Fit:
    """The best of EM from the given parameters, one start per row."""
    runs = Runs(np.atleast_2d(starts), engine.n_clusters)
    order, health = race(engine, table, runs, 1, 2, effort)
    return result(engine, runs, order[0], health)


def fit_from_labels(engine: Engine, table: Table, labels: np.ndarray, effort: Effort) -> Fit:
    padded = np.zeros((1, len(table.weights)), dtype=np.int16)
    padded[0, : table.n_rows] = labels
    start = engine.fit_labels(table, padded)
    group_patterns(engine, table)
    return refit(engine, table, start, effort)


def group_patterns(engine: Engine, table: Table) -> None:
    """Sort rows so that those sharing a sweep in the widest cells share a block too."""
    cells = sorted(cells_of(engine), key=lambda cell: -len(cell.numeric))
    if columns := [c for cell in cells if len(cell.columns) > 1 for c in cell.numeric]:
        table.group_patterns(columns)
