"""Readers of text, spreadsheets and Parquet. The index of each result numbers the file's rows."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from multimix.base.errors import DataError, quoted
from multimix.base.levels import level_text
from multimix.files.reading import layout
from multimix.files.reading.values import Cleaner
from multimix.files.text import TEXT

_HEAD_CHARACTERS = 2**21
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OPENERS[".zst"] = pa.input_stream


@contextmanager
def as_format(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:  # each reader has errors of its own
        raise DataError(f"{str(path)!r} cannot be read as {what}: {error}") from error


def _content(path: Path) -> bytes:
    with as_format(path, "text"):
        if path.suffix.lower() != ".zip":
            with _OPENERS.get(path.suffix.lower(), lambda path: path.open("rb"))(path) as stream:
                return stream.read()
        with zipfile.ZipFile(path) as archive:
            names = [n for n in archive.namelist() if n[-1] != "/" and "__MACOSX" not in n]
            if len(names) != 1:
                raise DataError(f"{str(path)!r} should hold one file, and holds {quoted(names)}.")
            return archive.read(names[0])


def read_delimited(
    path: Path, sep: str | None, encoding: str | None, header_row: int | None, cleaner: Cleaner
) -> pd.DataFrame:
    advice = "Name its encoding, such as --encoding cp1252 or --encoding utf-16."
    try:
        text = io.TextIOWrapper(io.BytesIO(_content(path)), encoding or "utf-8").read()
    except (UnicodeError, LookupError) as error:
        raise DataError(
            f"{str(path)!r} is not {encoding or 'UTF-8'} text ({error}). {advice}"
        ) from None
    cleaner.starts_with_mark, text = text.startswith("\ufeff"), text.removeprefix("\ufeff")
    start = text[:_HEAD_CHARACTERS]
    if "\0" in start:
        raise DataError(f"{str(path)!r} holds null bytes, so it is not plain text. {advice}")
    sep = {"tab": "\t", r"\t": "\t", "space": " "}.get(sep or "", sep)
    sep = sep or layout.find_separator(start)
    if sep == " ":
        text = layout.single_spaced(text)
        start = text[:_HEAD_CHARACTERS]
        cleaner.markers.append("*")  # as Mplus writes it
    if len(sep.encode()) != 1:
        raise DataError(f"--sep takes one character, 'tab' or 'space', not {sep!r}.")
    rows, starts = layout.head(start, sep)
    names, first = layout.locate(rows, header_row, cleaner.notes)
    cleaner.separator, cleaner.point_may_group = sep, sep == ";"
    # Exports often end each line of data, or only the header, with one more separator.
    below = [row for row in rows[first:] if any(row)]
    if below and all(len(row) == len(names) + 1 and not row[-1] for row in below):
        names.append("")
    elif below and not names[-1] and all(len(row) == len(names) - 1 for row in below):
        names.pop()
    elif below and len({row[0] for row in below if len(row) == len(names) + 1}) == len(below):
        names.insert(0, "")  # R gives its row names no heading
    content = text[starts[first] :].encode() + b"\n"
    del text
    grid = _grid(content, sep, len(names), first)
    numbers = np.arange(len(grid[0])) + first + 1
    if len(names) > 1 and not np.trim_zeros(filled := layout.filled_rows(grid), "b").all():
        # A line of only separators is a row, and a blank line is not. Arrow reads both alike.
        grid, lines = _grid(content, sep, len(names), first, skip_blank=True), numbers[filled]
        numbers = np.append(first, lines)[layout.filled_rows(grid).cumsum()]
    return layout.trimmed(grid, names, numbers)


def _grid(
    content: bytes, sep: str, width: int, lines_above: int, skip_blank: bool = False
) -> list[pa.Array]:
    ragged, columns = [], [str(at) for at in range(width)]

    def on_ragged_row(row: Any) -> str:
        if not row.text.replace(sep, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=columns, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=sep,
                newlines_in_values=True,
                ignore_empty_lines=skip_blank,
                invalid_row_handler=on_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, TEXT)),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise DataError(f"The file cannot be read as a table: {error}") from None
        row = ragged[0]
        raise DataError(
            f"Row {row.number + lines_above} has {row.actual_columns} field(s) where the header "
            f"has {width}: {row.text[:60]!r}. Mend or remove it, or give --sep or --header-row."
        ) from None
    grid = [pc.utf8_trim_whitespace(column).combine_chunks() for column in table.columns]
    # An open quote in the last column takes in the rest of the file without any error.
    last_cell = grid[-1][-1].as_py() if len(table) else ""
    if "\n" in last_cell and last_cell.count(sep) >= width - 1 and content.count(b'"') % 2:
        raise DataError(f"Row {len(table) + lines_above} opens a quote that is never closed.")
    return grid


def sheet_cells(path: Path, sheet: str | None) -> tuple[str, list[list[Any]], list[Any]]:
    """The sheet's name, its values and its merged ranges."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with as_format(path, "a spreadsheet"), CalamineWorkbook.from_path(path) as book:
        if sheet is None:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            used = [
                name
                for name in shown
                if book.get_sheet_by_name(name, load_merged_cells=False).height
            ]
            if len(used) > 1:
                raise DataError(
                    f"The workbook has the sheets {quoted(used)}. Choose one with --sheet."
                )
            sheet = (used or book.sheet_names)[0]
        elif sheet not in book.sheet_names:
            raise DataError(
                f"There is no sheet {sheet!r}. The sheets are {quoted(book.sheet_names)}."
            )
        has_ranges = path.suffix.lower() != ".ods"  # there, the reader cannot find merged cells
        page = book.get_sheet_by_name(sheet, load_merged_cells=has_ranges)
        cells = page.to_python(skip_empty_area=False)
        merged = (page.merged_cell_ranges or []) if has_ranges else []
    return sheet, cells, merged


