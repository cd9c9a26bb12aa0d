"""EM runs to convergence, and how they are ranked."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multimix.base.arguments import require_count
from multimix.base.errors import DataError
from multimix.base.threads import thread_count
from multimix.data.table import Table
from multimix.em import passes
from multimix.em.engine import Engine, Runs

HEALTHY, ON_FLOOR, TOO_SMALL, FAILED = range(4)  # from best to worst
_LATENT_SLACK = 100


@dataclass(frozen=True)
class Effort:
    n_init: int = 40
    max_iter: int = 2000
    tol: float = 1e-8
    threads: int = 1

    @staticmethod
    def checked(n_init: Any, max_iter: Any, tol: Any, n_jobs: int | None) -> "Effort":
        if not isinstance(tol, int | float | np.number) or not tol >= 0:
            raise DataError(f"tol must be a number of at least 0, not {tol!r}.")
        counts = require_count("n_init", n_init), require_count("max_iter", max_iter)
        return Effort(*counts, float(tol), thread_count(n_jobs))

    def eased_for(self, engine: Engine) -> "Effort":
        """Traits and spare components make long ridges, along which no reported number moves."""
        return self if engine.saturated else replace(self, tol=_LATENT_SLACK * self.tol)


@dataclass(frozen=True, eq=False)
class Run:
    """Where one EM run ended."""

    params: np.ndarray
    sizes: np.ndarray  # the components' total weights
    log_likelihood: float  # in standard units
    objective: float  # with the log-prior
    n_iter: int
    converged: bool
    health: int
    n_starts: int = 1
    n_starts_at_best: int = 1

    @property
    def rank(self) -> tuple[int, float]:
        """Lower is better."""
        return self.health, -self.objective


def _ranked(
    engine: Engine, table: Table, runs: Runs, among: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Those runs from best to worst, and the health of all runs."""
    small = runs.sizes.min(axis=1) < (engine.rows_needed - 0.5) * table.row_weight
    health = np.where(small, TOO_SMALL, runs.floored).astype(int)
    health[runs.status == passes.FAILED] = FAILED
    return among[np.lexsort([-runs.objective[among], health[among]])], health


def result(runs: Runs, run: int, health: np.ndarray) -> Run:
    return Run(
        runs.params[run].copy(),
        runs.sizes[run].copy(),
        float(runs.log_likelihood[run]),
        float(runs.objective[run]),
        int(runs.passes[run]),
        bool(runs.status[run] == passes.CONVERGED),
        int(health[run]),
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


def refit(engine: Engine, table: Table, starts: np.ndarray, effort: Effort) -> Run:
    """The best of EM from the given parameters, one start per row."""
    runs = Runs(np.atleast_2d(starts), engine.n_components)
    order, health = race(engine, table, runs, 1, 2, effort)
    return result(runs, order[0], health)


def fit_from_labels(engine: Engine, table: Table, labels: np.ndarray, effort: Effort) -> Run:
    padded = np.zeros((1, len(table.weights)), dtype=np.int16)
    padded[0, : table.n_rows] = labels
    return refit(engine, table, engine.fit_labels(table, padded), effort)
