"""The cell families, and the one that suits some columns."""

from collections.abc import Sequence
from functools import cache
from pkgutil import resolve_name

from multimix.base.errors import DataError, quoted
from multimix.cells.base import Cell
from multimix.data.columns import Column, Kind

# Each family, as "module.Class". Columns get the first default that holds them.
_DEFAULTS = (
    "categorical.CategoricalCell",
    "univariate.UnivariateCell",
    "normal.NormalCell",
    "normal.LocationCell",
    "latent.cell.LatentCell",
)
_BY_NAME_ONLY = (
    "poisson.PoissonCell",
    "negative_binomial.NegativeBinomialCell",
    # Add a family here.
)


def _imported(path: str) -> type[Cell]:
    return resolve_name(f"multimix.cells.{path}")


FAMILIES = {family.family: family for family in map(_imported, _DEFAULTS + _BY_NAME_ONLY)}


def family_named(name: str) -> type[Cell]:
    if name not in FAMILIES:
        raise DataError(f"Unknown cell family {name!r}. Choose from {quoted(FAMILIES)}.")
    return FAMILIES[name]


@cache
def default_family(kinds: tuple[Kind, ...]) -> type[Cell] | None:
    return next((family for family in map(_imported, _DEFAULTS) if family.accepts(kinds)), None)


def family_for(columns: Sequence[Column], name: str | None = None) -> type[Cell]:
    """The named family, or else the default. Raises if it cannot hold these columns."""
    kinds = tuple(column.kind for column in columns)
    family = default_family(kinds) if name is None else family_named(name)
    if family is None or (name is not None and not family.accepts(kinds)):
        n_categorical = sum(column.has_levels for column in columns)
        raise DataError(
            f"No {name + ' ' if name else ''}cell holds {len(columns) - n_categorical} continuous "
            f"and {n_categorical} categorical columns ({quoted(c.name for c in columns)}). "
            "Beside continuous columns, a cell takes at most one categorical column."
        )
    return family