def table_in_sheet(
    cells: list[list[Any]], merged: list[Any], header_row: int | None, cleaner: Cleaner
) -> pd.DataFrame:
    rows = [[level_text(cell).strip() for cell in row] for row in cells]
    _fill_merged(rows, merged, across_from=len(rows))  # a title must not become a full row
    names, first = layout.locate(rows[: layout.HEAD_ROWS], header_row, cleaner.notes)
    _fill_merged(rows, merged, across_from=first)
    cleaner.point_is_decimal = True
    grid = [pa.array([row[at] for row in rows[first:]], TEXT) for at in range(len(names))]
    return layout.trimmed(grid, names, np.arange(first, len(rows)) + 1)


def _fill_merged(rows: layout.Rows, merged: list[Any], across_from: int) -> None:
    """A merged range stores its value in its first cell alone. A note across the page stays so."""
    for (top, left), (bottom, right) in merged:
        if top < len(rows) and left < len(rows[top]):
            across = top >= across_from and right - left + 1 < len(rows[top])
            for row in rows[top : bottom + 1]:
                span = slice(left, (right if across else left) + 1)
                row[span] = [rows[top][left]] * len(row[span])


def numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.rename(columns=lambda name: str(name).strip()).set_axis(range(1, len(frame) + 1))


def read_parquet(path: Path, cleaner: Cleaner) -> pd.DataFrame:
    """One file, or a folder of parts."""
    with as_format(path, "Parquet"):
        table = pyarrow.parquet.read_table(path)
        frame = table.to_pandas()
    for field in table.schema:
        if pa.types.is_nested(field.type) and field.name in frame:
            texts = [None if cell is None else str(cell) for cell in table[field.name].to_pylist()]
            frame[field.name], cleaner.set_aside[field.name] = texts, "nested"
    index = [name for name in frame.index.names if name is not None and name not in frame]
    cleaner.set_aside |= dict.fromkeys(map(str, index), "the file's index")
    return numbered(frame.reset_index(index) if index else frame)
