"""From an entry under `datasets:` to a `Dataset`: read the table, and fix each column's role."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from multimix.base.errors import DataError, quoted
from multimix.base.names import written_out
from multimix.data.dataset import Dataset, spelled_as_in
from multimix.data.outcomes import times_of
from multimix.data.schema import Schema
from multimix.data.source import Source
from multimix.files.reading import read_table
from multimix.files.reading.roles import reason_to_set_aside

Entry = Mapping[str, Any]
_MOST_CLASSES = 50
# The keys that take columns out of the model, and the reason that the user sees.
_ROLES = {
    "id": "id",
    "label": "label",
    "weights": "weights",
    "strata": "strata",
    "psu": "sampling units",
    "adjust_for": "adjusted for",
    "covariates": "covariate",
    "predictors": "predictor",
    "time": "time to event",
    "event": "event",
    "treatment": "treatment",
    "outcomes": "outcome",
    "outcomes_by": "outcome group",
    "outcome_covariates": "outcome covariate",
    "replicate_by": "cohort",
    "drop": "dropped",
}
_LINEAR_KEYS = ("covariates", "predictors", "outcome_covariates")
_SIDE_KEYS = (*_LINEAR_KEYS, "adjust_for", "outcomes")
_TIME_NAME = re.compile(
    r"[a-z]{0,4}_?time|time_to_\w+|surv\w*|follow.?up\w*|(os|pfs|dfs|fu)_\w+", re.I
)
_EVENT_NAME = re.compile(r"(\w+_)?(dead|death|died|event|status|fustat|cens\w*)", re.I)
_NUMERIC_KEYS = ("continuous", "transforms", "families")
_LEVEL_KEYS = ("categorical", "ordinal", "order")


def _names(entry: Entry, *keys: str) -> list[str]:
    """The columns that these keys name, whether each holds one, a list or a mapping."""
    values = [entry[key] for key in keys if entry[key] is not None]
    return [name for value in values for name in ([value] if isinstance(value, str) else value)]


def read_entry_table(path: Path, entry: Entry) -> pd.DataFrame:
    return read_table(
        path,
        text=_names(entry, "id", "drop"),
        categorical=_names(
            entry,
            "categorical",
            "label",
            "outcomes_by",
            "treatment",
            "event",
            "strata",
            "psu",
            "replicate_by",
        ),
        ordinal=_names(entry, "ordinal", "order"),
        inferred=_names(entry, "keep", *_SIDE_KEYS),
        others_as_text=bool(entry["keep"]),
        continuous=_names(entry, *_NUMERIC_KEYS, "weights", "time"),
        **entry["read"],
    )


def _set_aside(frame: pd.DataFrame, roles: dict[str, list[str]], entry: Entry) -> dict[str, str]:
    """The reason for each column that is not modelled."""
    declared = spelled_as_in(frame, _names(entry, *_NUMERIC_KEYS, *_LEVEL_KEYS))
    aside = {name: _ROLES[key] for key in reversed(_ROLES) for name in roles[key]}
    kept, by_structure = spelled_as_in(frame, entry["keep"]), frame.attrs.pop("set_aside", {})
    for name, series in frame.items():
        if kept and name not in kept:
            aside.setdefault(name, "not kept")
        elif name in by_structure and name not in declared:
            aside.setdefault(name, by_structure[name])
        elif name not in aside and (reason := reason_to_set_aside(series, name in declared)):
            aside[name] = reason
    if len(aside) == frame.shape[1]:
        reasons = "; ".join(f"{name!r}: {why}" for name, why in list(aside.items())[:10])
        raise DataError(f"No column is left to cluster on ({reasons}).")
    return aside


def _model_options(frame: pd.DataFrame, aside: dict[str, str], entry: Entry) -> dict[str, Any]:
    """Keywords for `Multimix`, from what the entry says of the modelled columns."""

    def modelled(*keys: str) -> list[str]:
        return [name for name in spelled_as_in(frame, _names(entry, *keys)) if name not in aside]

    def by_column(key: str) -> dict[Any, Any]:
        pairs = [(n, v) for typed, v in entry[key].items() for n in spelled_as_in(frame, [typed])]
        return {name: value for name, value in pairs if name not in aside}

    return {
        "transforms": by_column("transforms"),
        "families": by_column("families"),
        "categorical": modelled("categorical"),
        "continuous": list(dict.fromkeys(modelled(*_NUMERIC_KEYS))),
        "ordinal": dict.fromkeys(modelled("ordinal")) | by_column("order"),
        "weight_kind": entry["weight_kind"] or "frequency",
    }


def _kinds(modelled: pd.DataFrame, options: dict[str, Any]) -> dict[Any, str]:
    declared = {key: options[key] for key in ("categorical", "continuous", "transforms", "ordinal")}
    schema = Schema.infer(Source(modelled, None), **declared)
    kinds = {c.name: "ordinal" if c.ordered else "categorical" for c in schema.categorical}
    kinds |= {
        c.name: "continuous" + ", with limits" * (c.kind == "ordered") for c in schema.numeric
    }
    return kinds | options["families"]


def _side_kinds(frame: pd.DataFrame, roles: dict[str, list[str]], entry: Entry) -> dict[str, str]:
    """Unless declared, a covariate of numbers is linear, and an outcome follows the usual rule."""
    kinds = {}
    for name in _names(roles, *_SIDE_KEYS):
        raw = Source(frame[[name]]).column(0)
        is_linear = name in _names(roles, *_LINEAR_KEYS) and raw.holds_numbers
        kinds[name] = "continuous" if is_linear or not raw.looks_categorical() else "categorical"
    for kind, keys in (("categorical", _LEVEL_KEYS), ("continuous", ("continuous",))):
        kinds |= {n: kind for n in spelled_as_in(frame, _names(entry, *keys)) if n in kinds}
    return kinds


def _check_follow_up(dataset: Dataset, entry: Entry) -> None:
    roles = dataset.roles
    if bool(roles["time"]) != bool(roles["event"]):
        raise DataError("A time to event needs both --time and --event.")
    if roles["treatment"] and not (roles["outcomes"] or roles["time"]):
        raise DataError("--treatment needs --outcomes, or --time and --event.")
    if roles["time"]:
        times_of(**dataset.survival_keywords, rows=Source(dataset.frame))
    declared = spelled_as_in(dataset.frame, entry["continuous"])
    events = roles["event"] or [n for n in dataset.frame if _EVENT_NAME.fullmatch(n)]
    for name in (n for n in roles["outcomes"] if dataset.side_kinds[n] == "continuous"):
        if (
            events
            and name not in declared
            and (name in roles["time"] or _TIME_NAME.fullmatch(name))
        ):
            raise DataError(
                f"The outcome {name!r} looks like a censored time, whose mean would mislead. Give "
                f"it as --time, with --event {events[0]}. If no time is censored, list it under "
                "--continuous too."
            )


def dataset_from(frame: pd.DataFrame, entry: Entry) -> Dataset:
    notes, codebook = frame.attrs.pop("notes", []), frame.attrs.pop("codebook", {})
    blank = Source(frame).empty_rows().tolist()
    if 0 < len(blank) < len(frame):
        frame = frame.drop(index=blank).reset_index(drop=True)
        notes.append(f"{len(blank)} empty row(s) take no part, and stay empty in the outputs.")
    roles = {key: spelled_as_in(frame, _names(entry, key)) for key in _ROLES}
    aside = _set_aside(frame, roles, entry)
    options, side_kinds = _model_options(frame, aside, entry), _side_kinds(frame, roles, entry)
    used = [name for name in frame.columns if name not in aside or name in side_kinds]
    used += [name for name in roles["time"] if name not in used]
    Source(frame[used]).refuse_missing_codes(entry["read"].get("real", ()))
    kinds = _kinds(frame.drop(columns=list(aside)), options)
    for name in roles["adjust_for"]:
        options[side_kinds[name]].append(name)
    options["adjust_for"] = roles["adjust_for"] or None
    aside |= {name: f"{aside[name]}, {kind}" for name, kind in side_kinds.items()}
    columns = pd.DataFrame(
        {
            "column": frame.columns,
            "kind": [kinds.get(name, "") for name in frame.columns],
            "missing": frame.isna().mean().to_numpy(),
            "set_aside": [aside.get(name, "") for name in frame.columns],
        }
    )
    # Written out by column, since a new file may have other columns within a range.
    codes = written_out(entry["read"].get("missing", []), list(frame.columns))
    dataset = Dataset(
        frame,
        columns,
        roles,
        options,
        notes,
        codes,
        blank,
        codebook,
        side_kinds,
        entry["event_value"],
    )
    _check_follow_up(dataset, entry)
    if roles["weights"] and not entry["weight_kind"]:
        raise DataError(
            "Say what the weights are: --weight-kind frequency or --weight-kind sampling."
        )
    if dataset.label is not None and not 2 <= dataset.label.nunique() <= _MOST_CLASSES:
        raise DataError(
            f"The label {quoted(roles['label'])} has {dataset.label.nunique()} distinct "
            f"value(s), and needs from 2 to {_MOST_CLASSES}."
        )
    return dataset
