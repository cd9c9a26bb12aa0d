"""Maximum likelihood from many starts: short runs of all, the best carried on, then repairs."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from multimix.base.seeds import stream
from multimix.base.threads import spread
from multimix.data.table import Table
from multimix.em import fitting
from multimix.em.engine import Engine, Runs
from multimix.em.fitting import Effort, Run
from multimix.em.partitions import partitions, relocations, start_features

_SHORT_RUN = 10  # passes
_SAMPLE_ROWS = 2_000  # starts on a larger table are tried on a sample, of this many at least
_SAMPLE_FINALISTS = 3
_POOL_ROWS = 100_000  # that sample is drawn from about this many


def _sample(table: Table, size: int, seed: int) -> Table:
    """A weighted sample that favours outlying rows, so that a small, far component is in it."""
    pool = slice(0, table.n_rows, max(1, table.n_rows // max(_POOL_ROWS, 4 * size)))
    weights = table.weights[pool]
    remoteness = np.full(len(weights), 1e-9)
    for column in table.values[:, pool]:
        np.fmax(remoteness, np.abs(column), out=remoteness)
    remoteness = np.minimum(remoteness, 20) ** 2 * weights
    chance = np.minimum(
        1, size * (0.7 * weights / weights.sum() + 0.3 * remoteness / remoteness.sum())
    )
    drawn = np.flatnonzero(stream(seed, "starts").random(len(chance)) < chance)
    sample = table.take(drawn * pool.step)
    sample.weights[: len(drawn)] /= chance[drawn]
    sample.weights[:] *= table.total_weight / sample.total_weight
    return sample


def _first_parameters(
    engine: Engine, table: Table, features: np.ndarray, seeds: np.ndarray, threads: int
) -> np.ndarray:
    def start(ends: tuple[int, int]) -> np.ndarray:
        labels = partitions(table, features, engine.n_components, seeds[slice(*ends)], ends[0])
        return engine.fit_labels(table, labels)

    seconds = 4 * engine.pass_seconds(table) * len(seeds)
    return np.vstack(spread(start, engine.shares(len(seeds), seconds, threads), threads))


def _repaired(
    engine: Engine,
    fit: Run,
    table: Table,
    features: np.ndarray,
    seeds: np.ndarray,
    effort: Effort,
    close: float,
) -> Run:
    """While it pays, move a component from where it is least needed to split another.

    With many components, almost every start puts two on one group and one on two groups.
    """
    for _ in range(engine.n_components if engine.n_components > 2 else 0):
        labels = relocations(table, features, engine.posterior(table, fit.params), seeds[:1])
        if not len(labels):
            break
        runs = Runs(engine.fit_labels(table, labels), engine.n_components)
        order, health = fitting.race(engine, table, runs, 1, _SHORT_RUN, effort, persist=False)
        rival = fitting.result(runs, order[0], health)
        if not (rival.health, close - rival.objective) < fit.rank:
            break
        fit = rival
    return fit


def fit_from_starts(engine: Engine, table: Table, seed: int, effort: Effort) -> Run:
    """The best of `effort.n_init` starts.

    on a long table, draw a weighted sample of rows, and work on it until the last line
    make a partition for each start, and fit parameters to it
    give every start a short run, and carry the best quarter on to convergence
    while it raises the objective, move a spare component to split a wide one
    carry the best few distinct maxima on to all rows, and keep the best
    """
    n_components, sample, sample_effort = engine.n_components, table, effort
    if n_components == 1:
        return fitting.refit(engine, table, engine.start, effort)
    enough = max(_SAMPLE_ROWS, 40 * n_components * max(engine.rows_needed, 10))
    if table.n_rows > 2 * enough:
        sample = _sample(table, enough, seed)
        sample_effort = replace(
            effort, tol=max(effort.tol, 1e-5), max_iter=min(effort.max_iter, 200)
        )
    seeds = np.random.SeedSequence(seed).generate_state(effort.n_init)
    features = start_features(sample, engine.cells)
    starts = _first_parameters(engine, sample, features, seeds, effort.threads)
    if effort.tol == 0 and effort.n_init == 1:  # the passes asked for, and no others
        return fitting.refit(engine, table, starts, effort)

    runs = Runs(starts, n_components)
    order, health = fitting.race(
        engine, sample, runs, max(4, effort.n_init // 4), _SHORT_RUN, sample_effort
    )
    if health[order[0]] == fitting.FAILED:
        return fitting.result(runs, order[0], health)
    close = (1e-6 if sample is table else 1e-3) * table.total_weight
    first = fitting.result(runs, order[0], health)
    fit = (
        _repaired(engine, first, sample, features, seeds, sample_effort, close)
        if effort.tol
        else first
    )
    reached = fit.objective
    if sample is not table:
        apart = [
            b for a, b in pairwise(order) if abs(runs.objective[a] - runs.objective[b]) > close
        ]
        others = ([] if fit is first else [order[0]]) + apart
        others = [
            run for run in others if runs.objective[run] > reached - 50 * close or fit.health
        ][: _SAMPLE_FINALISTS - 1]
        final = Runs(np.array([fit.params, *runs.params[others]]), n_components)
        order, health = fitting.race(engine, table, final, 1, 3, effort)
        fit = fitting.result(final, order[0], health)
        reached = [reached, *runs.objective[others]][order[0]]
    at_best = np.count_nonzero(np.abs(runs.objective - reached) <= close)
    return replace(fit, n_starts=effort.n_init, n_starts_at_best=max(1, int(at_best)))


def refit_or_restart(
    engine: Engine, table: Table, start: np.ndarray, seed: int, effort: Effort
) -> Run:
    """The better of EM from `start` and from `effort.n_init` fresh starts, which may be none."""
    fits = [fitting.refit(engine, table, start, effort)]
    if effort.n_init and engine.n_components > 1:
        fits.append(fit_from_starts(engine, table, seed, effort))
    return min(fits, key=lambda fit: fit.rank)
