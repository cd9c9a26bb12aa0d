"""Read another file as the model's own was read."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from multimix.base.errors import DataError, quoted
from multimix.base.levels import fold, level_text
from multimix.base.names import respelled
from multimix.data.columns import Categorical, Numeric
from multimix.data.schema import Schema
from multimix.estimator.mixture import Multimix
from multimix.files.reading import read_table
from multimix.files.reading.values import MARKERS


def _columns_of(
    frame: pd.DataFrame, schema: Schema, allow_absent: bool, even_all: bool = False
) -> pd.DataFrame:
    """The schema's columns under the schema's spelling of their names."""
    names = respelled(schema.named, list(frame.columns))
    if (absent := [name for name in names if name not in frame]) and not (
        allow_absent and (even_all or len(absent) < len(names))
    ):
        raise DataError(
            f"The table has no column {quoted(absent)}. Its columns are {quoted(frame, 20)}."
            + " To count them as missing, give --allow-absent." * (len(absent) < len(names))
        )
    X = frame.reindex(columns=names).set_axis(list(schema.named), axis=1)
    for column in schema.categorical:
        if labels := schema.value_labels(column):  # or imputed labels would stand among codes
            series = X[column.name].astype(object)
            codes = {v: column.code(level_text(v), labels) for v in series.dropna().unique()}
            levels = {v: column.levels[code] if code >= 0 else v for v, code in codes.items()}
            X[column.name] = series.map(levels)
    return X


def read(
    path: Path, model: Multimix, reading: dict[str, Any], numbers: Collection[str] = ()
) -> pd.DataFrame:
    """The model's columns as they were read for the fit. The rest, but for `numbers`, is text."""
    sides = model.schema_.covariates, model.schema_.adjusters
    schemas = [model.schema_, *(side.schema for side in sides if side)]
    if not all(schema.by_name for schema in schemas):
        raise DataError("This model was fitted on an array, so its columns have no names to match.")
    columns, reading = [column for schema in schemas for column in schema.columns], dict(reading)
    levels = {str(c.name): c.levels for c in columns if isinstance(c, Categorical)}
    worded = [name for name, own in levels.items() if any(isinstance(v, str) for v in own)]
    reading["missing"] = [*model.missing_codes_, *reading.get("missing", ())]
    answers = [f"{name}={v}" for name in worded for v in levels[name] if fold(v) in MARKERS]
    for column in model.schema_.categorical:
        labels = model.schema_.value_labels(column)
        answers += [f"{column.name}={code}" for code in labels if labels[code] in column.levels]
    reading["real"] = [*answers, *reading.get("real", ())]
    return read_table(
        path,
        categorical=worded,
        ordinal=[name for name in levels if name not in worded],
        continuous=[*(str(c.name) for c in columns if isinstance(c, Numeric)), *numbers],
        others_as_text=True,
        **reading,
    )


def model_inputs(
    frame: pd.DataFrame, model: Multimix, allow_absent: bool
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """X, with any adjusters, and the covariates."""
    schema = model.schema_
    X = _columns_of(frame, schema, allow_absent)
    if schema.adjusters is not None:
        X = X.join(_columns_of(frame, schema.adjusters.schema, allow_absent, True))
    return X, schema.covariates and _columns_of(frame, schema.covariates.schema, allow_absent)
