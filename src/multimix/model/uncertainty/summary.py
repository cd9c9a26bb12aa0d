"""The table of estimates, standard errors and intervals."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from multimix.base import limits
from multimix.base.errors import DataError, FitError
from multimix.model.uncertainty import information
from multimix.model.uncertainty.quantities import Quantities

if TYPE_CHECKING:
    from multimix.model.estimator import Multimix


def standard_errors(model: "Multimix") -> tuple[np.ndarray, list[str]]:
    """From the information matrix, computed once."""
    if model.errors_ is None:
        limits.within(
            information.MOST_PARAMETERS, model.n_parameters_, "parameters for standard errors"
        )
        quantities = Quantities(model.mixture_, model.design_, model.row_weight_)
        sandwich, threads = model.weight_kind == "sampling", model.effort().threads
        model.errors_ = information.standard_errors(
            quantities, model.training_table(), sandwich, threads
        )
    return model.errors_


def errors_within(model: "Multimix", seconds: float) -> bool:
    """Whether standard errors are known, or should take less than this long."""
    if model.errors_ is not None or model.training_ is None:
        return model.errors_ is not None
    return information.estimated_seconds(model.mixture_, model.training_) < seconds


def _wald(names: np.ndarray, estimate: np.ndarray, half_width: np.ndarray) -> np.ndarray:
    """Intervals (2, rows), on the logit scale for shares and the log scale for positive numbers."""
    reach = np.array([[-1], [1]]) * half_width
    bounds = estimate + reach
    known = ~np.isnan(half_width)
    share = known & np.isin(names, ["probability", "weight"])
    p = estimate[share]
    bounds[:, share] = expit(logit(p) + reach[:, share] / (p * (1 - p)))
    positive = known & np.isin(names, ["variance", "rate"])
    bounds[:, positive] = estimate[positive] * np.exp(reach[:, positive] / estimate[positive])
    return bounds


def summarize(
    model: "Multimix",
    level: float = 0.95,
    draws: np.ndarray | None = None,
    with_errors: bool = True,
) -> pd.DataFrame:
    """With bootstrap `draws`, errors are their spread and intervals their percentiles."""
    if not 0 < level < 1:
        raise DataError(f"level must lie between 0 and 1, not {level!r}.")
    quantities = Quantities(model.mixture_, model.design_, model.row_weight_)
    rows, estimate = quantities.rows, quantities.values(model.mixture_.params, None)
    names = np.array([row.name for row in rows])
    errors, notes = np.full(len(rows), np.nan), ["not computed"] * len(rows)
    if with_errors:
        errors, notes = standard_errors(model)
    if draws is None:
        bounds = _wald(names, estimate, ndtri((1 + level) / 2) * errors)
    elif len(draws) < 2:
        raise FitError("Fewer than two bootstrap replicates gave a usable fit.")
    else:
        bounds = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
        bounds[:, np.isnan(errors)] = np.nan
        errors = np.where(np.isnan(errors), np.nan, draws.std(axis=0, ddof=1))
    summary = pd.DataFrame(
        {
            "cluster": pd.array([row.cluster for row in rows], dtype="Int64"),
            "parameter": names,
            "column": [row.column for row in rows],
            "level": [row.level for row in rows],
            "estimate": estimate,
            "se": errors,
            "lower": bounds[0],
            "upper": bounds[1],
            "note": notes,
        }
    )
    return summary if model.design_ is None else _with_odds_ratios(summary)


def _with_odds_ratios(summary: pd.DataFrame) -> pd.DataFrame:
    odds = summary[(summary.parameter == "coefficient") & (summary.column != "intercept")].copy()
    bounded = ["estimate", "lower", "upper"]
    odds[bounded] = np.exp(odds[bounded].clip(upper=700))
    odds = odds.assign(parameter="odds ratio", se=odds.se * odds.estimate)
    return pd.concat([summary, odds], ignore_index=True)
