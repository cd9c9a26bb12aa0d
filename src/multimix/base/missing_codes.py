"""Numbers that look like codes for a missing value, such as -99, or 9 beside items of 1 to 5."""

from collections.abc import Mapping, Sequence
from shlex import quote

import numpy as np

from multimix.base.errors import DataError, quoted
from multimix.base.levels import level_text

_NINES = [10**digits - less for digits in range(2, 10) for less in (1, 2, 3, 4, 5)]
_REPEATS = [int(digit * length) for digit in "678" for length in range(2, 8)]
_LARGE = {*_NINES, *_REPEATS, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99}
_LOW = {*(-code for code in _LARGE), *range(-9, 0)}
_HIGH = {*_LARGE, 7, 8, 9}
_LONGEST_SCALE = 12


def suspect_codes(x: np.ndarray) -> list[float]:
    """Customary codes at either end of a column that stand apart from its other values."""
    if not len(x) or (np.fmin.reduce(x) not in _LOW and np.fmax.reduce(x) not in _HIGH):
        return []
    values, counts = np.unique(x[np.isfinite(x)], return_counts=True)
    low = next((at for at, value in enumerate(values) if value not in _LOW), len(values))
    high = next((at for at, value in enumerate(values[::-1]) if value not in _HIGH), len(values))
    # The longest run of codes that stands apart, so that one code does not hide another.
    inner = slice(0, max(len(values) - high, low + 1))
    below = (n for n in range(low, 0, -1) if _apart_below(values[inner], counts[inner], n))
    first = next(below, 0)
    above = (n for n in range(high, 0, -1) if _apart_above(values[first:], counts[first:], n))
    return [*values[:first].tolist(), *values[len(values) - next(above, 0) :].tolist()]


def _far(gap: float, rest: np.ndarray, counts: np.ndarray, rows: int) -> bool:
    """Farther than a tail would reach. One row alone, or few rows to go by, take a wider gap."""
    return counts.sum() >= 10 and gap > np.ptp(rest) * (0.5 if rows > 2 else 3)


def _apart_below(values: np.ndarray, counts: np.ndarray, n: int) -> bool:
    codes, rest, rows = values[:n], values[n:], counts[:n].sum()
    if len(rest) < 2 or set(-codes) == set(rest[rest > 0]):  # as on a scale of -2, -1, 1, 2
        return False
    gap, step = rest[0] - codes[-1], rest[1] - rest[0]
    if codes[-1] < -9:
        return (rest[0] >= 0 and counts[n:].sum() >= 10) or _far(gap, rest, counts[n:], rows)
    if rest[0] < 0:
        return rows > 2 and _far(gap, rest, counts[n:], 1)
    if len(rest) <= _LONGEST_SCALE:
        enough_rows = counts[n] >= 5 and counts.sum() > 20
        return enough_rows and gap > step * (1.5 if rows > 2 else 3)
    # Among many values, a real negative number is near its neighbours, and no more common.
    piled = counts[:n].max() >= max(5, 4 * counts[n + (rest[0] == 0) : n + 6].max())
    alone = counts[:n].max() >= 3 and gap > rest[_LONGEST_SCALE] - rest[0]
    return alone or (piled and (gap != step or rows > 3 * counts[n]))


def _apart_above(values: np.ndarray, counts: np.ndarray, n: int) -> bool:
    codes, rest, rows = values[-n:], values[:-n], counts[-n:].sum()
    if len(rest) < 2:
        return False
    gap, steps = codes[0] - rest[-1], np.diff(rest)
    if codes[0] > 9:
        piled = counts[-n:].max() >= max(5, 3 * counts[:-n][-10:].max()) and gap > np.ptp(rest) / 50
        return gap > 3 * np.median(steps) and (piled or _far(gap, rest, counts[:-n], rows))
    # A scale stops abruptly, where counts thin out.
    if rest[0] not in (0, 1) or (steps != 1).any() or counts[-n - 1] < 5:
        return False
    if gap == 2 and rows > counts.sum() / 6:  # too common for non-answers: one category is unused
        return False
    if 9 in codes:
        return gap >= (2 if rows > 2 else 7)
    return gap >= 3 and 2 < rows < counts.sum() / 4 and counts[-n - 1] > counts.sum() / 100


def refuse_codes(found: Mapping[str, Sequence[float]], detail: str = "") -> None:
    """Stop if any column has suspect codes, and give the flag for each answer."""
    columns: dict[str, list[str]] = {}
    for name, codes in found.items():
        for code in codes:
            columns.setdefault(level_text(code), []).append(name)
    if not columns:
        return
    where = "; ".join(f"{code} in {quoted(names)}" for code, names in columns.items())
    # A small code may be a real value in another column, so it is declared by column.
    flags = " ".join(
        code if abs(float(code)) > 900 or float(code) < -9 else quote(f"{','.join(names)}={code}")
        for code, names in columns.items()
    )
    raise DataError(
        f"These values look like codes for a missing value: {where}.{detail} If they are, give "
        f"--missing {flags}. If they are real values, give --real {flags}. In Python, give "
        "`missing=` or `real=` to read_table; for select_model, put NaN in their place or give "
        "`real=`."
    )
