"""Does the model fit? Each check stays valid when values are missing at random."""

import math
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from multimix.base.errors import DataError
from multimix.data.columns import Categorical, Column
from multimix.data.grid import Grid
from multimix.data.source import Source
from multimix.em import fitting
from multimix.inference.models import Model, mixture_of, training_rows
from multimix.model.association import Residuals
from multimix.model.drawing import simulated
from multimix.model.spec import CellSpec, ModelSpec

_MARGIN_ROWS = 50_000
_RESIDUAL_ROWS = 10_000  # for a model with traits
_TWINS = 5  # simulated rows for each real one


def bivariate_residuals(model: Model) -> pd.DataFrame:
    """A row per pair of columns, worst first. `residual` is a score statistic over its `df`.

    Near 1 or below, the model accounts for the pair; well above 4, their cells should merge.
    A pair within a classic cell is fitted exactly, and has 0. One within a latent cell is compared
    with rows simulated from the model.
    """
    mixture = mixture_of(model)
    columns = mixture.columns
    table, groups = training_rows(model), [[column] for column in columns]
    home = {column: cell for cell in mixture.cells for column in cell.columns}
    by_traits = any(len(cell.columns) > 1 and not cell.saturated for cell in mixture.cells)
    rng = np.random.default_rng(0)
    table = table.sample(_RESIDUAL_ROWS, rng) if by_traits else table
    observed = Residuals(mixture, table)
    scores, beyond_traits = observed.scores(groups), np.zeros((len(columns), len(columns)))
    if by_traits:
        weights = table.weights[: table.n_rows] / table.total_weight
        size = min(_TWINS * round(table.total_weight / table.row_weight), _TWINS * _RESIDUAL_ROWS)
        twins = simulated(
            mixture, table.take(rng.choice(table.n_rows, size, p=weights)).unweighted(), rng
        )
        beyond_traits = observed.scores(groups, Residuals(mixture, twins)).separate / (
            1 + 1 / _TWINS
        )
    rows = []
    for (a, one), (b, two) in combinations(enumerate(columns), 2):
        together = home[one] is home[two]
        within = 0.0 if home[one].saturated else beyond_traits[a, b]
        statistic = within if together else scores.separate[a, b]
        rows.append((one.name, two.name, together, statistic, scores.separate_df[a, b]))
    pairs = pd.DataFrame(rows, columns=["column_1", "column_2", "same_cell", "statistic", "df"])
    df = np.maximum(pairs.df.to_numpy(float), 1)
    pairs = pairs.assign(
        residual=pairs.statistic / df, p_value=chdtrc(df, pairs.statistic.to_numpy(float))
    )
    return pairs.sort_values("residual", ascending=False, kind="stable", ignore_index=True)


def _edges(observed: np.ndarray, n_bins: int, on_grid: bool) -> np.ndarray:
    """About equal bins, with edges midway between observed values so that ties fall inside."""
    observed = np.floor(observed.clip(0)) + 0.5 if on_grid else observed  # whole segments
    distinct = np.unique(observed)
    at = np.unique(distinct.searchsorted(np.quantile(observed, np.arange(1, n_bins) / n_bins)))
    at = np.unique(at.clip(1, len(distinct) - 1)) if len(distinct) > 1 else at[:0]
    return (distinct[at - 1] + distinct[at]) / 2


def _digits(edges: np.ndarray) -> int:
    """Enough to tell the edges apart."""
    return next(
        n for n in range(4, 18) if len({f"{edge:.{n}g}" for edge in edges}) == len(set(edges))
    )


def _bin_labels(column: Column, edges: np.ndarray) -> list[str]:
    if isinstance(column, Categorical):
        return list(map(str, column.levels))
    if not len(edges):
        return ["all"]
    values = column.decode(edges)
    if isinstance(column.transform, Grid):
        values = np.interp(
            edges, np.arange(len(column.transform.edges)) + 1, column.transform.edges
        )
    ends = [f"{value:.{_digits(values)}g}" for value in values]
    return [f"below {ends[0]}", *map(" to ".join, pairwise(ends)), f"above {ends[-1]}"]


