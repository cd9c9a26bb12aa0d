"""`model.json`. docs/library.md describes the format; a change to it needs a new version."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

import multimix
from multimix.base.errors import DataError, require_file
from multimix.base.levels import plain
from multimix.cells.registry import make_cell
from multimix.data.columns import Categorical, Column, Numeric
from multimix.data.covariates import Design
from multimix.data.schema import Schema
from multimix.data.transforms import Transform
from multimix.files.writing import write_text
from multimix.model.mixture import Mixture
from multimix.model.structure import build_engine
from multimix.model.uncertainty.summary import errors_within, standard_errors

if TYPE_CHECKING:
    from multimix.model.estimator import Multimix

Model = TypeVar("Model", bound="Multimix")
FORMAT, VERSION = "multimix-model", 1
_RESULTS = (
    "log_likelihood",
    "n_iter",
    "converged",
    "n_starts",
    "n_starts_at_best",
    "caveats",
    "missing_codes",
)
_BY_COLUMN = ("transforms", "families")  # stored as pairs, since a JSON key cannot be a number


def _plain(value: Any) -> Any:
    if isinstance(value, Transform):
        return value.spec
    return list(value) if hasattr(value, "__iter__") else plain(value)


def _schema_record(schema: Schema) -> dict[str, Any]:
    kinds = {Numeric: "continuous", Categorical: "categorical"}
    columns = [{"kind": kinds[type(column)]} | asdict(column) for column in schema.columns]
    return {"names": schema.names, "by_name": schema.by_name, "columns": columns}


def _column(kind: str, **fields: Any) -> Column:
    if kind == "categorical":
        fields["levels"] = tuple(fields["levels"])
        return Categorical(**fields)
    fields["transform"] = Transform.parse(fields["transform"])
    return Numeric(**fields)


def _schema(record: Mapping[str, Any]) -> Schema:
    columns = tuple(_column(**fields) for fields in record["columns"])
    for kind in (Numeric, Categorical):
        positions = [column.position for column in columns if isinstance(column, kind)]
        if positions != list(range(len(positions))):  # the kernels trust them
            raise ValueError("its column positions are out of order")
    return Schema(tuple(record["names"]), columns, record["by_name"])


def save(model: "Multimix", path: str | PathLike[str]) -> None:
    mixture, design, settings = model.mixture_, model.design_, model.get_params()
    for name in _BY_COLUMN:
        settings[name] = settings[name] and list(settings[name].items())
    if not isinstance(settings["random_state"], Integral):
        settings["random_state"] = None
    del settings["n_jobs"]
    errors = None
    if errors_within(model, seconds=1.0):
        values, notes = standard_errors(model)
        errors = [note or value for value, note in zip(values, notes, strict=True)]
    record = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"multimix {multimix.__version__}",
        "settings": settings,
        **{name: getattr(model, f"{name}_") for name in _RESULTS},
        "schema": _schema_record(model.schema_),
        "covariates": design and vars(design) | {"schema": _schema_record(design.schema)},
        "sizes": mixture.sizes,
        "row_weight": model.row_weight_,
        "membership": mixture.arrays[0],
        "cells": [
            {"family": cell.family, "columns": names, "sharing": cell.sharing, "parameters": own}
            for (cell, own), names in zip(mixture.cell_arrays(), model.cells_, strict=True)
        ],
        "standard_errors": errors,
        "bins": model.bins_,
    }
    write_text(json.dumps(record, indent=1, default=_plain, allow_nan=False) + "\n", path)


def load(model: Model, path: str | PathLike[str]) -> Model:
    require_file(Path(path))
    name = repr(str(path))
    try:
        record = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise DataError(f"{name} is truncated, or is not a model file: {error}") from None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise DataError(f"{name} is not a multimix model file.")
    if record.get("version") != VERSION:
        raise DataError(
            f"{name} has format version {record.get('version')}, and this release reads up to "
            f"version {VERSION}. It comes from a newer multimix: upgrade to open it."
        )
    try:
        _fill(model, record)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise DataError(f"The model file {name} is damaged: {error!r}") from None
    return model


def _fill(model: "Multimix", record: dict[str, Any]) -> None:
    settings, schema, design = record["settings"], _schema(record["schema"]), record["covariates"]
    model.set_params(
        **settings | {name: settings[name] and dict(settings[name]) for name in _BY_COLUMN}
    )
    if design is not None:
        terms = np.array(design["center"]), np.array(design["whitening"])
        design = Design(_schema(design["schema"]), tuple(design["incomplete"]), *terms)
    sizes = np.array(record["sizes"], dtype=float)
    cells = [
        make_cell(
            [schema.named[name] for name in cell["columns"]],
            len(sizes),
            cell["sharing"],
            cell["family"],
        )
        for cell in record["cells"]
    ]
    engine = build_engine(cells, schema, design)
    stored = [record["membership"], *(cell["parameters"] for cell in record["cells"])]
    params = engine.pack(
        [{name: np.array(a, dtype=float) for name, a in own.items()} for own in stored]
    )
    if params.shape != (engine.n_slots,) or not np.isfinite(params).all():
        raise ValueError("its parameters do not match its cells")
    model.restore(schema, design, Mixture(engine, params, sizes), record["row_weight"])
    for name in _RESULTS:
        setattr(model, f"{name}_", record[name])
    model.training_, model.bins_ = None, record["bins"]
    if (errors := record["standard_errors"]) is not None:
        notes = [error if isinstance(error, str) else "" for error in errors]
        model.errors_ = np.array([np.nan if isinstance(e, str) else e for e in errors]), notes
