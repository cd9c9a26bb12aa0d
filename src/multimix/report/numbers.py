"""Numbers as a reader wants them."""

import math
from typing import Any

import pandas as pd

BLANK = "–"


def number(value: Any, digits: int = 3) -> str:
    """At least so many significant digits, and never fewer than the whole part."""
    if pd.isna(value):
        return BLANK
    if value == 0 or not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def digits_for(values: Any, spread: float) -> int:
    """Enough digits to show differences of a tenth of `spread` among these values."""
    size = max(map(abs, values))
    return min(15, max(3, math.floor(math.log10(size / spread)) + 2)) if size > 0 < spread else 3


def fixed(value: Any, decimals: int = 3) -> str:
    return BLANK if pd.isna(value) else f"{value:z,.{decimals}f}"


def percent(value: Any, decimals: int = 0) -> str:
    return BLANK if pd.isna(value) else f"{value:.{decimals}%}"


def p_value(value: Any) -> str:
    return "< 0.001" if value < 0.001 else fixed(value)


def interval(lower: Any, upper: Any, digits: int = 3) -> str:
    return BLANK if pd.isna(lower) else f"{number(lower, digits)} to {number(upper, digits)}"


def in_words(items: Any) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last
