"""The columns of a data set that Table 1 describes."""

from contextlib import suppress

import pandas as pd

from multimix.base.errors import DataError
from multimix.base.levels import Codebook
from multimix.data.dataset import Dataset, spelled_as_in
from multimix.data.source import Source
from multimix.estimator.mixture import Multimix
from multimix.files.reading.roles import reason_to_set_aside
from multimix.files.reading.values import Cleaner

_SHOWN = ("label", "adjust_for", "covariates", "predictors", "event", "treatment", "outcomes")
_ALSO_SHOWN = ("outcomes_by", "outcome_covariates", "replicate_by", "drop")
_MOST_LEVELS = 12


def _parsed(data: Dataset, name: str) -> pd.Series:
    """A column without a role was kept as written."""
    cleaner = Cleaner(None, data.missing_codes, (), {}, "auto")
    cleaner.bind(list(data.frame.columns))
    return cleaner.clean(data.frame[[name]].set_axis(data.frame.index + 1))[name]


def _suits(series: pd.Series) -> bool:
    """Whether it is safe to show unasked: not an id, nor names of people, nor holding codes."""
    if reason_to_set_aside(series, declared=False):
        return False
    source, seen = Source(series.to_frame()), series.dropna()
    source.refuse_missing_codes(())
    if not source.column(0).holds_numbers:
        return seen.nunique() <= _MOST_LEVELS
    return bool(seen.nunique() < 0.9 * len(seen) or (seen % 1).any())


def table_one(data: Dataset, model: Multimix, asked: list[str] | None) -> pd.DataFrame:
    """The modelled columns, and others: those `asked` for, or else all that suit."""
    columns = dict(data.X.items())
    others = [name for role in (*_SHOWN, *_ALSO_SHOWN) for name in data.roles[role]]
    aside = dict(zip(data.columns.column, data.columns.set_aside, strict=True))
    for name in others if asked is None else spelled_as_in(data.frame, asked):
        if aside[name] not in ("dropped", "not kept", "id"):
            is_coded = data.side_kinds.get(name) == "categorical" or name in data.roles["label"]
            series = data.frame[name]
            is_coded = is_coded and series.dtype.kind in "iuf"
            if asked or not reason_to_set_aside(series, declared=True):
                columns.setdefault(name, series.astype("category") if is_coded else series)
        elif asked:
            columns[name] = _parsed(data, name)
        elif aside[name] == "dropped":
            with suppress(DataError):  # it may have been dropped for that very fault
                if _suits(series := _parsed(data, name)):
                    columns[name] = series
    frame = pd.DataFrame(
        {name: columns[name] for name in data.frame if name in columns}, copy=False
    )
    frame.attrs = {"codebook": Codebook(data.codebook)}
    continuous = [name for name, kind in data.side_kinds.items() if kind == "continuous"]
    # A covariate such as sex enters linearly, and is still best described by its levels.
    continuous = [name for name in continuous if data.frame[name].nunique() > 2]
    return model.describe(frame, continuous=continuous, **data.fit_keywords)
