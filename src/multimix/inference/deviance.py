"""G²: a model of categories against the saturated one."""

import math
from typing import NamedTuple

import numpy as np

from multimix.base.errors import DataError
from multimix.base.seeds import stream
from multimix.data.design import Design
from multimix.data.table import Table
from multimix.em import fitting
from multimix.inference.information import Curvature, affordable
from multimix.inference.models import Model, mixture_of, one_row_each, training_rows
from multimix.inference.significance import f_tail, simulated_tail
from multimix.model.drawing import simulated
from multimix.model.mixture import FittedMixture
from multimix.model.spec import CellSpec, ModelSpec

_REPLICATES = 100
_SECONDS = 0.002  # for a pass, up to which the null distribution is simulated
_MOST_SIMULATED_ROWS = 50_000
_DIRECTIONS = 60


class GSquared(NamedTuple):
    statistic: float
    df: int
    p_value: float  # NaN where the table is sparse, and too large to simulate


def _saturated(table: Table, tol: float) -> float:
    if (table.codes >= 0).all():
        return table.weighted_sum(np.log(table.weights[: table.n_rows] / table.total_weight))
    engine = ModelSpec((CellSpec.of(table.schema.columns),), 1).engine(table.schema)
    return fitting.refit(engine, table, engine.start, fitting.Effort(1, 10_000, tol)).log_likelihood


def _clustering(mixture: FittedMixture, table: Table) -> float:
    """Rao and Scott's mean design effect, over random contrasts that the model does not fit."""
    design = Design.of(table)
    if design.groups is None:
        return 1.0
    turns = np.random.default_rng(0).uniform(0, 2 * np.pi, (len(table.codes), _DIRECTIONS))
    contrasts = np.sin(table.codes[:, : table.n_rows].T @ turns)
    if affordable(mixture, table, 3.0):
        scores = np.column_stack(
            [np.ones(table.n_rows), Curvature(mixture, table).row_scores(table)]
        )
        contrasts -= scores @ np.linalg.lstsq(scores, contrasts, rcond=1e-6)[0]
    return design.clustering(contrasts)


def g_squared(model: Model) -> GSquared:
    """The deviance from the saturated model fitted to the same incomplete table.

    With a survey design, or where many combinations are rare, p comes from simulated tables.
    """
    mixture, rows = mixture_of(model), training_rows(model)
    schema, engine, table = mixture.schema, mixture.engine, rows.collapsed()
    if schema.numeric or schema.covariates is not None or schema.adjusters is not None:
        raise DataError("G² is for models with categorical columns only, and no covariates.")
    likelihoods = mixture.row_log_likelihoods(table)
    statistic = max(0.0, 2 * (_saturated(table, 1e-11) - table.weighted_sum(likelihoods)))
    n_entries = math.prod(len(column.levels) for column in schema.categorical)
    if (df := n_entries - 1 - mixture.n_parameters) <= 0:
        return GSquared(statistic, df, math.nan)
    design, corrected = Design.of(rows), statistic / _clustering(mixture, rows)
    complete = (table.codes[:, : table.n_rows] >= 0).all(axis=0)
    expected = np.exp(likelihoods[complete]) * table.weights[: table.n_rows][complete].sum()
    is_dense = np.count_nonzero(expected >= 10 * design.weighting) >= 0.8 * n_entries
    small = engine.pass_seconds(table) <= _SECONDS and table.total_weight <= _MOST_SIMULATED_ROWS
    if not small or (is_dense and rows.survey.allows_merging):
        p_value = (
            f_tail(corrected / design.weighting / df, df, design.df * df) if is_dense else math.nan
        )
        return GSquared(statistic, df, p_value)
    rows, effort, statistics = one_row_each(rows), fitting.Effort(tol=1e-6), []
    for number in range(_REPLICATES):
        twin = simulated(mixture, rows, stream(0, "deviance", number)).collapsed()
        refit = fitting.refit(engine, twin, mixture.smoothed.params, effort)
        statistics.append(2 * (_saturated(twin, 1e-6) - refit.log_likelihood))
    return GSquared(statistic, df, simulated_tail(corrected, np.array(statistics), design.df))
