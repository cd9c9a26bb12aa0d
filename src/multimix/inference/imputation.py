"""Multiple imputation, and Rubin's rules."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from multimix.base.arguments import require_count
from multimix.base.errors import DataError, FitError
from multimix.base.seeds import as_seed
from multimix.data.filling import filled
from multimix.data.source import Source
from multimix.data.table import Table
from multimix.inference.bootstrap import over_resamples
from multimix.inference.models import Model, mixture_of
from multimix.model.drawing import completed
from multimix.model.mixture import FittedMixture


def multiple_imputation(
    model: Model,
    X: Any,
    n_imputations: int = 20,
    *,
    covariates: Any = None,
    random_state: Any = None,
) -> list[Any]:
    """Completed copies of `X`. Each is drawn from a refit to a resample of the training rows,
    so that their spread carries the parameters' uncertainty too.
    """
    source, seed = Source(X), as_seed(random_state)
    table, wanted = (
        mixture_of(model).encode(source, None, covariates),
        require_count("n_imputations", n_imputations),
    )

    def complete(mixture: FittedMixture, _: Table, rng: np.random.Generator) -> Any:
        whole = completed(mixture, table, rng)
        drawn = {c: c.decode(whole[c][table.missing(c)]) for c in mixture.columns}
        return filled(source, table, drawn)

    copies: list[Any] = []
    for attempt in range(5):  # a resample can leave a cluster too small
        first = attempt * wanted
        copies += over_resamples(model, complete, range(first, first + wanted - len(copies)), seed)
    if len(copies) < wanted:
        raise FitError("Most resamples leave a cluster with too few rows. Use fewer clusters.")
    return copies


def pool(
    estimates: Any, variances: Any, *, df_complete: float = np.inf, level: float = 0.95
) -> pd.DataFrame:
    """Rubin's rules over the first axis, with Barnard and Rubin's degrees of freedom.

    `variances` are squared standard errors, and `df_complete` is what the analysis would have
    had on a complete table.
    """
    each = pd.DataFrame(estimates)
    if len(each) < 2 or pd.DataFrame(variances).shape != each.shape:
        raise DataError(
            "pool needs estimates and variances of one shape, from two imputations or more."
        )
    m, estimate = len(each), each.to_numpy(float).mean(axis=0)
    between = (1 + 1 / m) * each.to_numpy(float).var(axis=0, ddof=1)
    total = pd.DataFrame(variances).to_numpy(float).mean(axis=0) + between
    lost = between / np.maximum(total, 1e-300)
    inverse_df = lost**2 / (m - 1)
    if np.isfinite(df_complete):
        inverse_df += (df_complete + 3) / (
            (df_complete + 1) * df_complete * np.maximum(1 - lost, 1e-12)
        )
    df, se = 1 / np.maximum(inverse_df, 1e-12), np.sqrt(total)
    reach = stdtrit(df, (1 + level) / 2) * se
    pooled = {
        "estimate": estimate,
        "se": se,
        "lower": estimate - reach,
        "upper": estimate + reach,
        "df": df,
    }
    p_value = 2 * stdtr(df, -np.abs(estimate) / np.maximum(se, 1e-300))
    return pd.DataFrame(
        pooled | {"p_value": p_value, "variance_from_missing": lost}, index=each.columns
    )
