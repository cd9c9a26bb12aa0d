"""`read_table`: files as people save them, to one clean DataFrame."""

from collections import Counter
from collections.abc import Collection
from os import PathLike
from pathlib import Path

import pandas as pd

from multimix.base import limits
from multimix.base.errors import DataError, quoted, require_table
from multimix.files.reading import formats, labelled
from multimix.files.reading.values import Cleaner

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(
    path: str | PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    missing: Collection[object] = (),
    real: Collection[object] = (),
    text: Collection[str] = (),
    categorical: Collection[str] = (),
    continuous: Collection[str] = (),
    ordinal: Collection[str] = (),
    inferred: Collection[str] = (),
    others_as_text: bool = False,
) -> pd.DataFrame:
    """Read delimited text (also compressed), or an Excel, Parquet, SPSS, Stata or SAS file.

    The separator, decimal mark and header row are found unless given; `header_row` counts from
    1, and 0 means that there is none. `missing` adds codes such as -99, or "age=99" for one
    column, and `real` likewise names answers that look like such codes.

    Columns in `text` stay as written, and so do the codes in `categorical`. Those in `ordinal`
    may mix numbers and words, and those in `continuous` must be numbers. With `others_as_text`,
    all other columns stay as written, except those in `inferred`.

    Where the file is ambiguous, a `DataError` names the cause and the option that settles it.
    `frame.attrs` has `notes` on what was skipped or merged, and a `codebook` of labels, if any.
    """
    path = Path(path)
    require_table(path)
    if decimal not in (None, ".", ","):
        raise DataError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    roles = {"auto": inferred, "categorical": categorical, "ordinal": ordinal}
    roles |= {"continuous": continuous, "text": text}
    cleaner = Cleaner(decimal, missing, real, roles, "text" if others_as_text else "auto")
    suffix = path.suffix.lower()
    if suffix in SPREADSHEETS:
        frame = formats.table_in_sheet(*formats.sheet_cells(path, sheet)[1:], header_row, cleaner)
    elif suffix in (".parquet", ".pq") or path.is_dir():
        frame = formats.read_parquet(path, cleaner)
    elif suffix in labelled.READERS:
        frame = labelled.read_labelled(path, encoding, cleaner)
    else:
        frame = formats.read_delimited(path, sep, encoding, header_row, cleaner)
    limits.within(limits.MAX_ROWS, len(frame), "rows")
    if twice := [name for name, count in Counter(frame.columns).items() if count > 1]:
        raise DataError(f"More than one column is named {quoted(twice)}. Rename one.")
    if frame.empty:
        raise DataError(f"{str(path)!r} has no rows of data.")
    cleaner.bind(list(frame.columns))
    return cleaner.clean(frame)
