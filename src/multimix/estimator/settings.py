"""Between the estimator's keywords and a `ModelSpec`."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any

from multimix.base.arguments import as_names, require_count
from multimix.base.errors import DataError, quoted
from multimix.cells.base import Sharing
from multimix.cells.latent.items import default_margin
from multimix.cells.registry import default_family, family_named
from multimix.data.grading import graded
from multimix.data.schema import Schema, require_columns
from multimix.data.source import Source
from multimix.data.table import Table
from multimix.data.training import training_table
from multimix.model.mixture import FittedMixture
from multimix.model.spec import CellSpec, ModelSpec

Settings = Mapping[str, Any]


def table_for(
    settings: Settings,
    source: Source,
    sample_weight: Any,
    covariates: Any,
    partitions: Sequence[Any],
) -> Table:
    """The training rows, with every column of a latent cell in any of `partitions` graded."""
    families, ordinal = settings["families"] or {}, settings["ordinal"]
    table = training_table(
        source,
        sample_weight,
        covariates,
        settings["weight_kind"],
        categorical=as_names(settings["categorical"]),
        continuous=as_names(settings["continuous"]),
        counted=[name for name in families if "counted" in family_named(families[name]).holds],
        transforms=settings["transforms"],
        ordinal=ordinal if isinstance(ordinal, Mapping) else dict.fromkeys(as_names(ordinal)),
    )
    latent = {name for name in families if "ordered" in family_named(families[name]).holds}
    latent |= {column.name for column in table.schema.numeric if column.kind == "ordered"}
    if not latent:
        return table
    groups = [g for cells in partitions for g in _partition(table.schema, cells, families)]
    names = latent.union(*(group for group in groups if not latent.isdisjoint(group)))
    return graded(table, source, names)


def named_scales(settings: Settings) -> dict[Hashable, str]:
    """The margins that the user fixed for a latent cell, by name or through a transform."""
    transforms = (settings["transforms"] or {}).items()
    named = {name: scale for name, scale in transforms if isinstance(scale, str)}
    return named | dict(settings["margins"] or {})


def spec_for(settings: Settings, schema: Schema) -> ModelSpec:
    families, common = settings["families"] or {}, as_names(settings["common"])
    shared, options = settings["shared_covariance"], settings["cell_options"] or {}
    if shared is None or isinstance(shared, bool):
        shared = schema.names if shared else None
    shared, scales = as_names(shared), named_scales(settings)
    require_columns([*common, *shared, *families, *options, *scales], schema.names)
    cells = []
    for group in _partition(schema, settings["cells"], families):
        sharing: Sharing = "none"
        if any(name in common for name in group):
            sharing = "all"
        elif any(name in shared for name in group):
            sharing = "covariance"
        columns = [schema.named[name] for name in group]
        family = next((families[name] for name in group if name in families), None)
        if len(columns) == 1 and columns[0].has_levels and family != "latent":
            family = None  # a constant column has become one level, whatever family was named
        cell = CellSpec.of(columns, sharing, family)
        chosen = dict(next((options[name] for name in group if name in options), {}))
        if "margins" in family_named(cell.family).default_options:
            chosen["margins"] = tuple(scales.get(c.name, default_margin(c)) for c in columns)
        cells.append(cell._replace(options=tuple(chosen.items())))
    count = require_count("n_components", settings["n_components"])
    return ModelSpec(
        tuple(cells), count + require_count("extra_components", settings["extra_components"], 0)
    )


def keywords_for(mixture: FittedMixture) -> dict[str, Any]:
    """The keywords that describe a model which a search found."""
    cells = mixture.spec.cells
    families, options, margins = {}, {}, dict[Hashable, str]()
    for cell, built in zip(cells, mixture.cells, strict=True):
        chosen = dict(cell.options)
        if "margins" in chosen:
            margins |= dict(zip(cell.names, chosen.pop("margins"), strict=True))
        if chosen or type(built) is not default_family(tuple(c.kind for c in built.columns)):
            families[cell.names[0]] = cell.family
        if chosen:
            options[cell.names[0]] = chosen

    def with_sharing(sharing: Sharing) -> list[Hashable]:
        return [name for cell in cells if cell.sharing == sharing for name in cell.names]

    return {
        "n_components": mixture.n_clusters,
        "extra_components": mixture.n_components - mixture.n_clusters,
        "cells": [cell.names for cell in cells],
        "families": families or None,
        "cell_options": options or None,
        "margins": margins or None,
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
