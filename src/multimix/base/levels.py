"""How a level or a column name is spelled."""

import re
import unicodedata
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


def fold(name: object) -> str:
    """Names that differ only in case, spacing or Unicode form are the same."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split()).casefold()


def level_key(text: str) -> str:
    """As `fold`, except that genotypes such as AA, Aa and aa do differ."""
    return text.strip() if re.fullmatch(r"(?i)(?:([a-z])\1)+", text.strip()) else fold(text)


class Codebook(dict[str, dict[str, Any]]):
    """By column: its `label`, and its `codes` as a map from a code's text to its label."""

    def __deepcopy__(self, memo: Any) -> "Codebook":
        return self  # pandas copies a frame's attrs at every step, and this one is never changed
