"""Write files whole or not at all, and CSVs that a spreadsheet opens as text."""

import functools
import gzip
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from multimix.base import limits
from multimix.base.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

_SHEET_ROWS = 2**20 - 1
UNDATED = datetime(2000, 1, 1)  # for formats that must hold a date


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes `path`'s place only once it is complete."""
    path = Path(path).resolve()  # through a link, not in its place
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(text: str, path: str | os.PathLike[str]) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(content: Any, path: str | os.PathLike[str]) -> None:
    write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", path)


def write_parquet(frame: "pd.DataFrame", path: str | os.PathLike[str]) -> None:
    with replacing(path) as partial:
        frame.to_parquet(partial)


def stream_csv(frame: "pd.DataFrame", stream: BinaryIO, sep: str = ",") -> None:
    from multimix.files.csv_text import csv_blocks  # jobs that only copy files start without pandas

    stream.writelines(csv_blocks(frame, sep))


def write_csv(frame: "pd.DataFrame", path: str | os.PathLike[str], sep: str = ",") -> None:
    with replacing(path) as partial, partial.open("wb") as stream:
        stream_csv(frame, stream, sep)


def _write_gzip(frame: "pd.DataFrame", path: Path) -> None:
    with replacing(path) as partial, gzip.open(partial, "wb", compresslevel=3) as stream:
        stream_csv(frame, cast(BinaryIO, stream))


@contextmanager
def new_workbook(path: Path) -> Iterator[Any]:
    """An XlsxWriter workbook in which text stays text, with the same bytes on every run."""
    import xlsxwriter

    options = {"nan_inf_to_errors": True, "remove_timezone": True}
    with (
        replacing(path) as partial,
        xlsxwriter.Workbook(partial, options | {"default_date_format": "yyyy-mm-dd"}) as book,
    ):
        book.set_properties({"created": UNDATED})
        yield book


def new_sheet(book: Any, name: str) -> Any:
    sheet = book.add_worksheet(name)
    # Whatever the options, `write` would take text such as {=A1} for a formula.
    sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell) if cell[2] else 0)
    return sheet


def add_sheet(book: Any, name: str, frame: "pd.DataFrame") -> Any:
    limits.within(_SHEET_ROWS, len(frame), "rows in a workbook")
    sheet = new_sheet(book, name)
    sheet.write_row(0, 0, list(map(str, frame.columns)), book.add_format({"bold": True}))
    for at, row in enumerate(frame.astype(object).where(frame.notna(), None).to_numpy(), 1):
        sheet.write_row(at, 0, row)
    sheet.freeze_panes(1, 0)
    return sheet


def _write_workbook(frame: "pd.DataFrame", path: Path) -> None:
    with new_workbook(path) as book:
        add_sheet(book, "Sheet1", frame)


def writer_for(path: Path) -> Callable[["pd.DataFrame", Path], None]:
    """For the format that the extension names."""
    if path.name.lower().endswith(".csv.gz"):
        return _write_gzip
    writers: dict[str, Any] = {".csv": write_csv, ".xlsx": _write_workbook}
    writers[".tsv"] = functools.partial(write_csv, sep="\t")
    writers |= {".parquet": write_parquet, ".txt": write_csv, "": write_csv}
    if path.suffix.lower() not in writers:
        raise DataError(f"{path.name!r} must end in .csv, .csv.gz, .tsv, .xlsx or .parquet.")
    return writers[path.suffix.lower()]
