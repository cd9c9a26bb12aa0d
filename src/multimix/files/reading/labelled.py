"""SPSS, Stata and SAS files, which carry labels, missing codes and display formats."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from multimix.base.errors import quoted
from multimix.base.levels import MOST_CATEGORY_VALUES, level_text
from multimix.base.missing_codes import refuse_codes, suspect_codes
from multimix.files.reading.formats import as_format, numbered
from multimix.files.reading.values import Cleaner

# By extension: the program, and pyreadstat's reader.
READERS = {
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
_NO_ANSWER = re.compile(
    r"\b(refus\w*|declined|do\w* ?n[o'\u2019]?t know|dk|no (answer|response)|prefer not|skipped|iap"
    r"|not (applicable|asked|answered|ascertained|stated)|inapplicable)\b",
    re.IGNORECASE,
)
_MAY_BE_AN_ANSWER = re.compile(r"n/?a|missing.*|unknown", re.IGNORECASE)
# Display formats of dates and times: the day from which they count, and seconds in their unit.
_DAY = 86_400
_STATA_SECONDS = {"c": 1e-3, "C": 1e-3, "w": 365.25 / 52 * _DAY, "m": 365.25 / 12 * _DAY}
_STATA_SECONDS |= {"q": 365.25 / 4 * _DAY, "h": 365.25 / 2 * _DAY, "d": _DAY, "b": _DAY}
_SPSS_DATE = r"[AEJS]?DATE|QYR|MOYR|WKYR|YMDHMS|[DM]?TIME"
_SAS_DATE = r"DATE|DDMMYY|MMDDYY|YYMM|MMYY|MONYY|YYQ|WEEKDAT|WORDDAT|JULIAN|(E|B|IS)8601"


def read_labelled(path: Path, encoding: str | None, cleaner: Cleaner) -> pd.DataFrame:
    """The reader turns declared missing codes into NaN."""
    import pyreadstat

    program, reader = READERS[path.suffix.lower()]
    with as_format(path, program):
        frame, meta = getattr(pyreadstat, reader)(path, encoding=encoding)
    cleaner.bind(list(frame.columns))
    for name, title in meta.column_names_to_labels.items():
        if title:
            cleaner.codebook[name] = {"label": title}
    for name, display in meta.original_variable_types.items():
        if frame[name].dtype.kind in "iuf":
            frame[name] = _dated(frame[name], program, display or "")
    suspects, said = {}, []
    for name, labels in meta.variable_value_labels.items():
        labels = {code: label.strip() for code, label in labels.items()}
        codes = {level_text(code): label for code, label in labels.items()}
        cleaner.codebook.setdefault(name, {})["codes"] = codes
        declared = [code for code in labels if cleaner.is_declared_missing(name, labels[code])]
        series = cleaner.without_codes(name, frame[name].infer_objects())
        series = series.mask(series.isin([*declared, ""]))
        if cleaner.role(name) != "text" and series.dtype.kind in "iuf":
            found = _not_answers(series, labels)
            suspects[name] = [code for code in found if code not in cleaner.real_numbers(name)]
            said += [labels[code] for code in suspects[name] if code in labels]
        frame[name] = series if cleaner.role(name) == "continuous" else _labelled(series, labels)
        if isinstance(frame[name].dtype, pd.CategoricalDtype):
            cleaner.keep_levels(name)
    refuse_codes(suspects, f" They are labelled {quoted(dict.fromkeys(said))}." if said else "")
    return numbered(frame)


def _dated(series: pd.Series, program: str, display: str) -> pd.Series:
    """pyreadstat converts only the commonest formats, and leaves other dates as numbers."""
    origin, seconds = "1960-01-01", None
    if program == "Stata" and (unit := re.match(r"%-?(?:t([cCdwmqhb])|d)", display)):
        seconds = _STATA_SECONDS[unit[1] or "d"]
    elif program == "SPSS" and re.match(_SPSS_DATE, display):
        origin, seconds = "1582-10-14", 1
    elif program == "SAS" and re.match(_SAS_DATE, display):
        seconds = 1 if re.search("TIME|DT|AMPM", display) else _DAY
    if seconds is None:
        return series
    elapsed = (series.to_numpy(float) * seconds).round().astype("timedelta64[s]")
    return pd.Series(pd.Timestamp(origin).as_unit("s").to_datetime64() + elapsed, series.index)


def _is_measured(values: list[Any], labels: dict[Any, str]) -> bool:
    n_bare = sum(value not in labels for value in values)
    return len(values) > MOST_CATEGORY_VALUES and 2 * n_bare >= len(values)


def _not_answers(series: pd.Series, labels: dict[Any, str]) -> list[float]:
    """Codes beyond the ends of the answers, whose label or value says that they are none."""
    values = sorted(series.dropna().unique().tolist())
    found = {value for value in values if _NO_ANSWER.search(labels.get(value, ""))}
    measured = _is_measured(values, labels)
    for code in suspect_codes(series.to_numpy(float)):
        if measured or code not in labels or _MAY_BE_AN_ANSWER.fullmatch(labels[code]):
            found.add(code)
    if measured:  # a label marks the end of the scale, or else a code that is not a value
        bare = [value for value in values if value not in labels]
        found |= {value for value in values if not bare[0] - 1 <= value <= bare[-1] + 1}
    answers = [value for value in values if value not in found]
    return sorted(code for code in found if answers and not answers[0] < code < answers[-1])


def _labelled(series: pd.Series, labels: dict[Any, str]) -> pd.Series:
    """Categories, unless the labels only mark some points of a scale."""
    values, uses = sorted(series.dropna().unique()), Counter(labels.values())
    own = {code: label for code, label in labels.items() if label and uses[label] == 1}
    if series.dtype.kind in "iuf":
        inner = values[1:-1]
        is_scale = 2 * sum(value in own for value in inner) < len(inner)
        if is_scale or _is_measured(values, own):
            return series
    texts = {
        value: own.get(value) or f"{level_text(value)} {labels.get(value, '')}".strip()
        for value in values
    }
    return series.map(texts).astype(pd.CategoricalDtype(list(dict.fromkeys(texts.values()))))
