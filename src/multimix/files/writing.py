"""Write files whole or not at all, and CSVs that a spreadsheet opens as text."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet runs a cell that starts like this, unless it is a plain number.
FORMULA = r"[=+\-@\t\r]"
_NUMBER = r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes `path`'s place only once it is complete."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(text: str, path: str | os.PathLike[str]) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(content: Any, path: str | os.PathLike[str]) -> None:
    write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", path)


def _inert(text: str) -> str:
    return f"'{text}" if re.match(FORMULA, text) and not re.fullmatch(_NUMBER, text) else text


def stream_csv(frame: "pd.DataFrame", stream: BinaryIO) -> None:
    import polars as pl

    columns = []
    for name, series in frame.items():
        if series.dtype.kind in "iufb":
            column = pl.Series(pl.from_pandas(series, nan_to_null=True))
            if series.dtype.kind == "f" and ((column % 1 == 0) & (column.abs() < 2**53)).all():
                column = column.cast(pl.Int64)  # floats only because they can be missing
        else:
            column = pl.Series(pl.from_pandas(series.astype("string")))
            risky = column.str.contains(f"^{FORMULA}") & ~column.str.contains(f"^{_NUMBER}$")
            column = ("'" + column).zip_with(risky.fill_null(False), column)
        columns.append(column.alias(_inert(str(name))))
    pl.DataFrame(columns).write_csv(stream)


def write_csv(frame: "pd.DataFrame", path: str | os.PathLike[str]) -> None:
    with replacing(path) as partial, partial.open("wb") as stream:
        stream_csv(frame, stream)
