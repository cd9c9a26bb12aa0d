"""Refit a model to resampled rows, with its clusters kept aligned."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from multimix.base.progress import spread_with_progress
from multimix.base.seeds import stream
from multimix.data.design import Design
from multimix.data.table import Table
from multimix.em import fitting, starts
from multimix.inference import information
from multimix.inference.models import Model, effort_of, mixture_of, training_rows
from multimix.inference.quantities import Quantities
from multimix.model.matching import best_order
from multimix.model.mixture import FittedMixture

Result = TypeVar("Result")
_MATCHING_ROWS = 5_000
_NOTES_SECONDS = 2.0
_MOST_LEFT = 0.01  # log-likelihood; a resample gains about 0.5 in each direction, however slow


def _resampled(table: Table, rng: np.random.Generator) -> Table:
    """A resample as new weights on the same rows."""
    weights = table.weights[: table.n_rows]
    if not table.survey.allows_merging or (weights == table.row_weight).all():
        return table.reweighted(Design.of(table).resampled(rng))
    draws = round(table.total_weight / table.row_weight)
    return table.reweighted(rng.multinomial(draws, weights / weights.sum()) * table.row_weight)


def matched(mixture: FittedMixture, table: Table, run: fitting.Run, probe: Table) -> FittedMixture:
    """A refit of `mixture` to `table`, in the order and clusters that agree best on `probe`."""
    refitted = FittedMixture.of(mixture.spec, mixture.engine, table, run)
    posterior = mixture.engine.weighted_posterior(probe, refitted.params)
    order = best_order(mixture.responsibilities(probe), posterior)
    return replace(refitted.reordered(order), cluster_of=mixture.cluster_of)


def over_resamples(
    model: Model,
    use: Callable[[FittedMixture, Table, np.random.Generator], Result],
    replicates: Sequence[int],
    seed: int,
    n_init: int = 0,
) -> list[Result]:
    """`use(refitted mixture, resample, rng)` for each replicate whose refit is usable."""
    table, mixture, effort = training_rows(model), mixture_of(model), effort_of(model)
    engine = mixture.engine
    exact = replace(effort, threads=1, n_init=n_init, tol=effort.tol or 1e-8)
    eased = min(exact.eased_for(engine).tol, _MOST_LEFT * table.row_weight / table.total_weight)
    single_threaded = replace(exact, tol=max(exact.tol, eased))
    probe = table.sample(_MATCHING_ROWS, np.random.default_rng(0))

    def replicate(number: int) -> list[Result]:
        rng = stream(seed, "resample", number)
        resample = _resampled(table, rng)
        fit = starts.refit_or_restart(
            engine, resample, mixture.params, int(rng.integers(2**31)), single_threaded
        )
        if fit.health > fitting.ON_FLOOR:
            return []
        return [use(matched(mixture, resample, fit, probe), resample, rng)]

    threads = effort.threads if engine.pass_seconds(table) * (1 + n_init) > 2e-5 else 1
    return [
        result
        for results in spread_with_progress("resamples", replicate, replicates, threads)
        for result in results
    ]


def bootstrap_estimates(
    model: Model, replicates: Sequence[int], seed: int, n_init: int = 0
) -> np.ndarray:
    """(replicates, reported rows). A replicate depends only on the seed and its number."""
    quantities = Quantities(mixture_of(model))
    draws = over_resamples(
        model, lambda m, table, _: quantities.values(m.params, table), replicates, seed, n_init
    )
    return np.array(draws).reshape(-1, len(quantities.rows))


def bootstrap_notes(model: Any) -> tuple[np.ndarray, list[str]]:
    """Which rows get no interval. The information finds flat directions, where it is cheap."""
    mixture, table = mixture_of(model), training_rows(model)
    if model.errors_ is None and information.affordable(mixture, table, _NOTES_SECONDS):
        return information.standard_errors(mixture, table, effort_of(model).threads)
    return model.errors_ or information.boundary_notes(mixture)
