"""The table of estimates, standard errors and intervals."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from multimix.base.errors import FitError
from multimix.cells.base import Parameter
from multimix.inference.quantities import Quantities
from multimix.inference.significance import critical_value
from multimix.model.mixture import FittedMixture


def _wald(rows: list[Parameter], estimate: np.ndarray, half_width: np.ndarray) -> np.ndarray:
    """Intervals (2, rows), on the logit scale for shares and the log scale for positive numbers."""
    reach = np.array([[-1], [1]]) * half_width
    bounds = estimate + reach
    known = ~np.isnan(half_width)
    share = known & np.array([row.constraint.is_share for row in rows])
    p = estimate[share]
    bounds[:, share] = expit(logit(p) + reach[:, share] / (p * (1 - p)))
    positive = known & ~share & np.array([row.constraint.is_positive for row in rows])
    bounds[:, positive] = estimate[positive] * np.exp(reach[:, positive] / estimate[positive])
    return bounds


def summarize(
    mixture: FittedMixture,
    standard_errors: tuple[np.ndarray, list[str]] | None,
    level: float = 0.95,
    draws: np.ndarray | None = None,
) -> pd.DataFrame:
    """With bootstrap `draws`, errors are their spread and intervals their percentiles."""
    critical = critical_value(level, mixture.survey.df)
    quantities = Quantities(mixture)
    rows, estimate = quantities.rows, quantities.values(mixture.params, None)
    errors, notes = standard_errors or (np.full(len(rows), np.nan), ["not computed"] * len(rows))
    if draws is None:
        bounds = _wald(rows, estimate, critical * errors)
    elif len(draws) < 2:
        raise FitError("Fewer than two bootstrap replicates gave a usable fit.")
    else:
        bounds = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
        bounds[:, np.isnan(errors)] = np.nan
        errors = np.where(np.isnan(errors), np.nan, draws.std(axis=0, ddof=1))
    components = pd.Series([row.component for row in rows], dtype="Int64")
    summary = pd.DataFrame(
        {
            "cluster": components.map(dict(enumerate(mixture.cluster_of))).astype("Int64"),
            "parameter": [row.name for row in rows],
            "column": [row.column for row in rows],
            "level": [row.level for row in rows],
            "estimate": estimate,
            "se": errors,
            "lower": bounds[0],
            "upper": bounds[1],
            "note": notes,
        }
    )
    if mixture.n_clusters < mixture.n_components:
        summary.insert(1, "component", components.mask(summary.parameter == "weight"))
    return summary if mixture.schema.covariates is None else _with_odds_ratios(summary)


def _with_odds_ratios(summary: pd.DataFrame) -> pd.DataFrame:
    odds = summary[(summary.parameter == "coefficient") & (summary.column != "intercept")].copy()
    bounded = ["estimate", "lower", "upper"]
    odds[bounded] = np.exp(odds[bounded].clip(upper=700))
    odds = odds.assign(parameter="odds ratio", se=odds.se * odds.estimate)
    return pd.concat([summary, odds], ignore_index=True)
