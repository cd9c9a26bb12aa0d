"""Sizes past which input is refused, before any work is done on it."""

from multimix.base.errors import DataError

MAX_ROWS = 50_000_000
MAX_COLUMNS = 2_000
MAX_LEVELS = 1_000
MAX_JOINT_LEVELS = 4_096
MAX_CELL_COLUMNS = 500
MAX_COMPONENTS = 100
MAX_TERMS = 500
MAX_PARAMETERS = 5_000_000
LEAST_ROWS_SHOWN = 5  # behind a mean or a quantile in what people share


def within(limit: int, size: int, what: str) -> None:
    if size > limit:
        raise DataError(f"Too many {what}: {size:,}, and the limit is {limit:,}.")
