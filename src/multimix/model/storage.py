"""`model.json`. docs/library.md describes the format; a change to it needs a new version."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import multimix
from multimix.base.errors import DataError, require_file
from multimix.base.levels import plain
from multimix.base.naming import Naming
from multimix.data.columns import Categorical, Column, Numeric
from multimix.data.grid import Grid
from multimix.data.schema import Covariates, Schema
from multimix.data.table import Survey
from multimix.data.transforms import Transform
from multimix.files.writing import write_text
from multimix.model.migrations import VERSION, migrated
from multimix.model.mixture import FitRecord, FittedMixture
from multimix.model.spec import ModelSpec

FORMAT = "multimix-model"


class SavedModel(NamedTuple):
    mixture: FittedMixture
    settings: dict[str, Any]  # the estimator's parameters
    caveats: list[str]
    errors: tuple[np.ndarray, list[str]] | None  # standard errors, and why some are NaN
    bins: dict[str, Any] | None  # a discretizer's cut points
    missing_codes: list[Any]  # of the training file
    naming: Naming


def save(saved: SavedModel, path: str | PathLike[str]) -> None:
    mixture, survey = saved.mixture, saved.mixture.survey
    # Settings by column are stored as pairs, since a JSON key cannot be a number.
    pairs = {
        name: {"pairs": list(value.items())}
        for name, value in saved.settings.items()
        if isinstance(value, Mapping)
    }
    record = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"multimix {multimix.__version__}",
        "settings": saved.settings | pairs,
        "fit": mixture.record._asdict(),
        "caveats": saved.caveats,
        "missing_codes": saved.missing_codes,
        "schema": _schema_record(mixture.schema),
        "covariates": _covariates_record(mixture.schema.covariates),
        "adjusters": _covariates_record(mixture.schema.adjusters),
        "spec": mixture.spec.record(),
        "parameters": mixture.arrays,
        "sizes": mixture.sizes,
        "cluster_of": mixture.cluster_of,
        **saved.naming.record,
        "row_weight": survey.row_weight,
        "design_effect": survey.effect,
        "design_df": survey.df if math.isfinite(survey.df) else None,
        "standard_errors": saved.errors and [n or e for e, n in zip(*saved.errors, strict=True)],
        "bins": saved.bins,
    }
    write_text(json.dumps(record, indent=1, default=_plain, allow_nan=False) + "\n", path)


def load(path: str | PathLike[str]) -> SavedModel:
    require_file(Path(path))
    name = repr(str(path))
    try:
        record = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise DataError(f"{name} is truncated, or is not a model file: {error}") from None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise DataError(f"{name} is not a multimix model file.")
    if record.get("version") not in range(1, VERSION + 1):
        raise DataError(
            f"{name} has format version {record.get('version')}, and this release reads up to "
            f"version {VERSION}. It comes from a newer multimix: upgrade to open it."
        )
    try:
        return _saved_model(migrated(record))
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise DataError(f"The model file {name} is damaged: {error!r}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Transform):
        return value.spec
    return list(value) if hasattr(value, "__iter__") else plain(value)


def _schema_record(schema: Schema) -> dict[str, Any]:
    columns = [{"kind": column.kind} | asdict(column) for column in schema.columns]
    return {
        "names": schema.names,
        "by_name": schema.by_name,
        "columns": columns,
        "codebook": schema.codebook,
    }


def _covariates_record(covariates: Covariates | None) -> dict[str, Any] | None:
    if covariates is None:
        return None
    return vars(covariates) | {"schema": _schema_record(covariates.schema)}


def _covariates(record: Mapping[str, Any] | None) -> Covariates | None:
    if record is None:
        return None
    terms = np.array(record["center"]), np.array(record["whitening"])
    return Covariates(_schema(record["schema"]), tuple(record["incomplete"]), *terms)


def _column(fields: Mapping[str, Any]) -> Column:
    if "levels" in fields:
        levels, shares = tuple(fields["levels"]), tuple(fields["shares"])
        return Categorical(fields["name"], fields["position"], levels, fields["ordered"], shares)
    parse = Grid.from_record if fields["kind"] == "ordered" else Transform.parse
    return Numeric(**{**fields, "transform": parse(fields["transform"])})


def _schema(record: Mapping[str, Any], covariates: Covariates | None = None) -> Schema:
    columns, codebook = tuple(map(_column, record["columns"])), record.get("codebook", {})
    schema = Schema(tuple(record["names"]), columns, record["by_name"], covariates, codebook)
    for alike in (schema.numeric, schema.categorical):
        if [column.position for column in alike] != list(range(len(alike))):
            raise ValueError("its column positions are out of order")  # the kernels trust them
    return schema


def _saved_model(record: dict[str, Any]) -> SavedModel:
    settings = record["settings"]
    settings |= {
        name: dict(value["pairs"]) for name, value in settings.items() if isinstance(value, dict)
    }
    schema = _schema(record["schema"], _covariates(record["covariates"]))
    schema = replace(schema, adjusters=_covariates(record["adjusters"]))
    spec = ModelSpec.from_record(record["spec"])
    engine = spec.engine(schema)
    params = engine.pack(
        [{name: np.array(a, float) for name, a in part.items()} for part in record["parameters"]]
    )
    sizes, cluster_of = np.array(record["sizes"], float), np.array(record["cluster_of"], int)
    if params.shape != (engine.n_slots,) or not np.isfinite(params).all():
        raise ValueError("its parameters do not match its cells")
    is_numbered = set(cluster_of) == set(range(len(set(cluster_of))))
    if {len(sizes), len(cluster_of)} != {spec.n_components} or not is_numbered:
        raise ValueError("its clusters do not match its components")
    design = record["design_effect"], record["design_df"] or math.inf
    survey = Survey(settings["weight_kind"], record["row_weight"], None, *design)
    fit = FitRecord(**record["fit"])
    mixture = FittedMixture(spec, schema, engine, params, sizes, cluster_of, survey, fit)
    if (errors := record["standard_errors"]) is not None:
        notes = [error if isinstance(error, str) else "" for error in errors]
        errors = np.array([np.nan if isinstance(e, str) else e for e in errors]), notes
    naming = Naming.of(mixture.n_clusters, record["cluster_names"], record["cluster_order"])
    return SavedModel(
        mixture,
        settings,
        record["caveats"],
        errors,
        record["bins"],
        record["missing_codes"],
        naming,
    )
