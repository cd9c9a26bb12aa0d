"""Outcomes by cluster, corrected for classification error: the three-step BCH method."""

from collections.abc import Collection, Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from multimix.base.errors import DataError, FitError
from multimix.base.levels import level_text
from multimix.data.schema import require_columns
from multimix.data.source import RawColumn, Source
from multimix.inference.models import Model, mixture_of


def _by_level(raw: RawColumn) -> Iterator[tuple[str, np.ndarray]]:
    """An indicator of each level, NaN where the value is missing."""
    codes, values = raw.factors
    texts = [level_text(value) for value in values]
    for text in map(level_text, raw.levels()):
        yield text, np.where(codes < 0, np.nan, codes == texts.index(text))


def _columns(data: Any, rows: Source, name: str) -> list[RawColumn]:
    data, n_rows = rows.aligned(data, name), rows.n_rows
    source = Source(
        pd.DataFrame(data if np.ndim(data) == 2 or getattr(data, "name", None) else {name: data})
    )
    if source.n_rows != n_rows:
        raise DataError(f"{name} has {source.n_rows} rows, but X has {n_rows}.")
    return [source.column(at) for at in range(len(source.names))]


def cluster_outcomes(
    model: Model,
    X: Any,
    outcomes: Any,
    *,
    by: Any = None,
    sample_weight: Any = None,
    covariates: Any = None,
    continuous: Collection[Hashable] = (),
    level: float = 0.95,
) -> pd.DataFrame:
    """Each outcome's mean, or each level's share, in each cluster and each group of `by`.

    `naive` is the same among the rows assigned to the cluster, which blurs the clusters
    together. `p_value` is a Wald test that all clusters have the same value. A row whose
    outcome is missing is left out for that outcome, and `n` counts the rest. Outcomes in
    `continuous` get a mean however few values they have, and a category column gets shares.
    """
    source = Source(X)
    table = mixture_of(model).encode(source, sample_weight, covariates)
    weights, posterior = table.weights[: table.n_rows], mixture_of(model).probabilities(table)
    assigned = np.eye(posterior.shape[1])[posterior.argmax(axis=1)]
    joint = (posterior * weights[:, None]).T @ assigned
    if np.linalg.matrix_rank(joint) < len(joint):
        raise FitError("A cluster has no row assigned to it, so its outcomes cannot be estimated.")
    corrected = assigned @ np.linalg.inv(joint / joint.sum(axis=1, keepdims=True))
    groups = (
        [("", np.ones(table.n_rows))]
        if by is None
        else list(_by_level(_columns(by, source, "by")[0]))
    )
    frames = []
    raws = _columns(outcomes, source, "outcome")
    require_columns(continuous, [raw.name for raw in raws])
    for raw in raws:
        shares = raw.name not in continuous and raw.looks_categorical()
        if shares:
            raw.refuse_numbers_as_text()
        for value, y in _by_level(raw) if shares else [("", raw.numbers.astype(float))]:
            for group, inside in groups:
                rows = (inside == 1) & ~np.isnan(y)
                means = _means(
                    y[rows],
                    weights[rows],
                    corrected[rows],
                    assigned[rows],
                    table.survey.weight_kind,
                )
                reach = ndtri((1 + level) / 2) * means.se
                means.insert(3, "lower", means.estimate - reach)
                means.insert(4, "upper", means.estimate + reach)
                if shares:  # BCH weights can be negative
                    means[["estimate", "lower", "upper"]] = means[
                        ["estimate", "lower", "upper"]
                    ].clip(0, 1)
                frames.append(
                    pd.DataFrame({"outcome": raw.name, "level": value, "group": group, **means})
                )
    return pd.concat(frames, ignore_index=True)


def _means(
    y: np.ndarray, weights: np.ndarray, corrected: np.ndarray, assigned: np.ndarray, kind: str
) -> pd.DataFrame:
    sizes, counts = weights @ corrected, weights @ assigned
    sizes, counts = (
        np.where((sizes > 0) & (counts > 0), total, np.nan) for total in (sizes, counts)
    )
    means = (weights * y) @ corrected / sizes
    influence = corrected * (y[:, None] - means) / sizes
    covariance = influence.T @ (
        influence * (weights**2 if kind == "sampling" else weights)[:, None]
    )
    p_value = np.nan
    if len(means) > 1 and not np.isnan(means).any():
        contrast = np.diff(np.eye(len(means)), axis=0)
        statistic = (
            contrast @ means @ np.linalg.pinv(contrast @ covariance @ contrast.T) @ contrast @ means
        )
        p_value = chdtrc(len(contrast), statistic)
    estimates = {
        "cluster": range(len(means)),
        "estimate": means,
        "se": np.sqrt(np.diag(covariance)),
    }
    naive = (weights * y) @ assigned / counts
    return pd.DataFrame(
        estimates | {"naive": naive, "n": np.nan_to_num(counts), "p_value": p_value}
    )
