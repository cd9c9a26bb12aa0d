"""Refit a model to resampled rows, with its clusters kept aligned."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from multimix.base.seeds import stream
from multimix.base.threads import spread
from multimix.data.table import Table
from multimix.em import fitting, starts
from multimix.model.matching import best_order
from multimix.model.mixture import Mixture
from multimix.model.uncertainty.quantities import Quantities

if TYPE_CHECKING:
    from multimix.model.estimator import Multimix

Result = TypeVar("Result")
_MATCHING_ROWS = 5_000


def _resampled(table: Table, sampling: bool, rng: np.random.Generator) -> Table:
    """A resample as new weights on the same rows."""
    weights = table.weights[: table.n_rows]
    if sampling or (weights == table.row_weight).all():
        counts = np.bincount(rng.integers(table.n_rows, size=table.n_rows), minlength=table.n_rows)
        return table.reweighted(weights * counts)
    draws = round(table.total_weight / table.row_weight)
    return table.reweighted(rng.multinomial(draws, weights / weights.sum()) * table.row_weight)


def over_resamples(
    model: "Multimix",
    use: Callable[[Mixture, Table, np.random.Generator], Result],
    replicates: Sequence[int],
    seed: int,
    n_init: int = 0,
) -> list[Result]:
    """`use(refitted mixture, resample, rng)` for each replicate whose refit is usable."""
    table, mixture, effort = model.training_table(), model.mixture_, model.effort()
    engine, alone = (
        mixture.engine,
        replace(effort, threads=1, n_init=n_init, tol=effort.tol or 1e-8),
    )
    probe = table.sample(_MATCHING_ROWS, np.random.default_rng(0))
    reference = mixture.posterior(probe)

    def replicate(number: int) -> list[Result]:
        rng = stream(seed, "resample", number)
        resample = _resampled(table, model.weight_kind == "sampling", rng)
        fit = starts.best_of(engine, resample, mixture.params, int(rng.integers(2**31)), alone)
        if fit.health > fitting.ON_FLOOR:
            return []
        order = best_order(reference, engine.weighted_posterior(probe, fit.mixture.params))
        return [use(fit.mixture.reordered(order), resample, rng)]

    threads = effort.threads if engine.pass_seconds(table) * (1 + n_init) > 2e-5 else 1
    return [result for own in spread(replicate, replicates, threads) for result in own]


def bootstrap_estimates(
    model: "Multimix", replicates: Sequence[int], seed: int, n_init: int = 0
) -> np.ndarray:
    """(replicates, reported rows). A replicate depends on the seed and its own number alone."""
    quantities = Quantities(model.mixture_, model.design_, model.row_weight_)
    draws = over_resamples(
        model, lambda m, table, _: quantities.values(m.params, table), replicates, seed, n_init
    )
    return np.array(draws).reshape(-1, len(quantities.rows))
