"""`read_table`: files as people save them, to one clean DataFrame."""

from collections import Counter
from collections.abc import Collection
from os import PathLike
from pathlib import Path

import pandas as pd

from multimix.base import limits
from multimix.base.errors import DataError, quoted, require_file
from multimix.files.reading import formats
from multimix.files.reading.values import Cleaner

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(
    path: str | PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    missing: Collection[object] = (),
    text: Collection[str] = (),
    categorical: Collection[str] = (),
    continuous: Collection[str] = (),
    others_as_text: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, SPSS or Stata file.

    The separator, decimal mark and header row are found unless given; `header_row` counts from
    1, and 0 means that there is none. `missing` adds codes such as -99. Columns in `text` stay
    as written, those in `categorical` may mix numbers and words, and those in `continuous` must
    be numbers. With `others_as_text`, all other columns stay as written.

    Where the file is ambiguous, a `DataError` names the cause and the option that settles it.
    `frame.attrs["notes"]` lists what was skipped or merged, if anything was.
    """
    path = Path(path)
    require_file(path)
    if decimal not in (None, ".", ","):
        raise DataError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    cleaner = Cleaner(decimal, missing, text, categorical, continuous, others_as_text)
    suffix = path.suffix.lower()
    if suffix in _SPREADSHEETS:
        frame = formats.read_spreadsheet(path, sheet, header_row, cleaner)
    elif suffix in (".parquet", ".pq"):
        frame = formats.read_parquet(path)
    elif suffix in (".sav", ".zsav", ".dta"):
        frame = formats.read_labelled(path, encoding, cleaner)
    else:
        frame = formats.read_delimited(path, sep, encoding, header_row, cleaner)
    limits.within(limits.MAX_ROWS, len(frame), "rows")
    if twice := [name for name, count in Counter(frame.columns).items() if count > 1]:
        raise DataError(f"More than one column is named {quoted(twice)}. Rename one.")
    if frame.empty:
        raise DataError(f"{str(path)!r} has no rows of data.")
    return cleaner.clean(frame)
