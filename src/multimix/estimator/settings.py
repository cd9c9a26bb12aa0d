"""Between the estimator's keywords and a `ModelSpec`."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any

from multimix.base.arguments import as_names, require_count
from multimix.base.classic import CLASSIC, LATENT_CLASSES, LATENT_PROFILES, NAMED_CELLS
from multimix.base.errors import DataError, quoted
from multimix.cells.base import Sharing
from multimix.cells.latent.items import default_margin
from multimix.cells.registry import default_family, family_named
from multimix.data.columns import Column
from multimix.data.design import with_design
from multimix.data.grading import graded
from multimix.data.schema import Schema, require_columns
from multimix.data.source import Source
from multimix.data.table import Table
from multimix.data.training import training_table
from multimix.model.mixture import FittedMixture
from multimix.model.spec import CellSpec, ModelSpec

Settings = Mapping[str, Any]
_MOST_CLASS_LEVELS = 20
_MOST_TRAITS = 8


def _classic_name(cells: Any) -> str | None:
    return cells if isinstance(cells, str) and cells in CLASSIC else None


def _kinds(settings: Settings, source: Source, partitions: Sequence[Any]) -> dict[str, Any]:
    """Latent classes take all columns as categories, and latent profiles take scales as numbers."""
    kinds = {key: as_names(settings[key]) for key in ("categorical", "continuous")}
    named = {name == LATENT_CLASSES for name in map(_classic_name, partitions) if name}
    if len(named) > 1:
        raise DataError("Latent classes and profiles have likelihoods that cannot be compared.")
    declared = {*kinds["categorical"], *kinds["continuous"]}
    declared.update(
        *(as_names(settings[key]) for key in ("ordinal", "families", "transforms", "adjust_for"))
    )
    for at, name in enumerate(source.names if named else ()):
        if name in declared or not (raw := source.column(at)).holds_numbers:
            continue
        n_values = len(raw.factors[1])
        if named == {True} and n_values > _MOST_CLASS_LEVELS:
            raise DataError(
                f"Latent classes are for categories, and column {str(name)!r} has {n_values} "
                "different numbers. Leave it out, or list it under `continuous`."
            )
        kinds["categorical" if named == {True} or n_values <= 2 else "continuous"].append(name)
    return kinds


def table_for(
    settings: Settings,
    source: Source,
    partitions: Sequence[Any],
    sample_weight: Any = None,
    covariates: Any = None,
    strata: Any = None,
    psu: Any = None,
) -> Table:
    """The training rows, with every column of a latent cell in any of `partitions` graded."""
    families, ordinal = settings["families"] or {}, settings["ordinal"]
    table = training_table(
        source,
        sample_weight,
        covariates,
        settings["weight_kind"],
        counted=[name for name in families if "counted" in family_named(families[name]).holds],
        transforms=settings["transforms"],
        ordinal=ordinal if isinstance(ordinal, Mapping) else dict.fromkeys(as_names(ordinal)),
        adjust_for=as_names(settings["adjust_for"]),
        **_kinds(settings, source, partitions),
    )
    table = with_design(table, source, strata, psu)
    if table.schema.adjusters is not None:
        return graded(table, source, table.schema.named)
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


def _plain_scales(columns: Sequence[Column], families: Collection[Hashable]) -> dict[Hashable, str]:
    """The margins that make a latent cell like a classic one, which cannot be adjusted itself."""
    return {c.name: "none" for c in columns if not c.has_levels and c.name not in families}


def _latent_options(n_columns: int) -> dict[str, Any]:
    """With the fewest traits that have as many parameters as a full covariance (Ledermann)."""
    traits = math.ceil((2 * n_columns + 1 - math.sqrt(8 * n_columns + 1)) / 2)
    return {"traits": min(traits, _MOST_TRAITS), "differ": "loadings"}


def spec_for(settings: Settings, schema: Schema) -> ModelSpec:
    families, common = settings["families"] or {}, as_names(settings["common"])
    shared, options = settings["shared_covariance"], settings["cell_options"] or {}
    if shared is None or isinstance(shared, bool):
        shared = schema.names if shared else None
    shared, scales = as_names(shared), named_scales(settings)
    require_columns([*common, *shared, *families, *options, *scales], schema.names)
    of_profiles, equal = LATENT_PROFILES.get(_classic_name(settings["cells"]) or "", ("none", None))
    cells = []
    for group in _partition(schema, settings["cells"], families):
        columns = [schema.named[name] for name in group]
        sharing: Any = "none" if columns[0].has_levels else of_profiles
        if any(name in common for name in group):
            sharing = "all"
        elif any(name in shared for name in group):
            sharing = "covariance"
        family = next((families[name] for name in group if name in families), None)
        if len(columns) == 1 and columns[0].has_levels and family != "latent":
            family = None  # a constant column has become one level, whatever family was named
        chosen = dict(next((options[name] for name in group if name in options), {}))
        if schema.adjusters is not None and family != "latent":
            scales = _plain_scales(columns, families) | scales
            family, chosen = "latent", _latent_options(len(columns))
        elif equal and len(columns) > 1:
            chosen["equal"] = equal
        elif equal == "variances" and not columns[0].has_levels:
            sharing = "covariance"
        cell = CellSpec.of(columns, sharing, family)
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
    if cells is None or (isinstance(cells, str) and cells in NAMED_CELLS):
        apart = cells in (None, "independent", LATENT_CLASSES) or cells.endswith("-zero")
        cells = [] if apart else [[c.name for c in schema.numeric if c.name not in alone]]
    if isinstance(cells, str) or any(isinstance(group, str | Integral) for group in cells):
        raise DataError(
            f"cells must be None, a list of lists of columns or one of {quoted(NAMED_CELLS, 10)}, "
            f"not {cells!r}. "
            "To have the cells chosen, use select_model(X, cells='search')."
        )
    listed = Counter(name for group in cells for name in group)
    require_columns(listed, schema.names)
    if twice := [name for name, count in listed.items() if count > 1]:
        raise DataError(f"Column {quoted(twice)} is listed more than once in cells.")
    groups = [[name for name in group if name in schema.named] for group in cells]
    rest = [[column.name] for column in schema.columns if column.name not in listed]
    return [group for group in groups if group] + rest
