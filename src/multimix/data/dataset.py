"""A data set of the workflow: its table, and the role of each column, fixed once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from multimix.base.errors import DataError, quoted
from multimix.data.schema import Schema, require_columns
from multimix.data.source import Source
from multimix.datasets.children import make_children
from multimix.files.reading import read_table
from multimix.files.reading.roles import reason_to_set_aside
from multimix.files.reading.values import fold

_MOST_CLASSES = 50
_ROLES = {"id": "id", "label": "label", "weights": "weights", "covariates": "covariate"}
_ROLES |= {"outcomes": "outcome", "outcomes_by": "outcome group", "drop": "dropped"}


def spelled_as_in(frame: pd.DataFrame, names: Iterable[object]) -> list[str]:
    """The frame's own spelling of column names that were typed in any letter case."""
    spellings = {fold(name): name for name in frame.columns}
    found = [
        name if name in frame.columns else spellings.get(fold(name), name)
        for name in map(str, names)
    ]
    require_columns(found, list(frame.columns))
    return found


def _listed(value: Any) -> list[Any]:
    return [] if value is None else [value] if isinstance(value, str) else list(value)


@dataclass(eq=False)
class Dataset:
    frame: pd.DataFrame  # every row and column, as read
    columns: pd.DataFrame  # name, kind ("" if not modelled), share missing, and why not modelled
    roles: dict[str, list[str]]  # by config key
    options: dict[str, Any]  # for `Multimix`: kinds, transforms, families and the kind of weights
    notes: list[str]
    missing_codes: list[Any]

    @staticmethod
    def load(entry: Mapping[str, Any]) -> "Dataset":
        """From the data keys of an entry under `datasets:`."""
        numeric = [*entry["continuous"], *entry["transforms"], *entry["families"]]
        if entry["generate"]:
            frame = make_children(entry["generate"]["n_per_sex"], entry["generate"]["seed"])
        else:
            frame = read_table(
                entry["path"],
                text=[*_listed(entry["id"]), *entry["drop"]],
                categorical=[
                    *entry["categorical"],
                    *_listed(entry["label"]),
                    *_listed(entry["outcomes_by"]),
                ],
                continuous=[*numeric, *_listed(entry["weights"])],
                **entry["read"],
            )
        notes = frame.attrs.pop("notes", [])
        roles = {key: spelled_as_in(frame, _listed(entry[key])) for key in _ROLES}
        numeric, categorical = (
            spelled_as_in(frame, numeric),
            spelled_as_in(frame, entry["categorical"]),
        )
        aside = {name: _ROLES[key] for key in reversed(_ROLES) for name in roles[key]}
        for name, series in frame.items():
            if name not in aside and (
                reason := reason_to_set_aside(series, name in numeric + categorical)
            ):
                aside[name] = reason
        modelled = frame.drop(columns=list(aside))
        if modelled.columns.empty:
            reasons = "; ".join(f"{name!r}: {why}" for name, why in list(aside.items())[:10])
            raise DataError(f"No column is left to cluster on ({reasons}).")

        def for_modelled(key: str) -> dict[str, Any]:
            pairs = zip(spelled_as_in(frame, entry[key]), entry[key].values(), strict=True)
            return {name: value for name, value in pairs if name not in aside}

        options: dict[str, Any] = {key: for_modelled(key) for key in ("transforms", "families")}
        categorical, numeric = (
            [name for name in own if name not in aside] for own in (categorical, numeric)
        )
        schema = Schema.infer(Source(modelled, None), categorical, numeric, options["transforms"])
        options["categorical"] = [column.name for column in schema.categorical]
        options["continuous"] = [column.name for column in schema.numeric]
        options["weight_kind"] = entry["weight_kind"] or "frequency"
        kinds = {name: kind for kind in ("categorical", "continuous") for name in options[kind]}
        kinds |= options["families"]
        columns = pd.DataFrame(
            {
                "column": frame.columns,
                "kind": [kinds.get(name, "") for name in frame.columns],
                "missing": frame.isna().mean().to_numpy(),
                "set_aside": [aside.get(name, "") for name in frame.columns],
            }
        )
        dataset = Dataset(frame, columns, roles, options, notes, entry["read"].get("missing", []))
        dataset._check_roles(entry)
        return dataset

    def _check_roles(self, entry: Mapping[str, Any]) -> None:
        if self.roles["weights"] and not entry["weight_kind"]:
            raise DataError(
                "Say what the weights are: --weight-kind frequency or --weight-kind sampling."
            )
        if self.label is not None and not 2 <= self.label.nunique() <= _MOST_CLASSES:
            raise DataError(
                f"The label {quoted(self.roles['label'])} has {self.label.nunique()} distinct "
                f"value(s), and needs from 2 to {_MOST_CLASSES}."
            )

    @property
    def X(self) -> pd.DataFrame:
        return self.frame[self.columns.column[self.columns.kind != ""]]

    def series(self, role: str) -> pd.Series | None:
        return self.frame[self.roles[role][0]] if self.roles[role] else None

    @property
    def label(self) -> pd.Series | None:
        return self.series("label")

    @property
    def covariates(self) -> pd.DataFrame | None:
        return self.frame[self.roles["covariates"]] if self.roles["covariates"] else None

    @property
    def fit_keywords(self) -> dict[str, Any]:
        return {"sample_weight": self.series("weights"), "covariates": self.covariates}

    @property
    def identifiers(self) -> pd.Series:
        """The id column, or else row numbers from 1."""
        given = self.series("id")
        return pd.Series(np.arange(1, len(self.frame) + 1), name="row") if given is None else given

    def study_rows(self, most: int, seed: int) -> np.ndarray:
        """The rows for a study of many refits, repeated as their frequency weights say."""
        weights, rng = self.series("weights"), np.random.default_rng(seed)
        if weights is None or self.options["weight_kind"] == "sampling":
            rows = np.arange(len(self.frame))
            return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))
        counts = np.ceil(weights.to_numpy()).astype(np.int64)
        if counts.sum() > most:
            counts = rng.multivariate_hypergeometric(counts, most)
        return np.repeat(np.arange(len(counts)), counts)
