"""Does the model hold in another cohort, or in each group of its own rows?"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from multimix.base import limits
from multimix.base.errors import DataError
from multimix.base.seeds import as_seed, stream
from multimix.data.columns import Categorical
from multimix.data.outcomes import coded, column_of
from multimix.data.source import Source
from multimix.data.table import Table
from multimix.em import fitting, starts
from multimix.inference.bootstrap import matched
from multimix.inference.invariance import invariance_tests
from multimix.inference.models import Model, effort_of, every_row, mixture_of
from multimix.model import criteria
from multimix.model.drawing import simulated
from multimix.model.matching import adjusted_rand
from multimix.model.mixture import FittedMixture

_MOST_COHORTS = 50
_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Replication:
    cohorts: pd.DataFrame  # the model's fit in each, and its agreement with a refit there
    clusters: (
        pd.DataFrame
    )  # each cluster's share in each, and its Jaccard similarity with the refit's
    drift: pd.DataFrame  # how each column differs in each refit
    tests: pd.DataFrame  # of equal profiles and equal shares; empty for a model without its rows


def _drift(mixture: FittedMixture, refit: FittedMixture, table: Table) -> pd.DataFrame:
    rows = []
    for column, before in mixture.marginals.items():
        after, edges = refit.marginals[column], before.grid()
        means = mixture.weights @ before.mean()[:, 0], refit.weights @ after.mean()[:, 0]
        variance = mixture.weights @ (before.variance() + before.mean() ** 2)[:, 0] - means[0] ** 2
        has_order = (
            not isinstance(column, Categorical)
            or column.ordered is not False
            or len(column.levels) == 2
        )
        moved = (
            np.abs(after.bin_probabilities(edges) - before.bin_probabilities(edges)).sum(axis=1) / 2
        )
        rows.append(
            {
                "column": column.name,
                "missing": table.weighted_sum(table.missing(column)) / table.total_weight,
                "mean_shift": (means[1] - means[0]) / np.sqrt(max(variance, 1e-12))
                if has_order
                else np.nan,
                "profile_drift": refit.weights @ moved,
            }
        )
    return pd.DataFrame(rows).sort_values("profile_drift", ascending=False, kind="stable")


def _in_cohort(model: Model, table: Table, seed: int) -> tuple[pd.DataFrame, ...]:
    mixture, rng, weights = mixture_of(model), stream(seed, "twins"), table.weights[: table.n_rows]
    twins = simulated(
        mixture, table.take(rng.choice(table.n_rows, _SAMPLE_ROWS, p=weights / weights.sum())), rng
    )
    entropy = criteria.entropy(mixture, table)
    fit = {
        "rows": table.total_weight if table.survey.weight_kind == "frequency" else table.n_rows,
        "log_likelihood": table.weighted_sum(
            mixture.row_log_likelihoods(table) + table.row_log_jacobians()
        )
        / table.total_weight,
        "expected_log_likelihood": np.mean(
            mixture.row_log_likelihoods(twins) + twins.row_log_jacobians()
        ),
        "relative_entropy": criteria.relative_entropy(
            entropy, table.total_weight, mixture.n_clusters
        ),
    }
    probabilities = mixture.probabilities(table)
    clusters = pd.DataFrame(
        {"cluster": range(mixture.n_clusters), "share": weights @ probabilities / weights.sum()}
    )
    effort, rows = effort_of(model), mixture.engine.arranged(table.compact())
    effort = replace(
        effort,
        n_init=effort.n_init * (rows.n_rows > mixture.n_components),
        tol=max(effort.tol, 1e-7),
    )
    run = starts.refit_or_restart(mixture.engine, rows, mixture.smoothed.params, seed, effort)
    if run.health > fitting.ON_FLOOR:  # too few rows for this model
        return pd.DataFrame([fit]), clusters, pd.DataFrame()
    refit = matched(mixture, rows, run, table.sample(_SAMPLE_ROWS, rng))
    before, after = probabilities.argmax(axis=1), refit.probabilities(table).argmax(axis=1)
    fit |= {
        "agreement": weights @ (before == after) / weights.sum(),
        "adjusted_rand": adjusted_rand(before, after, weights / table.row_weight),
    }
    one, two = (labels == np.arange(mixture.n_clusters)[:, None] for labels in (before, after))
    jaccard = (one & two) @ weights / np.maximum((one | two) @ weights, 1e-300)
    return (
        pd.DataFrame([fit]),
        clusters.assign(refitted_share=refit.weights, jaccard=jaccard),
        _drift(mixture, refit, table),
    )


def _stacked(first: Table, second: Table) -> Table:
    """Two independent samples as one, with strata and units of their own."""
    both, groups, offset = Table.blank(first.schema, first.n_rows + second.n_rows), [], 0
    for table, rows in ((first, slice(first.n_rows)), (second, slice(first.n_rows, both.n_rows))):
        both.values[:, rows], both.codes[:, rows] = (
            a[:, : table.n_rows] for a in (table.values, table.codes)
        )
        both.weights[rows] = table.weights[: table.n_rows]
        own = table.sampling_groups
        groups.append(offset + (np.outer([0, 1], np.arange(table.n_rows)) if own is None else own))
        offset = groups[-1].max() + 1
    has_groups = first.survey.groups is not None or second.survey.groups is not None
    return replace(
        both, survey=first.survey._replace(groups=np.hstack(groups) if has_groups else None)
    )


def replication(
    model: Model,
    X: Any,
    *,
    by: Any = None,
    n_replicates: int = 100,
    random_state: Any = None,
    **rows: Any,
) -> Replication:
    """Set `X`, a second cohort, beside the training rows; or compare the groups of `by` in `X`.

    `rows` are its `sample_weight`, `covariates`, `strata` and `psu`. `n_replicates` simulated
    tables calibrate the test of equal profiles.
    """
    source, mixture, seed = Source(X), mixture_of(model), as_seed(random_state)
    table = every_row(model, source, **rows)
    cohort, names = (
        (np.zeros(table.n_rows, int), ["new"]) if by is None else coded(column_of(by, source, "by"))
    )
    limits.within(_MOST_COHORTS, len(names), "groups to replicate in")
    observed = ~np.all([table.missing(column) for column in mixture.columns], axis=0)
    kept = np.flatnonzero((cohort >= 0) & observed & (table.weights[: table.n_rows] > 0))
    used, cohort = np.unique(cohort[kept], return_inverse=True)
    if len(used) < (1 if by is None else 2):
        raise DataError("Replication needs a cohort with observed values, or two groups at least.")
    table, names = table.take(kept), [names[at] for at in used]
    if by is None and (training := vars(model)["training_"]) is not None:
        table, names = _stacked(training, table), ["training", "new"]
        cohort = np.repeat([0, 1], [training.n_rows, len(kept)])
    found = [
        _in_cohort(model, table.take(np.flatnonzero(cohort == at)), seed)
        for at in range(len(names))
    ]
    frames = [
        pd.concat(parts, keys=names, names=["cohort"]).reset_index(0).reset_index(drop=True)
        for parts in zip(*found, strict=True)
    ]
    tests = pd.DataFrame(columns=["test", "statistic", "df", "p_value"])
    if len(names) > 1:
        tests = invariance_tests(mixture, table, cohort, effort_of(model), n_replicates, seed)
    return Replication(frames[0], frames[1], frames[2], tests)
