"""`multimix predict`: a saved model on new rows."""

import sys
import warnings
from argparse import Namespace

import pandas as pd

from multimix.base.errors import DataError
from multimix.cli.folder import READING_FLAGS
from multimix.data.columns import Categorical, Numeric
from multimix.data.dataset import spelled_as_in
from multimix.data.schema import Schema
from multimix.estimator.discretizer import MixtureDiscretizer
from multimix.estimator.mixture import Multimix
from multimix.files.reading import read_table
from multimix.files.writing import stream_csv, write_csv
from multimix.pipeline import outputs


def _columns_of(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """The schema's columns under the schema's spelling of their names."""
    return frame[spelled_as_in(frame, schema.named)].set_axis(list(schema.named), axis=1)


def _predictions(args: Namespace) -> pd.DataFrame:
    model = Multimix.load(args.model)
    covariate_schema = model.schema_.covariates.schema if model.schema_.covariates else None
    schemas = [schema for schema in (model.schema_, covariate_schema) if schema]
    if not all(schema.by_name for schema in schemas):
        raise DataError("This model was fitted on an array, so its columns have no names to match.")
    columns = [column for schema in schemas for column in schema.columns]
    reading = {name: value for name in READING_FLAGS if (value := getattr(args, name)) is not None}
    reading["missing"] = [*model.missing_codes_, *reading.get("missing", ())]
    frame = read_table(
        args.table,
        categorical=[str(column.name) for column in columns if isinstance(column, Categorical)],
        continuous=[str(column.name) for column in columns if isinstance(column, Numeric)],
        others_as_text=True,
        **reading,
    )
    X = _columns_of(frame, model.schema_)
    covariates = _columns_of(frame, covariate_schema) if covariate_schema else None
    kept = (
        frame[spelled_as_in(frame, [args.id])]
        if args.id
        else frame.drop(columns=spelled_as_in(frame, X.columns))
    )
    if kept.columns.empty:
        kept = pd.DataFrame({"row": frame.index + 1})
    probabilities = model.predict_proba(X, covariates=covariates)
    if args.impute:
        X = model.impute(X, covariates=covariates)
    if args.discretize:
        X = MixtureDiscretizer.load(args.model).transform(X)
    return outputs.assignments(
        outputs.beside(X, kept) if args.impute or args.discretize else kept, probabilities
    )


def execute(args: Namespace) -> None:
    if (
        args.out
        and args.out.exists()
        and any(path.exists() and args.out.samefile(path) for path in (args.table, args.model))
    ):
        raise DataError(f"--out {str(args.out)!r} is one of the inputs. Choose another file.")
    with warnings.catch_warnings(record=True) as caught:
        result = _predictions(args)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"multimix: {message}", file=sys.stderr)
    if args.out:
        write_csv(result, args.out)
    else:
        stream_csv(result, sys.stdout.buffer)
