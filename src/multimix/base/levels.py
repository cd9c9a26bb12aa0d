"""How a level or a column name is spelled."""

from typing import Any

import numpy as np

MOST_CATEGORY_VALUES = 7
LIMIT = r"^([<>≤≥])=?\s*"  # the sign before a value beyond a limit, as in <0.5


def level_text(value: object) -> str:
    """One spelling for 1, 1.0 and '1', so that levels survive a trip through a file."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def plain(value: Any) -> Any:
    """A level or a column name as JSON can hold it."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else str(value)
