"""Put values into the holes of a copy of the user's table, keeping its form."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from multimix.data.columns import Column
from multimix.data.source import Source
from multimix.data.table import Table


def filled(source: Source, table: Table, fills: Mapping[Column, np.ndarray]) -> Any:
    """`fills` has an entry per missing value of `table`, in the user's units or levels.

    A level unseen in training is missing in `table`, but it was observed and so it stays.
    """
    frame, where = source.as_frame().copy(deep=False), table.schema.positions(source)
    for column, values in fills.items():
        series = frame.iloc[:, where[column.name]]
        holes = series.isna().to_numpy()
        if not holes.any():
            continue
        values = values[holes[table.missing(column)]]
        if column.has_levels:
            series = _with_levels(series, holes, values)
        elif source.column(where[column.name]).limits:  # entries such as <0.5 stay as written
            series = _with_levels(series, holes, np.array(list(map(str, values)), dtype=object))
        else:
            numbers = source.column(where[column.name]).numbers.astype(float)
            numbers[holes] = values
            series = pd.Series(numbers, index=series.index)
        frame.isetitem(where[column.name], series)
    return frame.copy() if source.frame is not None else frame.infer_objects().to_numpy(copy=True)


def _with_levels(series: pd.Series, holes: np.ndarray, levels: np.ndarray) -> pd.Series:
    result = series.copy()
    try:
        result.iloc[np.flatnonzero(holes)] = levels
    except (TypeError, ValueError):  # the column's type cannot hold them, as when it is all NaN
        result = series.astype(object)
        result.iloc[np.flatnonzero(holes)] = levels
    return result
