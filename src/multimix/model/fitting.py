"""Maximum likelihood from many starts: short runs of all, then the best carried on."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import cast

import numpy as np

from multimix.cells.base import Cell
from multimix.data.table import Table
from multimix.model import passes
from multimix.model.engine import Engine, Runs
from multimix.model.mixture import Mixture
from multimix.model.partitions import partitions, start_features
from multimix.model.threads import spread

HEALTHY, ON_FLOOR, TOO_SMALL, FAILED = range(4)  # from best to worst
_SHORT_RUN = 10  # passes
_SAMPLE_ROWS = 2_000  # starts on a larger table are tried on a sample, of this many at least
_SAMPLE_FINALISTS = 3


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


def _result(engine: Engine, runs: Runs, run: int, health: np.ndarray) -> Fit:
    mixture = Mixture(engine, runs.params[run].copy(), runs.sizes[run].copy())
    converged = bool(runs.status[run] == passes.CONVERGED)
    return Fit(
        mixture, float(runs.log_likelihood[run]), int(runs.passes[run]), converged, int(health[run])
    )


def _race(
    engine: Engine, table: Table, runs: Runs, finalists: int, short: int, effort: Effort
) -> tuple[np.ndarray, np.ndarray]:
    """Give all runs `short` passes, then finish the best, and others until one is healthy."""
    everyone = np.arange(len(runs.states))
    if finalists < len(everyone):
        engine.advance(
            table, runs, everyone, min(short, effort.max_iter), effort.tol, effort.threads
        )
        everyone, _ = _ranked(engine, table, runs, everyone)
    for last in range(finalists, len(everyone) + finalists, finalists):
        engine.advance(table, runs, everyone[:last], effort.max_iter, effort.tol, effort.threads)
        finished, health = _ranked(engine, table, runs, everyone[:last])
        if health[finished[0]] == HEALTHY:
            break
    return finished, health


def refit(engine: Engine, table: Table, starts: np.ndarray, effort: Effort) -> Fit:
    """The best of EM from the given parameters, one start per row."""
    runs = Runs(np.atleast_2d(starts), engine.n_clusters)
    order, health = _race(engine, table, runs, 1, 2, effort)
    return _result(engine, runs, order[0], health)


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


def _starts(engine: Engine, table: Table, seeds: np.ndarray, threads: int) -> np.ndarray:
    features = start_features(table, cells_of(engine))

    def start(ends: tuple[int, int]) -> np.ndarray:
        labels = partitions(table, features, engine.n_clusters, seeds[slice(*ends)], ends[0])
        return engine.fit_labels(table, labels)

    seconds = 4 * engine.pass_seconds(table) * len(seeds)
    return np.vstack(spread(start, engine.shares(len(seeds), seconds, threads), threads))


def fit_from_starts(engine: Engine, table: Table, seed: int, effort: Effort) -> Fit:
    n_clusters, sample = engine.n_clusters, table
    if n_clusters == 1:
        return refit(engine, table, engine.start, effort)
    enough = max(_SAMPLE_ROWS, 40 * n_clusters * max(rows_needed(engine), 10))
    if table.n_rows > 2 * enough:
        sample = table.sample(enough, np.random.default_rng(seed))
        sample.weights *= table.total_weight / sample.total_weight
    seeds = np.random.SeedSequence(seed).generate_state(effort.n_init)
    starts = _starts(engine, sample, seeds, effort.threads)
    if sample is not table and effort.tol == 0 and effort.n_init == 1:
        return refit(engine, table, starts, effort)
    trial_effort = effort
    if sample is not table:
        sample.row_weight *= table.n_rows / sample.n_rows
        trial_effort = replace(
            effort, tol=max(effort.tol, 1e-6), max_iter=min(effort.max_iter, 200)
        )
    runs = Runs(starts, n_clusters)
    order, health = _race(
        engine, sample, runs, max(4, effort.n_init // 4), _SHORT_RUN, trial_effort
    )
    close = (1e-6 if sample is table else 1e-4) * table.total_weight
    if sample is table:
        fit, winner = _result(engine, runs, order[0], health), order[0]
    else:
        apart = [b for a, b in pairwise(order) if abs(np.diff(runs.log_likelihood[[a, b]])) > close]
        finalists = [order[0], *apart][:_SAMPLE_FINALISTS]
        final = Runs(runs.params[finalists], n_clusters)
        final_order, final_health = _race(engine, table, final, 1, 3, effort)
        fit, winner = (
            _result(engine, final, final_order[0], final_health),
            finalists[final_order[0]],
        )
    at_best = np.abs(runs.log_likelihood - runs.log_likelihood[winner]) <= close
    return replace(fit, n_starts=effort.n_init, n_starts_at_best=int(at_best.sum()))


def best_of(engine: Engine, table: Table, start: np.ndarray, seed: int, effort: Effort) -> Fit:
    """The better of EM from `start` and from `effort.n_init` fresh starts, which may be none."""
    fits = [refit(engine, table, start, effort)]
    if effort.n_init and engine.n_clusters > 1:
        fits.append(fit_from_starts(engine, table, seed, effort))
    return min(fits, key=lambda fit: fit.rank)
