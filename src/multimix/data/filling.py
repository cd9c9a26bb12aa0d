"""Put values into the holes of a copy of the user's table, keeping its form."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from multimix.data.columns import Categorical, Column
from multimix.data.schema import Schema
from multimix.data.source import Source
from multimix.data.table import Table


def filled(
    source: Source, schema: Schema, table: Table, values: Mapping[Column, np.ndarray]
) -> Any:
    """`values` has an entry per missing value of `table`: a number in the user's units, or a code.

    A level unseen in training is missing in `table`, but it was observed and so it stays.
    """
    frame, where = source.as_frame().copy(deep=False), schema.positions(source)
    for column, own in values.items():
        series = frame.iloc[:, where[column.name]]
        holes = series.isna().to_numpy()
        if not holes.any():
            continue
        own = own[holes[table.missing(column)]]
        if isinstance(column, Categorical):
            series = _with_levels(series, holes, column.decode(own))
        else:
            numbers = source.column(where[column.name]).numbers.astype(float)
            numbers[holes] = own
            series = pd.Series(numbers, index=series.index)
        frame.isetitem(where[column.name], series)
    return frame.copy() if source.frame is not None else frame.to_numpy(copy=True)


def _with_levels(series: pd.Series, holes: np.ndarray, levels: np.ndarray) -> pd.Series:
    result = series.copy()
    try:
        result.iloc[np.flatnonzero(holes)] = levels
    except (TypeError, ValueError):  # the column's type cannot hold them, as when it is all NaN
        result = series.astype(object)
        result.iloc[np.flatnonzero(holes)] = levels
    return result
