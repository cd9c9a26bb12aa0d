"""Find the cell families in this folder, and the one that suits some columns."""

import pkgutil
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path

from multimix.base.errors import DataError, quoted
from multimix.cells.base import Cell, Sharing
from multimix.data.columns import Column, Numeric


@cache
def families() -> dict[str, type[Cell]]:
    found = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        for value in vars(import_module(f"{__package__}.{module.name}")).values():
            if isinstance(value, type) and issubclass(value, Cell) and hasattr(value, "family"):
                found[value.family] = value
    return found


def family_named(name: str) -> type[Cell]:
    if name not in families():
        raise DataError(f"Unknown cell family {name!r}. Choose from {quoted(families())}.")
    return families()[name]


@cache
def automatic_family(n_numeric: int, n_categorical: int) -> type[Cell] | None:
    suited = (f for f in families().values() if f.automatic and f.accepts(n_numeric, n_categorical))
    return next(suited, None)


def make_cell(
    columns: Sequence[Column], n_clusters: int, sharing: Sharing = "none", name: str | None = None
) -> Cell:
    n_numeric = sum(isinstance(column, Numeric) for column in columns)
    counts = n_numeric, len(columns) - n_numeric
    family = automatic_family(*counts) if name is None else family_named(name)
    if family is None or not family.accepts(*counts):
        raise DataError(
            f"No {name + ' ' if name else ''}cell holds {counts[0]} continuous and {counts[1]} "
            f"categorical columns ({quoted(column.name for column in columns)}). "
            "Beside continuous columns, a cell takes at most one categorical column."
        )
    return family(columns, n_clusters, sharing)
