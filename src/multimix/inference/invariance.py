"""Likelihood-ratio tests that cohorts have the same profiles, and then the same shares."""

from dataclasses import replace

import numpy as np
import pandas as pd

from multimix.base.progress import spread_with_progress
from multimix.base.seeds import stream
from multimix.data.design import Design
from multimix.data.table import Table, aligned_zeros
from multimix.em import fitting
from multimix.em.fitting import Effort
from multimix.inference import extension
from multimix.inference.information import Curvature, affordable
from multimix.inference.models import one_row_each
from multimix.inference.significance import f_tail, simulated_tail
from multimix.model.drawing import simulated
from multimix.model.mixture import FittedMixture

_MOST_SIMULATED_ROWS = 20_000  # above it, chi-squared is close enough


def _without_covariates(mixture: FittedMixture, table: Table) -> tuple[FittedMixture, Table]:
    """The cohort takes their place in the membership model."""
    schema = replace(table.schema, covariates=None)
    values = aligned_zeros(schema.adjuster_rows.stop, len(table.weights))
    values[:] = table.values[[*range(len(schema.numeric)), *table.schema.adjuster_rows]]
    engine = mixture.spec.engine(schema)
    params = engine.pack([{"probability": mixture.component_weights}, *mixture.arrays[1:]])
    return replace(mixture, schema=schema, engine=engine, params=params), replace(
        table, schema=schema, values=values
    )


def _fits(mixture: FittedMixture, table: Table, effort: Effort) -> tuple[FittedMixture, np.ndarray]:
    """The model with equal profiles, and the two statistics. The cohort is the last column."""
    pooled, by_share = (extension.refitted(mixture, table, s, effort) for s in ("all", "none"))
    cohort, engine, apart = table.codes[-1, : table.n_rows], mixture.engine, 0.0
    start = engine.pack(by_share.smoothed.arrays[:-1])
    for number in np.unique(cohort):
        own = table.take(np.flatnonzero(cohort == number))
        apart += fitting.refit(engine, own, start, effort).log_likelihood
        apart += own.total_weight * np.log(own.total_weight / table.total_weight)
    one, two = (table.weighted_sum(fit.row_log_likelihoods(table)) for fit in (pooled, by_share))
    return by_share, 2 * np.array([apart - two, two - one]).clip(0)


def _clustering(mixture: FittedMixture, table: Table, cohort: np.ndarray) -> np.ndarray:
    """Rao and Scott's mean design effects, over the scores that each test compares."""
    design = Design.of(table)
    if design.groups is None:
        return np.ones(2)
    members = np.eye(cohort.max() + 1)[cohort]
    shares = mixture.responsibilities(table)[:, 1:]
    scores = (
        Curvature(mixture, table).row_scores(table) if affordable(mixture, table, 10.0) else shares
    )
    known = np.column_stack([np.ones(table.n_rows), shares])
    if scores is not shares:
        scores = scores - known @ np.linalg.lstsq(known, scores, rcond=None)[0]

    def effect(by_row: np.ndarray) -> float:
        centered = by_row - members @ (
            members.T * design.weights @ by_row / (design.weights @ members)[:, None]
        )
        contrasts = members - design.weights @ members / design.weights.sum()
        return float(np.mean([design.clustering(centered * c[:, None]) for c in contrasts.T]))

    return np.array([effect(scores), effect(shares)])


def invariance_tests(
    mixture: FittedMixture,
    table: Table,
    cohort: np.ndarray,
    effort: Effort,
    n_replicates: int,
    seed: int,
) -> pd.DataFrame:
    """Tables simulated with equal profiles give the first test's null mean and variance."""
    mixture, table = _without_covariates(mixture, table)
    clustering, design = _clustering(mixture, table, cohort), Design.of(table)
    table, effort = extension.with_columns(table, [cohort]), replace(effort, tol=1e-7)
    null, statistics = _fits(mixture, table, effort)
    n_shares, others = mixture.n_components - 1, int(cohort.max())
    df = others * np.array([sum(cell.n_parameters for cell in mixture.cells), n_shares])
    p_values = [
        f_tail(s / max(d, 1), d, design.df * max(d, 1))
        for s, d in zip(statistics / clustering / design.weighting, df, strict=True)
    ]
    if n_replicates and table.total_weight <= _MOST_SIMULATED_ROWS:
        rows, quick = one_row_each(table), replace(effort, tol=1e-6, threads=1)
        fitted = replace(mixture, params=mixture.engine.pack(null.arrays[:-1]))
        joint = null.arrays[-1]["probability"] * null.component_weights[:, None]

        def replicate(number: int) -> float:
            twin = simulated(
                fitted,
                rows,
                stream(seed, "cohorts", number),
                joint[:, rows.codes[-1, : rows.n_rows]],
            )
            return _fits(fitted, twin, quick)[1][0]

        draws = np.array(
            spread_with_progress(
                "testing equal profiles", replicate, range(n_replicates), effort.threads
            )
        )
        p_values[0] = simulated_tail(statistics[0] / clustering[0], draws, design.df)
    tests = ["equal profiles", "equal shares"]
    return pd.DataFrame({"test": tests, "statistic": statistics, "df": df, "p_value": p_values})
