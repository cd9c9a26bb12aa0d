"""One structure fitted with each number of components, and the tests between neighbours."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from multimix.base.arguments import replicate_numbers, require_count
from multimix.base.errors import FitError
from multimix.base.progress import spread_with_progress
from multimix.base.seeds import as_seed, stream
from multimix.data.design import Design
from multimix.data.table import Table
from multimix.em import fitting, starts
from multimix.em.engine import Engine, Runs
from multimix.em.fitting import Effort, Run
from multimix.em.partitions import halvings, start_features
from multimix.inference.information import Curvature, affordable
from multimix.inference.models import Model, effort_of, mixture_of, one_row_each, training_rows
from multimix.inference.significance import weighted_chi_squared_tail
from multimix.model.drawing import simulated
from multimix.model.mixture import FittedMixture

_VUONG_ROWS, _VUONG_SECONDS = 20_000, 30.0
_REPLICATE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class LikelihoodRatioTest:
    n_components: int  # under the null; the alternative has one more
    statistic: float
    simulated: np.ndarray

    @property
    def p_value(self) -> float:
        return float((1 + np.sum(self.simulated >= self.statistic)) / (1 + len(self.simulated)))


def _one_more(
    engine: Engine, table: Table, smaller: FittedMixture, seed: int, effort: Effort
) -> Run:
    """The best of fresh starts, and of starts that halve each of the smaller fit's components."""
    fresh = starts.fit_from_starts(engine, table, seed, effort)
    features = start_features(table, engine.cells)
    labels = halvings(table, features, smaller.responsibilities(table), seed)
    runs = Runs(engine.fit_labels(table, labels), engine.n_components)
    order, health = fitting.race(engine, table, runs, 1, 10, effort, persist=False)
    halved = fitting.result(runs, order[0], health)
    if (halved.health, 1e-6 * table.total_weight - halved.objective) < fresh.rank:
        return replace(halved, n_starts=fresh.n_starts)
    return fresh


def fits_up_to(model: Model, most: int, random_state: Any = None) -> dict[int, FittedMixture]:
    """With the model's own cells, starts and seed. They end early where no usable fit is found."""
    chosen, effort, fits = mixture_of(model), effort_of(model), dict[int, FittedMixture]()
    seed = as_seed(model.random_state if isinstance(model.random_state, Integral) else random_state)
    table = chosen.engine.arranged(training_rows(model).compact())
    effort = effort.eased_for(chosen.engine)
    for count in range(1, min(most, table.n_rows) + 1):
        spec = chosen.spec.resized(count)
        engine = spec.engine(table.schema)
        if count == 1:
            run = starts.fit_from_starts(engine, table, seed, effort)
        else:
            run = _one_more(engine, table, fits[count - 1], seed, effort)
        found = FittedMixture.of(spec, engine, table, run)
        if count == chosen.n_components and (
            run.health > chosen.record.health or _gain(chosen, found, table) < 0.1
        ):
            found = replace(chosen, cluster_of=found.cluster_of)
        if found.record.health > fitting.ON_FLOOR:
            break
        fits[count] = found.canonical()
    return fits


def _gain(smaller: FittedMixture, larger: FittedMixture, table: Table) -> float:
    return 2 * table.weighted_sum(
        larger.row_log_likelihoods(table) - smaller.row_log_likelihoods(table)
    )


def _statistic(smaller: FittedMixture, larger: FittedMixture | None, table: Table) -> float:
    """A fit that gains by closing on ties, or by leaving a cluster empty, gains nothing."""
    usable = larger is not None and larger.record.health <= smaller.record.health
    return max(_gain(smaller, larger, table), 0.0) if usable and larger else 0.0


def bootstrap_test(
    model: Model,
    null: FittedMixture,
    larger: FittedMixture | None,
    numbers: Sequence[int],
    n_init: int,
    seed: int,
) -> LikelihoodRatioTest:
    """A replicate gets `n_init` starts, and then as many as the data had if it comes close."""
    full, rows = effort_of(model), null.engine.arranged(one_row_each(training_rows(model)))
    statistic, spec = _statistic(null, larger, rows), null.spec.resized(null.n_components + 1)
    engine, clustering = spec.engine(null.schema), 1.0
    if larger is not None:  # the simulated rows are independent, where sampling units are not
        gains = larger.row_log_likelihoods(rows) - null.row_log_likelihoods(rows)
        clustering = max(Design.of(rows).clustering(gains[:, None]), 1.0)

    def replicate(number: int) -> float:
        rng = stream(seed, "null", number)
        table, gain = simulated(null, rows, rng), 0.0
        table = table if null.schema.numeric else table.collapsed()
        for count in dict.fromkeys([min(n_init, full.n_init), full.n_init]):
            effort = replace(full, n_init=count, tol=_REPLICATE_TOLERANCE, threads=1)
            start = int(rng.integers(2**31))
            run = starts.refit_or_restart(null.engine, table, null.params, start, effort)
            one = FittedMixture.of(null.spec, null.engine, table, run)
            two = FittedMixture.of(
                spec, engine, table, _one_more(engine, table, one, start, effort)
            )
            gain = max(gain, clustering * _statistic(one, two, table))
            if not statistic / 2 < gain < statistic:
                break
        return gain

    return LikelihoodRatioTest(
        null.n_components,
        statistic,
        np.array(
            spread_with_progress(
                f"testing K = {spec.n_components}", replicate, numbers, full.threads
            )
        ),
    )


def likelihood_ratio_test(
    model: Model,
    n_components: int | None = None,
    *,
    n_replicates: int | Sequence[int] = 199,
    n_init: int = 10,
    random_state: Any = None,
) -> LikelihoodRatioTest:
    """Test `n_components` (default: the model's own) against one more, with the model's cells.

    Tables are simulated from the null fit and given the data's own missing values, weights and
    covariates. `n_replicates` may list replicate numbers, to share one test among processes.
    """
    mixture, seed = mixture_of(model), as_seed(random_state)
    count = require_count(
        "n_components", mixture.n_clusters if n_components is None else n_components
    )
    size = count + mixture.n_components - mixture.n_clusters
    numbers, n_init = replicate_numbers(n_replicates), require_count("n_init", n_init)
    fits = fits_up_to(model, size + 1, seed)
    if size not in fits:
        raise FitError(f"No usable fit with {count} clusters was found to simulate from.")
    test = bootstrap_test(model, fits[size], fits.get(size + 1), numbers, n_init, seed)
    return replace(test, n_components=count)


def vuong_lo_mendell_rubin(smaller: FittedMixture, larger: FittedMixture, table: Table) -> float:
    """The p-value from Vuong's (1989) weighted sum of chi-squares; NaN for a very large model."""
    statistic, rows = _statistic(smaller, larger, table), table
    if table.survey.groups is None:
        rows = table.sample(_VUONG_ROWS, np.random.default_rng(0))
    if not affordable(larger, rows, _VUONG_SECONDS):
        return math.nan
    curvatures = [Curvature(mixture, rows) for mixture in (larger, smaller)]
    scores = [curvature.row_scores(rows) @ curvature.root for curvature in curvatures]
    signs = np.repeat([1.0, -1.0], [each.shape[1] for each in scores])
    values, vectors = np.linalg.eigh(Design.of(rows).covariance(np.hstack(scores)))
    root = vectors * np.sqrt(values.clip(0))
    return weighted_chi_squared_tail(statistic, np.linalg.eigvalsh(root.T * signs @ root))
