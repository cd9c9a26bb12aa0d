"""`multimix predict`: a saved model on new rows."""

import re
import sys
import warnings
from argparse import Namespace
from pathlib import Path

import pandas as pd

from multimix.base.errors import DataError, quoted
from multimix.base.levels import fold, level_text
from multimix.base.names import respelled
from multimix.cli.folder import READING_FLAGS
from multimix.data.columns import Categorical, Column, Numeric
from multimix.data.dataset import spelled_as_in
from multimix.data.schema import Schema
from multimix.data.source import Source
from multimix.estimator.discretizer import MixtureDiscretizer
from multimix.estimator.mixture import Multimix
from multimix.files.reading import read_table
from multimix.files.reading.values import MARKERS
from multimix.files.writing import stream_csv, writer_for
from multimix.inference.typical import expected_codes, impossible_columns
from multimix.pipeline import outputs


def _columns_of(frame: pd.DataFrame, schema: Schema, allow_absent: bool) -> pd.DataFrame:
    """The schema's columns under the schema's spelling of their names."""
    names = respelled(schema.named, list(frame.columns))
    if (absent := [name for name in names if name not in frame]) and not (
        allow_absent and len(absent) < len(names)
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


def _read(args: Namespace, model: Multimix, columns: list[Column]) -> pd.DataFrame:
    """Each column as it was read for the fit."""
    reading = {name: value for name in READING_FLAGS if (value := getattr(args, name)) is not None}
    levels = {str(c.name): c.levels for c in columns if isinstance(c, Categorical)}
    worded = [name for name, own in levels.items() if any(isinstance(v, str) for v in own)]
    reading["missing"] = [*model.missing_codes_, *reading.get("missing", ())]
    answers = [f"{name}={v}" for name in worded for v in levels[name] if fold(v) in MARKERS]
    for column in model.schema_.categorical:
        labels = model.schema_.value_labels(column)
        answers += [f"{column.name}={code}" for code in labels if labels[code] in column.levels]
    reading["real"] = [*answers, *reading.get("real", ())]
    return read_table(
        args.table,
        categorical=worded,
        ordinal=[name for name in levels if name not in worded],
        continuous=[str(column.name) for column in columns if isinstance(column, Numeric)],
        others_as_text=True,
        **reading,
    )


def _require_alike(args: Namespace, model: Multimix, source: Source) -> None:
    source.refuse_missing_codes([*expected_codes(model.mixture_, source), *(args.real or ())])
    if not args.allow_unlikely and (found := impossible_columns(model.mixture_, source)):
        raise DataError(
            f"The table is not like the one that the model was fitted to: {'; '.join(found)}. "
            "Check their units and codes, or give --allow-unlikely to go on."
        )


def _predictions(args: Namespace) -> pd.DataFrame:
    model = Multimix.load(args.model)
    covariate_schema = model.schema_.covariates.schema if model.schema_.covariates else None
    schemas = [schema for schema in (model.schema_, covariate_schema) if schema]
    if not all(schema.by_name for schema in schemas):
        raise DataError("This model was fitted on an array, so its columns have no names to match.")
    frame = _read(args, model, [column for schema in schemas for column in schema.columns])
    blank, every_row = frame.isna().all(axis=1), frame.index
    frame = frame if blank.all() else frame[~blank]
    X = _columns_of(frame, model.schema_, args.allow_absent)
    covariates = covariate_schema and _columns_of(frame, covariate_schema, args.allow_absent)
    _require_alike(args, model, Source(X))
    kept = (
        frame[spelled_as_in(frame, [args.id])]
        if args.id
        else frame.drop(columns=respelled(X.columns, list(frame.columns)), errors="ignore")
    )
    if kept.columns.empty:
        kept = pd.DataFrame({"row": frame.index + 1}, frame.index)
    probabilities = model.predict_proba(X, covariates=covariates)
    typicality = pd.DataFrame({"typicality": model.typicality(X, covariates=covariates)}, X.index)
    if args.impute:
        X = model.impute(X, covariates=covariates)
    if args.discretize:
        X = MixtureDiscretizer.load(args.model).transform(X)
    assigned = outputs.assignments(
        outputs.beside(X, kept) if args.impute or args.discretize else kept, probabilities
    )
    return outputs.beside(typicality, assigned).reindex(every_row)


def _holds_predictions(path: Path) -> bool:
    """Whether the file ends in the columns that this command writes, with none added since."""
    try:
        names = "|".join(read_table(path, others_as_text=True).columns)
    except DataError:
        return False
    return bool(re.search(r"\|cluster(\|probability_\d+)+\|typicality$", names))


def _require_replaceable(args: Namespace) -> None:
    if any(path.exists() and args.out.samefile(path) for path in (args.table, args.model)):
        raise DataError(f"--out {str(args.out)!r} is one of the inputs. Choose another file.")
    if not args.out.is_file():
        raise DataError(f"--out {str(args.out)!r} is not a plain file.")
    if args.out.stat().st_size and not args.force and not _holds_predictions(args.out):
        raise DataError(
            f"--out {str(args.out)!r} exists, and holds something other than predictions. Choose "
            "another file, or give --force to replace it."
        )


def execute(args: Namespace) -> None:
    write = args.out and writer_for(args.out)
    if args.out and args.out.exists():
        _require_replaceable(args)
    with warnings.catch_warnings(record=True) as caught:
        result = _predictions(args)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"multimix: {message}", file=sys.stderr)
    if args.out:
        write(result, args.out)
    else:
        stream_csv(result, sys.stdout.buffer)
