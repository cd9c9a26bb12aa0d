"""`multimix predict`: a saved model on new rows."""

import re
import sys
import warnings
from argparse import Namespace
from pathlib import Path

import pandas as pd

from multimix.base.errors import DataError
from multimix.base.names import respelled
from multimix.cli.folder import READING_FLAGS
from multimix.data.dataset import spelled_as_in
from multimix.data.source import Source
from multimix.estimator.discretizer import MixtureDiscretizer
from multimix.estimator.mixture import Multimix
from multimix.files.reading import read_table
from multimix.files.writing import stream_csv, writer_for
from multimix.inference.typical import expected_codes, impossible_columns
from multimix.pipeline import new_rows, outputs


def _require_alike(args: Namespace, model: Multimix, source: Source) -> None:
    source.refuse_missing_codes([*expected_codes(model.mixture_, source), *(args.real or ())])
    if not args.allow_unlikely and (found := impossible_columns(model.mixture_, source)):
        raise DataError(
            f"The table is not like the one that the model was fitted to: {'; '.join(found)}. "
            "Check their units and codes, or give --allow-unlikely to go on."
        )


def _predictions(args: Namespace) -> pd.DataFrame:
    model = Multimix.load(args.model)
    reading = {name: value for name in READING_FLAGS if (value := getattr(args, name)) is not None}
    frame = new_rows.read(args.table, model, reading)
    blank, every_row = frame.isna().all(axis=1), frame.index
    frame = frame if blank.all() else frame[~blank]
    X, covariates = new_rows.model_inputs(frame, model, args.allow_absent)
    modelled = list(model.schema_.named)
    _require_alike(args, model, Source(X))
    kept = (
        frame[spelled_as_in(frame, [args.id])]
        if args.id
        else frame.drop(columns=respelled(modelled, list(frame.columns)), errors="ignore")
    )
    if kept.columns.empty:
        kept = pd.DataFrame({"row": frame.index + 1}, frame.index)
    probabilities = model.predict_proba(X, covariates=covariates)
    typicality = pd.DataFrame({"typicality": model.typicality(X, covariates=covariates)}, X.index)
    if args.impute:
        X = model.impute(X, covariates=covariates)
    if args.discretize:
        X = MixtureDiscretizer.load(args.model).transform(X)
    assigned = outputs.beside(
        outputs.memberships(probabilities, model.naming_).set_axis(kept.index),
        outputs.beside(X[modelled], kept) if args.impute or args.discretize else kept,
    )
    return outputs.beside(typicality, assigned).reindex(every_row)


def _holds_predictions(path: Path) -> bool:
    """Whether the file ends in the columns that this command writes, with none added since."""
    try:
        names = "|".join(read_table(path, others_as_text=True).columns)
    except DataError:
        return False
    return bool(re.search(r"\|cluster(\|cluster_name)?(\|probability_\d+)+\|typicality$", names))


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
