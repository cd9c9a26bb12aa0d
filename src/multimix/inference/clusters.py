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
from multimix.model.estimator import Multimix
from multimix.model.mixture import Mixture
from multimix.model.structure import build_engine
from multimix.model.uncertainty.bootstrap import over_resamples


@dataclass(frozen=True)
class LikelihoodRatioTest:
    n_components: int  # under the null; the alternative has one more
    statistic: float
    simulated: np.ndarray

    @property
    def p_value(self) -> float:
        return float((1 + np.sum(self.simulated >= self.statistic)) / (1 + len(self.simulated)))


def likelihood_ratio_test(
    model: Multimix,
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
    rows, schema = _one_row_each(model), model.schema_
    count = require_count(
        "n_components", model.mixture_.n_clusters if n_components is None else n_components
    )
    smaller, larger = (
        build_engine(
            [type(c)(c.columns, k, c.sharing) for c in model.mixture_.cells], schema, model.design_
        )
        for k in (count, count + 1)
    )
    seed, full = as_seed(random_state), model.effort()
    effort = replace(full, n_init=require_count("n_init", n_init), tol=1e-6, threads=1)

    def compare(table: Table, null: Mixture | None, seed: int) -> tuple[Mixture, float]:
        table = table.collapsed() if not schema.numeric else table
        if null is None:
            one = starts.fit_from_starts(smaller, table, seed, replace(full, threads=1))
        else:
            one = starts.best_of(smaller, table, null.params, seed, effort)
        two = starts.fit_from_starts(larger, table, seed, effort)
        if one.health > fitting.ON_FLOOR and null is None:
            raise FitError(f"No usable fit with {count} clusters was found to simulate from.")
        gain = two.log_likelihood - one.log_likelihood if two.health <= one.health else 0.0
        return one.mixture, max(2 * gain, 0.0)

    fitting.group_patterns(larger, rows)
    null, statistic = compare(
        rows, model.mixture_ if count == model.mixture_.n_clusters else None, seed
    )

    def replicate(number: int) -> float:
        rng = stream(seed, "null", number)
        return compare(null.simulated(rows, rng), null, int(rng.integers(2**31)))[1]

    simulated = spread(replicate, replicate_numbers(n_replicates), full.threads)
    return LikelihoodRatioTest(count, statistic, np.array(simulated))


def _one_row_each(model: Multimix) -> Table:
    table = model.training_table()
    weights = table.weights[: table.n_rows]
    if (weights % 1).any():
        raise DataError(
            "The likelihood-ratio test needs unweighted rows or whole-number frequencies."
        )
    rows = table.take(np.repeat(np.arange(table.n_rows), weights.astype(int)))
    return rows.reweighted(np.ones(1))


def classification_table(model: Multimix) -> pd.DataFrame:
    """Mean cluster probabilities (columns) of the training rows assigned to each cluster (rows)."""
    table, n_clusters = model.training_table(), model.mixture_.n_clusters
    weighted = model.assigner_.engine.weighted_posterior(table, model.assigner_.params)
    assigned = weighted.argmax(axis=1)
    sums = pd.DataFrame([np.bincount(assigned, own, n_clusters) for own in weighted.T]).T
    return sums.div(sums.sum(axis=1), axis=0).rename_axis(index="assigned", columns="cluster")


def stability(
    model: Multimix,
    *,
    n_replicates: int | Sequence[int] = 100,
    n_init: int = 4,
    random_state: Any = None,
) -> pd.DataFrame:
    """A row per resample: each cluster's Jaccard similarity with its match in the refit."""
    table = model.training_table().sample(20_000, np.random.default_rng(0))
    weights, clusters = table.weights[: table.n_rows], np.arange(model.mixture_.n_clusters)[:, None]
    before = model.assigner_.posterior(table).argmax(axis=1) == clusters

    def jaccard(mixture: Mixture, *_: Any) -> np.ndarray:
        after = mixture.smoothed(model.row_weight_).posterior(table).argmax(axis=1) == clusters
        return (before & after) @ weights / np.maximum((before | after) @ weights, 1e-300)

    numbers, seed = replicate_numbers(n_replicates), as_seed(random_state)
    return pd.DataFrame(over_resamples(model, jaccard, numbers, seed, n_init)).rename_axis(
        columns="cluster"
    )
