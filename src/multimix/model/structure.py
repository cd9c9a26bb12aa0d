"""From the user's description of a model to its cells."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any

from multimix.base import limits
from multimix.base.arguments import as_names
from multimix.base.errors import DataError, quoted
from multimix.cells.base import Cell, Sharing
from multimix.cells.registry import make_cell
from multimix.data.covariates import Design
from multimix.data.schema import Schema, require_columns
from multimix.em.engine import Engine
from multimix.em.membership import Logit, Membership, Weights


def partition(schema: Schema, cells: Any, alone: Collection[Hashable] = ()) -> list[list[Hashable]]:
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
    listed = [name for group in cells for name in group]
    require_columns(listed, schema.names)
    if len(set(listed)) < len(listed):
        twice = sorted({name for name in listed if listed.count(name) > 1}, key=str)
        raise DataError(f"Column {quoted(twice)} is listed more than once in cells.")
    groups = [[name for name in group if name in schema.named] for group in cells]
    rest = [[column.name] for column in schema.columns if column.name not in listed]
    return [group for group in groups if group] + rest


def build_cells(
    schema: Schema,
    n_clusters: int,
    cells: Any,
    shared_covariance: Any = None,
    common: Any = None,
    families: Mapping[Hashable, str] | None = None,
) -> list[Cell]:
    families, common = families or {}, as_names(common)
    if shared_covariance is None or isinstance(shared_covariance, bool):
        shared_covariance = schema.names if shared_covariance else None
    shared_covariance = as_names(shared_covariance)
    require_columns([*common, *shared_covariance], schema.names)
    built = []
    for group in partition(schema, cells, families):
        sharing: Sharing = "none"
        if any(name in common for name in group):
            sharing = "all"
        elif any(name in shared_covariance for name in group):
            sharing = "covariance"
        columns = [schema.named[name] for name in group]
        varies = any(column in schema.numeric for column in columns) if families else False
        family = next((families[name] for name in group if name in families and varies), None)
        built.append(make_cell(columns, n_clusters, sharing, family))
    return built


def build_engine(cells: Sequence[Cell], schema: Schema, design: Design | None) -> Engine:
    n_clusters = cells[0].n_clusters
    limits.within(limits.MAX_PARAMETERS, sum(cell.n_parameters for cell in cells), "parameters")
    membership: Membership = Weights(n_clusters)
    if design is not None:
        membership = Logit(n_clusters, len(schema.numeric), len(design.center))
    return Engine([membership, *cells])
