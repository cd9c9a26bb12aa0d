"""`enumerate_models`: the table of one structure across K, with a fitted model for each row."""

import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from multimix.base import limits
from multimix.base.arguments import require_count
from multimix.base.criteria import CRITERIA
from multimix.base.errors import MultimixWarning
from multimix.base.seeds import as_seed
from multimix.estimator.mixture import Multimix
from multimix.inference.enumeration import (
    LikelihoodRatioTest,
    bootstrap_test,
    fits_up_to,
    vuong_lo_mendell_rubin,
)
from multimix.inference.models import mixture_of, training_rows
from multimix.selection.trials import Trial

_COLUMNS = [
    *("n_components", "n_parameters", "log_likelihood", *CRITERIA, "relative_entropy"),
    *("smallest_cluster", "n_starts", "n_starts_at_best", "converged", "status"),
    *("statistic", "vlmr_p_value", "bootstrap_p_value", "chosen"),
]


@dataclass(frozen=True)
class Enumeration:
    table_: pd.DataFrame  # a row for each K; its tests are against K − 1
    models_: dict[int, Multimix]


def enumerate_models(
    model: Multimix,
    n_components: Iterable[int] = range(1, 7),
    *,
    n_replicates: int = 0,
    n_init: int = 10,
    random_state: Any = None,
) -> Enumeration:
    """Fit the cells of a fitted `model` with each number of components, each one a cluster.

    With `n_replicates`, each K gets the bootstrap likelihood-ratio test too.
    """
    counts, seed = (
        sorted({require_count("n_components", k) for k in n_components}),
        as_seed(random_state),
    )
    limits.within(limits.MAX_COMPONENTS, max(counts, default=1), "clusters")
    chosen, table = mixture_of(model), training_rows(model)
    fits, rows, models = fits_up_to(model, max(counts, default=1), seed), [], {}
    for count in counts:
        if count not in fits:
            rows.append({"n_components": count, "status": "no usable fit", "chosen": False})
            continue
        fit = fits[count]
        row = Trial.of(fit, table, "bic", "", table.n_rows).row
        if count > 1:
            gain = fit.record.log_likelihood - fits[count - 1].record.log_likelihood
            row |= {
                "statistic": 2 * gain,
                "vlmr_p_value": vuong_lo_mendell_rubin(fits[count - 1], fit, table),
            }
        rows.append(row | {"chosen": fit.record == chosen.record})
        settings = model.get_params() | {"n_components": count, "extra_components": 0}
        with warnings.catch_warnings(action="ignore", category=MultimixWarning):  # see `caveats_`
            models[count] = Multimix(**settings)._take_fit(fit, table)
    found = pd.DataFrame(rows, columns=_COLUMNS)
    tested = [k for k in models if k > 1 and require_count("n_replicates", n_replicates, 0)]
    tests = {
        k: bootstrap_test(model, fits[k - 1], fits[k], range(n_replicates), n_init, seed)
        for k in tested
    }
    return Enumeration(with_tests(found, tests), models)


def with_tests(table: pd.DataFrame, tests: Mapping[int, LikelihoodRatioTest]) -> pd.DataFrame:
    p_values = [tests[k].p_value if k in tests else math.nan for k in table.n_components]
    return table.assign(bootstrap_p_value=p_values)
