"""Columns of text in Arrow, which does the work on each cell of a CSV file, read or written."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()


def as_array(series: pd.Series) -> pa.Array:
    """One contiguous array, with nulls for missing values."""
    array = pa.array(series)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def text_array(series: pd.Series) -> pa.Array:
    return as_array(series.astype("string")).cast(TEXT)


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Which cells hold the pattern. A missing cell does not."""
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))
