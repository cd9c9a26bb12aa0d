"""Between the estimator's keywords and a `ModelSpec`."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from numbers import Integral
from typing import Any

from multimix.base.arguments import as_names, require_count
from multimix.base.errors import DataError, quoted
from multimix.cells.base import Sharing
from multimix.cells.registry import family_named
from multimix.data.schema import Schema, require_columns
from multimix.data.source import Source
from multimix.data.table import Table
from multimix.data.training import training_table
from multimix.model.spec import CellSpec, ModelSpec

Settings = Mapping[str, Any]


def table_for(settings: Settings, source: Source, sample_weight: Any, covariates: Any) -> Table:
    families = settings["families"] or {}
    return training_table(
        source,
        sample_weight,
        covariates,
        settings["weight_kind"],
        categorical=as_names(settings["categorical"]),
        continuous=as_names(settings["continuous"]),
        counted=[name for name in families if "counted" in family_named(families[name]).holds],
        transforms=settings["transforms"],
    )


def spec_for(settings: Settings, schema: Schema) -> ModelSpec:
    families, common = settings["families"] or {}, as_names(settings["common"])
    shared = settings["shared_covariance"]
    if shared is None or isinstance(shared, bool):
        shared = schema.names if shared else None
    shared = as_names(shared)
    require_columns([*common, *shared, *families], schema.names)
    cells = []
    for group in _partition(schema, settings["cells"], families):
        sharing: Sharing = "none"
        if any(name in common for name in group):
            sharing = "all"
        elif any(name in shared for name in group):
            sharing = "covariance"
        columns = [schema.named[name] for name in group]
        # A constant column has become one level, whatever family was named for it.
        varies = any(not column.has_levels for column in columns)
        family = next((families[name] for name in group if name in families and varies), None)
        cells.append(CellSpec.of(columns, sharing, family))
    return ModelSpec(tuple(cells), require_count("n_components", settings["n_components"]))


def keywords_for(spec: ModelSpec, schema: Schema, given: Settings) -> dict[str, Any]:
    """The keywords that describe a model which a search found."""

    def with_sharing(sharing: Sharing) -> list[Hashable]:
        return [name for cell in spec.cells if cell.sharing == sharing for name in cell.names]

    transforms = {c.name: c.transform.spec for c in schema.numeric if c.transform}
    return {
        "n_components": spec.n_components,
        "cells": [cell.names for cell in spec.cells],
        "transforms": transforms | dict(given["transforms"] or {}) or None,
        "shared_covariance": with_sharing("covariance") or False,
        "common": with_sharing("all") or None,
    }


def _partition(schema: Schema, cells: Any, alone: Collection[Hashable]) -> list[list[Hashable]]:
    """Every modelled column in exactly one group. `cells="full"` leaves `alone` out of its cell."""
    if isinstance(cells, str) and cells == "full":
        cells = [[column.name for column in schema.numeric if column.name not in alone]]
    elif cells is None or (isinstance(cells, str) and cells == "independent"):
        cells = []
    if isinstance(cells, str) or any(isinstance(group, str | Integral) for group in cells):
        raise DataError(
            f"cells must be None, 'full' or a list of lists of columns, not {cells!r}. "
            "To have the cells chosen, use select_model(X, cells='search')."
        )
    listed = Counter(name for group in cells for name in group)
    require_columns(listed, schema.names)
    if twice := [name for name, count in listed.items() if count > 1]:
        raise DataError(f"Column {quoted(twice)} is listed more than once in cells.")
    groups = [[name for name in group if name in schema.named] for group in cells]
    rest = [[column.name] for column in schema.columns if column.name not in listed]
    return [group for group in groups if group] + rest
