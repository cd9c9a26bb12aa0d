"""Outcomes, times, treatments and covariates, matched to the rows of X."""

import warnings
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from multimix.base.errors import DataError, MultimixWarning, quoted
from multimix.base.levels import fold, level_key, level_text
from multimix.data.covariates import infer_covariates, whitened_terms
from multimix.data.schema import require_columns
from multimix.data.source import RawColumn, Source

_EVENTS = {"1", "true", "yes", "y", "dead", "died", "death", "deceased", "event"}
_NON_EVENTS = {"0", "false", "no", "n", "alive", "living", "censored"}
_CONTROLS = ("placebo", "control", "usual care", "standard", "none", "no")


class Sample(NamedTuple):
    """The rows of one analysis, with an entry for every row of X."""

    included: np.ndarray
    arm: np.ndarray  # 0 is the reference
    n_arms: int
    terms: np.ndarray  # (rows, terms): whitened covariates

    @property
    def indicators(self) -> np.ndarray:
        return np.eye(self.n_arms)[self.arm]


class Outcome(NamedTuple):
    name: Hashable
    levels: list[str]  # [""] for a number
    values: list[np.ndarray]  # the number, or an indicator of each level; NaN where missing

    @property
    def is_share(self) -> bool:
        return self.levels != [""]


def frame_of(data: Any, rows: Source, name: str) -> pd.DataFrame:
    data = rows.aligned(data, name)
    frame = pd.DataFrame(
        data if np.ndim(data) == 2 or getattr(data, "name", None) else {name: data}
    )
    if len(frame) != rows.n_rows:
        raise DataError(f"{name} has {len(frame)} rows, but X has {rows.n_rows}.")
    return frame


def column_of(data: Any, rows: Source, name: str) -> RawColumn:
    return Source(frame_of(data, rows, name)).column(0)


def coded(raw: RawColumn) -> tuple[np.ndarray, list[str]]:
    """Each row's level by number, -1 for missing, and the levels in their order."""
    (codes, values), levels = raw.factors, [level_text(level) for level in raw.levels()]
    return np.array([*(levels.index(level_text(v)) for v in values), -1])[codes], levels


def place_of(level: object, levels: list[str], name: object) -> int:
    keys = [level_key(text) for text in levels]
    level = (
        {"true": "yes", "false": "no"}.get(fold(level), level)
        if set(keys) <= {"yes", "no"}
        else level
    )
    if level_key(level_text(level)) not in keys:
        raise DataError(
            f"Column {str(name)!r} has no level {str(level)!r}. It has {quoted(levels)}."
        )
    return keys.index(level_key(level_text(level)))


def arms_of(raw: RawColumn, control: object) -> tuple[np.ndarray, list[str]]:
    """With the control arm first: the one named, or one called "placebo" or the like."""
    codes, levels = coded(raw)
    if control is None:
        control = next(
            (level for word in _CONTROLS for level in levels if fold(level) == word), levels[0]
        )
    first = place_of(control, levels, raw.name)
    order = [first, *(at for at in range(len(levels)) if at != first)]
    return np.append(np.argsort(order), -1)[codes], [levels[at] for at in order]


def outcomes_of(data: Any, rows: Source, continuous: Collection[Hashable]) -> Iterator[Outcome]:
    source = Source(frame_of(data, rows, "outcome"))
    require_columns(continuous, source.names)
    for raw in map(source.column, range(len(source.names))):
        if raw.name in continuous or not raw.looks_categorical():
            if np.isinf(raw.numbers).any():
                raise DataError(f"Outcome {str(raw.name)!r} holds an infinite value.")
            yield Outcome(raw.name, [""], [raw.numbers.astype(float)])
            continue
        raw.refuse_numbers_as_text()
        codes, levels = coded(raw)
        if not levels:
            raise DataError(f"Outcome {str(raw.name)!r} has no observed value.")
        yield Outcome(
            raw.name,
            levels,
            [np.where(codes < 0, np.nan, codes == at) for at in range(len(levels))],
        )


def events_of(raw: RawColumn, value: object = None) -> np.ndarray:
    """1 for an event, 0 for a censored time and NaN for neither. `value` marks the events."""
    codes, levels = coded(raw)
    words = [fold(level) for level in levels]
    if value is not None:
        happened = np.arange(len(levels)) == place_of(value, levels, raw.name)
    elif set(words) <= _EVENTS | _NON_EVENTS and not fold(raw.name).startswith(
        ("cens", "cnsr", "alive", "surviv")
    ):
        happened = np.isin(words, list(_EVENTS))
    else:
        raise DataError(
            f"Which of {quoted(levels)} in {str(raw.name)!r} is the event? Give --event "
            f"{raw.name}=VALUE, or in Python a column of True and False."
        )
    return np.append(happened, np.nan)[codes]


def times_of(time: Any, event: Any, rows: Source) -> tuple[Hashable, np.ndarray, np.ndarray]:
    """The time's name, the times, and the events. The times are NaN where either is missing."""
    raw, status = column_of(time, rows, "time"), column_of(event, rows, "event")
    times = raw.numbers.astype(float)
    events = status.numbers if status.data.dtype.kind == "b" else events_of(status)
    if (wrong := (times < 0) | np.isinf(times)).any():
        raise DataError(
            f"Column {str(raw.name)!r} holds an impossible time in row {wrong.argmax() + 1}."
        )
    return raw.name, np.where(np.isnan(events), np.nan, times), np.nan_to_num(events)


def with_references(frame: pd.DataFrame, references: Mapping[Hashable, Any]) -> pd.DataFrame:
    """With the named level of each of these columns first."""
    require_columns(references, list(frame.columns))
    frame = frame.copy()
    for name, level in references.items():
        codes, levels = arms_of(Source(frame[[name]]).column(0), level)
        frame[name] = pd.Categorical.from_codes(codes, levels)
    return frame


def terms_of(data: Any, rows: Source) -> np.ndarray:
    """(rows, terms), whitened. A missing value has a term of its own, as a covariate's does."""
    if data is None:
        return np.empty((rows.n_rows, 0))
    frame = frame_of(data, rows, "adjust_for")
    with warnings.catch_warnings(action="ignore", category=MultimixWarning):
        return whitened_terms(infer_covariates(frame, None), frame, rows.n_rows).T