def margins(model: Model, n_bins: int = 8) -> pd.DataFrame:
    """Each column's shares by level or bin: `observed`, `completed` and `fitted`.

    `completed` adds the missing values' conditional probabilities. It is the one to compare
    with `fitted`, since under missing at random the observed margin is biased.
    """
    mixture = mixture_of(model)
    table = training_rows(model).sample(_MARGIN_ROWS, np.random.default_rng(0))
    edges = {
        column: marginal.grid()
        if column.has_levels
        else _edges(table[column][~table.missing(column)], n_bins, column.kind == "ordered")
        for column, marginal in mixture.marginals.items()
    }
    unseen: dict[Column, Any] = dict.fromkeys(mixture.columns, 0.0)
    for _, slab in mixture.slabs(table):
        weighted = mixture.engine.weighted_posterior(slab, mixture.params).T
        for column, given in mixture.conditionals(slab).items():
            rows = np.flatnonzero(slab.missing(column))
            chances, given = weighted[:, rows], given.at(rows)
            below = [(chances * given.cdf(np.array([edge]))).sum() for edge in edges[column]]
            unseen[column] += np.diff([0, *below, chances.sum()])
    frames = []
    for column, marginal in mixture.marginals.items():
        seen, labels = ~table.missing(column), _bin_labels(column, edges[column])
        codes = edges[column].searchsorted(table[column][seen])
        fitted = marginal.bin_probabilities(edges[column])
        counts = np.bincount(codes, table.weights[: table.n_rows][seen], len(labels))
        shares = {
            "observed": counts / max(counts.sum(), 1e-300),
            "completed": (counts + unseen[column]) / table.total_weight,
            "fitted": mixture.weights @ fitted,
        }
        frames.append(pd.DataFrame({"column": column.name, "bin": labels} | shares))
    return pd.concat(frames, ignore_index=True)


class GSquared(NamedTuple):
    statistic: float
    df: int
    p_value: float  # rough where most combinations of levels are rare


def g_squared(model: Model) -> GSquared:
    """The deviance from the saturated model fitted to the same incomplete table."""
    schema = mixture_of(model).schema
    if schema.numeric or schema.covariates is not None:
        raise DataError("G² is for models with categorical columns only, and no covariates.")
    table = training_rows(model).collapsed()
    if (table.codes >= 0).all():
        saturated = table.weighted_sum(np.log(table.weights[: table.n_rows] / table.total_weight))
    else:
        engine = ModelSpec((CellSpec.of(schema.columns),), 1).engine(schema)
        effort = fitting.Effort(max_iter=10_000, tol=1e-11)
        saturated = fitting.refit(engine, table, engine.start, effort).log_likelihood
    statistic = max(
        0.0, 2 * (saturated - table.weighted_sum(mixture_of(model).row_log_likelihoods(table)))
    )
    df = (
        math.prod(len(column.levels) for column in schema.categorical)
        - 1
        - mixture_of(model).n_parameters
    )
    return GSquared(statistic, df, float(chdtrc(float(df), statistic)) if df > 0 else math.nan)


def unusual_rows(model: Model, X: Any, n_rows: int = 10, *, covariates: Any = None) -> pd.DataFrame:
    """The least likely rows. `surprise` compares a row with rows simulated with its own holes.

    It is in standard deviations of their log-density, so that a row is not flagged merely
    for having more observed values. `row` counts from 0.
    """
    mixture, table, rng = (
        mixture_of(model),
        mixture_of(model).encode(Source(X), None, covariates),
        np.random.default_rng(0),
    )
    likelihood = mixture.row_log_likelihoods(table)
    # One simulated row each picks the candidates, and 100 each then rank them.
    suspects = np.arange(table.n_rows)
    for twins, keep in ((1, 200 * n_rows), (100, n_rows)):
        if len(suspects) > keep or twins > 1:
            alike = simulated(mixture, table.take(np.repeat(suspects, twins)), rng)
            typical = mixture.row_log_likelihoods(alike).reshape(-1, twins)
            spread = np.maximum(typical.std(axis=1), 1e-6) if twins > 1 else 1.0
            surprise = (typical.mean(axis=1) - likelihood[suspects]) / spread
            order = np.argsort(-surprise, kind="stable")[:keep]
            suspects, surprise = suspects[order], surprise[order]
    chosen = table.take(suspects)
    density = likelihood[suspects] + chosen.row_log_jacobians()
    return pd.DataFrame({"row": chosen.rows, "log_density": density, "surprise": surprise})
