"""Does the model fit? Each check stays valid when values are missing at random."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from multimix.data.columns import Categorical, Column
from multimix.data.grid import Grid
from multimix.data.source import Source
from multimix.data.table import Table
from multimix.inference.models import Model, mixture_of, training_rows
from multimix.model.drawing import draw_into, simulated
from multimix.model.mixture import FittedMixture

_MARGIN_ROWS = 50_000
_TWINS = 100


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
    frames, twins = [], table
    if mixture.schema.adjusters is not None:  # the marginals are for the average adjusters alone
        rng = np.random.default_rng(0)
        twins = table.take(
            rng.choice(
                table.n_rows, _MARGIN_ROWS, p=table.weights[: table.n_rows] / table.total_weight
            )
        )
        draw_into(mixture, twins, rng)
    for column, marginal in mixture.marginals.items():
        seen, labels = ~table.missing(column), _bin_labels(column, edges[column])
        codes = edges[column].searchsorted(table[column][seen])
        fitted = mixture.weights @ marginal.bin_probabilities(edges[column])
        if twins is not table:
            fitted = (
                np.bincount(edges[column].searchsorted(twins[column]), None, len(labels))
                / twins.n_rows
            )
        counts = np.bincount(codes, table.weights[: table.n_rows][seen], len(labels))
        shares = {
            "observed": counts / max(counts.sum(), 1e-300),
            "completed": (counts + unseen[column]) / table.total_weight,
            "fitted": fitted,
        }
        frames.append(pd.DataFrame({"column": column.name, "bin": labels} | shares))
    return pd.concat(frames, ignore_index=True)


def _expected_likelihoods(
    mixture: FittedMixture, table: Table, rng: np.random.Generator
) -> np.ndarray:
    """Of simulated rows with each row's holes, taking each hole to add an amount of its own."""
    twins = simulated(mixture, table.take(rng.integers(table.n_rows, size=5_000)), rng)
    holes = np.array([twins.missing(column) for column in mixture.columns], dtype=float)
    likelihood, shares = mixture.row_log_likelihoods(twins), holes.mean(axis=1)
    holes -= shares[:, None]
    effects = np.linalg.solve(holes @ holes.T + np.eye(len(holes)), holes @ likelihood)
    added = (
        effect * table.missing(column)
        for effect, column in zip(effects, mixture.columns, strict=True)
    )
    return sum(added, likelihood.mean() - shares @ effects)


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
    shortfall = _expected_likelihoods(mixture, table, rng) - likelihood
    # The rows that fall farthest short are then ranked against simulated rows of their own.
    count = n_rows * int(np.clip(3000 // len(mixture.columns), 3, 30))
    suspects = np.argsort(-shortfall, kind="stable")[:count]
    alike = simulated(mixture, table.take(np.repeat(suspects, _TWINS)), rng)
    typical = mixture.row_log_likelihoods(alike).reshape(-1, _TWINS)
    surprise = (typical.mean(axis=1) - likelihood[suspects]) / np.maximum(typical.std(axis=1), 1e-6)
    order = np.argsort(-surprise, kind="stable")[:n_rows]
    suspects, surprise = suspects[order], surprise[order]
    chosen = table.take(suspects)
    density = likelihood[suspects] + chosen.row_log_jacobians()
    return pd.DataFrame({"row": chosen.rows, "log_density": density, "surprise": surprise})
