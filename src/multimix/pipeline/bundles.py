"""Nested results in one `.npz` file: arrays as they are, and the rest as JSON.

Nothing is pickled, so reading a bundle cannot run code.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from multimix.files.writing import replacing


def _column_record(column: pd.Series | pd.Index) -> dict[str, Any]:
    """Numbers and text keep their type. Anything else becomes a column of Python objects."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufmM":
        return {"data": column.to_numpy()}
    typed = column.dtype.kind in "biuf" or isinstance(column.dtype, pd.StringDtype)
    return {"data": column.tolist(), "dtype": column.dtype.name if typed else "object"}


def _frame_record(frame: pd.DataFrame) -> dict[str, Any]:
    return {
        "index": _column_record(frame.index) | {"name": frame.index.name},
        "names": _column_record(frame.columns) | {"name": frame.columns.name},
        "columns": [_column_record(column) for _, column in frame.items()],
    }


def _frame(record: dict[str, Any]) -> pd.DataFrame:
    index = pd.Index(**record["index"])
    columns = {at: pd.Series(**column, index=index) for at, column in enumerate(record["columns"])}
    return pd.DataFrame(columns, index).set_axis(pd.Index(**record["names"]), axis=1)


def write_bundle(content: Any, path: Path) -> None:
    """`content` is plain data, with arrays and DataFrames anywhere inside."""
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, pd.DataFrame):
            return {"$frame": _frame_record(value)}
        if isinstance(value, np.ndarray) and value.dtype != object:
            name = str(len(arrays))
            arrays[name] = value
            return {"$array": name}
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        return None if value is pd.NA else str(value)  # such as a date that names a row

    text = json.dumps(content, default=encode).encode()
    with replacing(path) as partial:
        np.savez(partial, json=np.frombuffer(text, np.uint8), **arrays)


def read_bundle(path: Path) -> Any:
    with np.load(path, allow_pickle=False) as arrays:

        def decode(record: dict[str, Any]) -> Any:
            if "$array" in record:
                return arrays[record["$array"]]
            return _frame(record["$frame"]) if "$frame" in record else record

        return json.loads(arrays["json"].tobytes(), object_hook=decode)
