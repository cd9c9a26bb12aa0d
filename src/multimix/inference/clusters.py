"""Evidence on how many clusters there are, and how firm they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from multimix.base.arguments import replicate_numbers, require_count
from multimix.base.errors import DataError, FitError
from multimix.base.seeds import as_seed, stream
from multimix.base.threads import spread
from multimix.data.table import Table
from multimix.em import fitting, starts
from multimix.inference.bootstrap import over_resamples
from multimix.inference.models import Model, effort_of, mixture_of, training_rows
from multimix.model.drawing import simulated
from multimix.model.mixture import FittedMixture


@dataclass(frozen=True)
class LikelihoodRatioTest:
    n_components: int  # under the null; the alternative has one more
    statistic: float
    simulated: np.ndarray

    @property
    def p_value(self) -> float:
        return float((1 + np.sum(self.simulated >= self.statistic)) / (1 + len(self.simulated)))


def likelihood_ratio_test(
    model: Model,
    n_components: int | None = None,
    *,
    n_replicates: int | Sequence[int] = 199,
    n_init: int = 10,
    random_state: Any = None,
) -> LikelihoodRatioTest:
    """Test `n_components` (default: the model's own) against one more, with the model's cells.

    Tables are simulated from the null fit and given the data's own missing values and
    covariates. `n_replicates` may list replicate numbers, to share one test among processes.
    """
    rows, mixture = _one_row_each(model), mixture_of(model)
    count = require_count(
        "n_components", mixture.n_clusters if n_components is None else n_components
    )
    spec, schema = (
        mixture.spec.resized(count + mixture.n_components - mixture.n_clusters),
        mixture.schema,
    )
    smaller, larger = spec.engine(schema), spec.resized(spec.n_components + 1).engine(schema)
    seed, full = as_seed(random_state), effort_of(model)
    effort = replace(full, n_init=require_count("n_init", n_init), tol=1e-6, threads=1)

    def compare(table: Table, null: FittedMixture | None, seed: int) -> tuple[FittedMixture, float]:
        table = table.collapsed() if not schema.numeric else table
        if null is None:
            one = starts.fit_from_starts(smaller, table, seed, replace(full, threads=1))
        else:
            one = starts.refit_or_restart(smaller, table, null.params, seed, effort)
        two = starts.fit_from_starts(larger, table, seed, effort)
        if one.health > fitting.ON_FLOOR and null is None:
            raise FitError(f"No usable fit with {count} clusters was found to simulate from.")
        gain = two.log_likelihood - one.log_likelihood if two.health <= one.health else 0.0
        return FittedMixture.of(spec, smaller, table, one), max(2 * gain, 0.0)

    rows = larger.arranged(rows)
    null, statistic = compare(rows, mixture if count == mixture.n_clusters else None, seed)

    def replicate(number: int) -> float:
        rng = stream(seed, "null", number)
        return compare(simulated(null, rows, rng), null, int(rng.integers(2**31)))[1]

    statistics = spread(replicate, replicate_numbers(n_replicates), full.threads)
    return LikelihoodRatioTest(count, statistic, np.array(statistics))


def _one_row_each(model: Model) -> Table:
    table = training_rows(model)
    weights = table.weights[: table.n_rows]
    if (weights % 1).any():
        raise DataError(
            "The likelihood-ratio test needs unweighted rows or whole-number frequencies."
        )
    rows = table.take(np.repeat(np.arange(table.n_rows), weights.astype(int)))
    return rows.reweighted(np.ones(1))


def classification_table(model: Model) -> pd.DataFrame:
    """Mean cluster probabilities (columns) of the training rows assigned to each cluster (rows)."""
    table, n_clusters = training_rows(model), mixture_of(model).n_clusters
    weighted = mixture_of(model).probabilities(table) * table.weights[: table.n_rows, None]
    assigned = weighted.argmax(axis=1)
    sums = pd.DataFrame([np.bincount(assigned, share, n_clusters) for share in weighted.T]).T
    return sums.div(sums.sum(axis=1), axis=0).rename_axis(index="assigned", columns="cluster")


def stability(
    model: Model,
    *,
    n_replicates: int | Sequence[int] = 100,
    n_init: int = 4,
    random_state: Any = None,
) -> pd.DataFrame:
    """A row per resample: each cluster's Jaccard similarity with its match in the refit."""
    table = training_rows(model).sample(20_000, np.random.default_rng(0))
    weights, clusters = (
        table.weights[: table.n_rows],
        np.arange(mixture_of(model).n_clusters)[:, None],
    )
    before = mixture_of(model).probabilities(table).argmax(axis=1) == clusters

    def jaccard(mixture: FittedMixture, *_: Any) -> np.ndarray:
        after = mixture.probabilities(table).argmax(axis=1) == clusters
        return (before & after) @ weights / np.maximum((before | after) @ weights, 1e-300)

    numbers, seed = replicate_numbers(n_replicates), as_seed(random_state)
    return pd.DataFrame(over_resamples(model, jaccard, numbers, seed, n_init)).rename_axis(
        columns="cluster"
    )
