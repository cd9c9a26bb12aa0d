"""Checks of arguments that several packages take."""

from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any

from multimix.base.errors import DataError

SHIFTS = (-2.0, -1.5, -1.0, -0.5, 0.5, 1.0, 1.5, 2.0)  # of unseen values, in standard deviations


def require_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def replicate_numbers(n_replicates: int | Sequence[int]) -> Sequence[int]:
    """So many replicates, or just those listed: each depends on the seed and its number alone."""
    listed = isinstance(n_replicates, Sequence)
    return n_replicates if listed else range(require_count("n_replicates", n_replicates))  # type: ignore[return-value]


def as_names(value: Any) -> list[Hashable]:
    """A list of column names from None, one name, or several."""
    return [] if value is None else [value] if isinstance(value, str | int) else list(value)
