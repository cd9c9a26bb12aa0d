"""Which columns of a user's table are not fit to cluster on, and why."""

import re

import numpy as np
import pandas as pd

from multimix.base.levels import LIMIT, MOST_CATEGORY_VALUES
from multimix.base.limits import LEAST_ROWS_SHOWN
from multimix.files.reading.values import ID_NAME

_MOST_AUTOMATIC_LEVELS = 100
_NUMBERING_NAME = re.compile(
    r"(.*[\W_])?(patient|subject|participant|respondent|record|case|sample|row|rownames"
    r"|index|serial|key|code|no\.?|nr|number|#)|column 1|unnamed: 0",
    re.IGNORECASE,
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\w+,? )?(\d{1,4}[-/.] ?\d{1,2}[-/.] ?\d{1,4}|\d{4}-[01]\d\b"
    rf"|\d{{1,2}}(st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/, ]*\d{{2,4}}"
    rf"|{_MONTH}[-/ ]\d{{1,2}}(st|nd|rd|th)?,?[-/ ]\d{{2,4}}"
    rf"|{_MONTH}[-/ ]\d{{2,4}}$|\d{{1,2}}:\d\d)",
    re.IGNORECASE,
)
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")


def reason_to_set_aside(series: pd.Series, declared: bool) -> str | None:
    """A column whose kind was `declared` is set aside only if it does not vary."""
    observed = series.dropna()
    if observed.empty:
        return "empty"
    if series.dtype == object:
        observed = observed.astype(str)
    n_distinct = observed.nunique()
    if n_distinct == 1:
        return "constant"
    if declared:
        return None
    if isinstance(series.dtype, pd.CategoricalDtype):
        if n_distinct <= MOST_CATEGORY_VALUES:
            return None
        observed = series = observed.astype(series.cat.categories.dtype)
    if series.dtype.kind in "mM":
        return "date"
    if series.dtype.kind in "iuf":
        if len(observed) < min(LEAST_ROWS_SHOWN, len(series) / 2):
            return f"only {len(observed)} values"
        return _numbers_aside(str(series.name), observed.to_numpy(float), n_distinct)
    examples = [str(value) for value in observed.head(2000).unique()]
    if any(re.match(LIMIT, str(value)) for value in observed.unique()) and all(
        re.fullmatch(rf"({LIMIT})?[-+\d.e]+", value) for value in examples
    ):
        return None  # measurements with limits
    if sum(bool(_DATE.match(value)) for value in examples) >= 0.9 * len(examples):
        return "date"
    all_differ = n_distinct == len(observed) > 2
    if all_differ or n_distinct > max(20, len(observed) / 2):
        return "free text" if np.mean([" " in value for value in examples]) > 0.5 else "identifier"
    if n_distinct > MOST_CATEGORY_VALUES and ID_NAME.fullmatch(str(series.name)):
        return "identifier"
    if n_distinct > MOST_CATEGORY_VALUES and all(value.isdigit() for value in examples):
        return "codes with leading zeros"
    return f"{n_distinct} different values" if n_distinct > _MOST_AUTOMATIC_LEVELS else None


def _numbers_aside(name: str, values: np.ndarray, n_distinct: int) -> str | None:
    if n_distinct <= MOST_CATEGORY_VALUES or not np.isfinite(values).all() or (values % 1).any():
        return None
    if all(_COMPACT_DATE.fullmatch(f"{value:.0f}") for value in values[:2000]):
        return "date"
    repeats = len(values) - n_distinct
    numbering = not repeats and np.ptp(values) < (1.5 if len(values) >= 30 else 1) * len(values)
    if not numbering and repeats < n_distinct / 8:
        # Measurements have one tie for every two neighbours that differ by 1. Ids have none.
        numbering = np.count_nonzero(np.diff(np.unique(values)) == 1) >= 16 + 8 * repeats
    named = ID_NAME.fullmatch(name) or (
        n_distinct > 0.9 * len(values) and _NUMBERING_NAME.fullmatch(name)
    )
    return "identifier" if numbering or named else None
