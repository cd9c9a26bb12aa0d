"""An offline page that scores one person with the whole model. `templates/score.js` computes."""

from collections.abc import Hashable, Sequence
from dataclasses import asdict
from os import PathLike
from typing import Any

import numpy as np

from multimix.base.errors import DataError
from multimix.base.levels import level_text
from multimix.cells.base import Arrays, Cell
from multimix.cells.latent.cell import LatentCell
from multimix.data.columns import Categorical, Column
from multimix.data.grid import Grid
from multimix.data.schema import Covariates, Schema
from multimix.estimator.mixture import Multimix
from multimix.files.writing import write_text
from multimix.inference.models import mixture_of
from multimix.model.mixture import FittedMixture
from multimix.model.profiles import quantiles
from multimix.report.rendering import render

_USUAL = 0.002  # beyond this share of every cluster, a value gets a remark


def _field(column: Column, schema: Schema) -> dict[str, Any]:
    label = schema.codebook.get(column.name, {}).get("label", "")  # type: ignore[call-overload]
    field = {"name": str(column.name), "label": label}
    if isinstance(column, Categorical):
        return field | {"levels": list(map(level_text, column.levels))}
    kind = "grid" if isinstance(column.transform, Grid) else "power"
    scale = {} if column.transform is None else {kind: asdict(column.transform)}
    return field | scale | {"center": column.center, "scale": column.scale}


def _usual_range(mixture: FittedMixture, column: Column) -> dict[str, Any]:
    if isinstance(column, Categorical):
        return {}
    ends = quantiles(mixture, column, [_USUAL, 1 - _USUAL])
    return {"usual": [float(ends.min()), float(ends.max())]}


def _terms(covariates: Covariates | None, required: bool) -> dict[str, Any] | None:
    if covariates is None:
        return None
    return {
        "fields": [
            _field(column, covariates.schema)
            | {"required": required and column.name not in covariates.incomplete}
            for column in covariates.schema.columns
        ],
        "incomplete": list(map(str, covariates.incomplete)),
        "center": covariates.center.tolist(),
        "whitening": covariates.whitening.tolist(),
    }


def _cell(cell: Cell, arrays: Arrays) -> dict[str, Any]:
    """Every family is one of three kinds here."""
    count, record = cell.n_components, dict[str, Any]()
    if isinstance(cell, LatentCell):
        record["items"] = [
            {
                "column": str(item.column.name),
                "lookup": item.lookup.tolist(),
                "exact": item.exact.tolist(),
                "knots": item.knots(shape).tolist(),
            }
            for item, shape in zip(cell.items, arrays["shape"][0], strict=True)
        ]
        kind = "latent"
    elif cell.family in ("poisson", "negative_binomial"):
        kind = "counts"
    elif cell.family in ("categorical", "univariate", "normal", "location"):
        kind, p = "normal", len(cell.numeric)
        spread = arrays.get("covariance", arrays.get("variance", np.empty(0)))
        arrays = {
            "probability": arrays.get("probability", np.ones(count)).reshape(count, -1),
            "mean": arrays.get("mean", np.empty(0)).reshape(count, cell.n_combinations, p),
            "covariance": spread.reshape(count, p, p),
        }
    else:
        raise DataError(f"The scoring page cannot hold the {cell.family} family.")
    for key, columns in (("numeric", cell.numeric), ("categorical", cell.categorical)):
        record[key] = [str(column.name) for column in columns]
    return record | {"kind": kind} | {name: array.tolist() for name, array in arrays.items()}


def write_scoring_page(
    model: Multimix,
    path: str | PathLike[str],
    *,
    title: str = "Which cluster?",
    first: Sequence[Hashable] = (),
) -> None:
    """The page gives `predict_proba` for one row. It asks the columns in `first` first."""
    mixture = mixture_of(model).smoothed
    schema = mixture.schema
    record = {
        "fields": [_field(c, schema) | _usual_range(mixture, c) for c in schema.columns],
        "first": list(map(str, first)),
        "adjusters": _terms(schema.adjusters, required=False),
        "covariates": _terms(schema.covariates, required=True),
        "membership": {name: array.tolist() for name, array in mixture.arrays[0].items()},
        "cells": [_cell(cell, arrays) for cell, arrays in mixture.cell_arrays()],
        "cluster_of": mixture.cluster_of.tolist(),
        "labels": model.naming_.labels,
        "order": model.naming_.order,
    }
    write_text(render("score.html", title=title, model=record), path)
