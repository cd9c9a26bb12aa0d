"""The outcome of a selection, and the table of the models that it tried."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from multimix.base.criteria import CRITERIA
from multimix.data.table import Table
from multimix.model.mixture import FittedMixture
from multimix.selection.trials import Trial

_COLUMNS = [
    *("n_components", "extra_components", "cells", "log_likelihood", "n_parameters", *CRITERIA),
    *("relative_entropy", "smallest_cluster", "converged", "n_iter", "n_starts"),
    *("n_starts_at_best", "status", "step", "rows", "search_score", "valley"),
    *("accepted", "finalist", "chosen"),
]


class Fitted(NamedTuple):
    mixture: FittedMixture
    rows: Table  # the training rows, on the mixture's scales


class Choice(NamedTuple):
    best: Fitted
    tried: pd.DataFrame
    notes: list[str]
    runner_up: Fitted | None = None


def table_of(trials: Sequence[Trial], finalists: Sequence[Trial], winner: Trial) -> pd.DataFrame:
    rows = [
        {"accepted": False}
        | trial.row
        | {"finalist": trial in finalists, "chosen": trial is winner}
        for trial in trials
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)
