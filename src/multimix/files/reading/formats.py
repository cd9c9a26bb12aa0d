"""One reader per file format. Each returns a DataFrame whose index numbers the file's rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from multimix.base.errors import DataError, quoted
from multimix.base.levels import MOST_CATEGORY_VALUES, level_text
from multimix.files.reading import layout
from multimix.files.reading.values import Cleaner
from multimix.files.text import TEXT

_HEAD_CHARACTERS = 2**21


@contextmanager
def _as_format(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:  # each reader has errors of its own
        raise DataError(f"{str(path)!r} cannot be read as {what}: {error}") from error


def read_delimited(
    path: Path, sep: str | None, encoding: str | None, header_row: int | None, cleaner: Cleaner
) -> pd.DataFrame:
    advice = "Name its encoding, such as --encoding cp1252 or --encoding utf-16."
    try:
        text = path.read_text(encoding or "utf-8").removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise DataError(
            f"{str(path)!r} is not {encoding or 'UTF-8'} text ({error}). {advice}"
        ) from None
    start = text[:_HEAD_CHARACTERS]
    if "\0" in start:
        raise DataError(f"{str(path)!r} holds null bytes, so it is not plain text. {advice}")
    sep = "\t" if sep in ("tab", r"\t") else sep or layout.find_separator(start)
    if len(sep.encode()) != 1:
        raise DataError(f"--sep takes one character, or 'tab', not {sep!r}.")
    rows, starts = layout.head(start, sep)
    names, first = layout.locate(rows, header_row, cleaner.notes)
    cleaner.point_may_group = sep == ";"
    # Exports often end each line of data, or only the header, with one more separator.
    below = [row for row in rows[first:] if any(row)]
    if below and all(len(row) == len(names) + 1 and not row[-1] for row in below):
        names.append("")
    elif below and not names[-1] and all(len(row) == len(names) - 1 for row in below):
        names.pop()
    content = text[starts[first] :].encode() + b"\n"
    del text
    return layout.trimmed(_grid(content, sep, len(names), first), names, first, cleaner.notes)


def _grid(content: bytes, sep: str, width: int, lines_above: int) -> list[pa.Array]:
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
                ignore_empty_lines=False,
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


def read_spreadsheet(
    path: Path, sheet: str | None, header_row: int | None, cleaner: Cleaner
) -> pd.DataFrame:
    from python_calamine import CalamineWorkbook

    with _as_format(path, "a spreadsheet"), CalamineWorkbook.from_path(path) as book:
        if sheet is None:
            used = [
                name
                for name in book.sheet_names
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
        cells = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
            skip_empty_area=False
        )
    rows = [[level_text(cell).strip() for cell in row] for row in cells]
    names, first = layout.locate(rows[: layout.HEAD_ROWS], header_row, cleaner.notes)
    cleaner.point_is_decimal = True
    grid = [pa.array([row[at] for row in rows[first:]], TEXT) for at in range(len(names))]
    return layout.trimmed(grid, names, first, cleaner.notes)


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.rename(columns=lambda name: str(name).strip()).set_axis(range(1, len(frame) + 1))


def read_parquet(path: Path) -> pd.DataFrame:
    with _as_format(path, "Parquet"):
        frame = pd.read_parquet(path)
    return _numbered(frame.reset_index() if any(frame.index.names) else frame)


def read_labelled(path: Path, encoding: str | None, cleaner: Cleaner) -> pd.DataFrame:
    """SPSS and Stata. The reader turns declared missing codes into NaN."""
    import pyreadstat

    stata = path.suffix.lower() == ".dta"
    with _as_format(path, "Stata" if stata else "SPSS"):
        frame, meta = (pyreadstat.read_dta if stata else pyreadstat.read_sav)(
            path, encoding=encoding
        )
    for name, labels in meta.variable_value_labels.items():
        if cleaner.role(name) != "continuous":
            frame[name] = _labelled(cleaner.without_codes(frame[name].infer_objects()), labels)
    return _numbered(frame)


def _labelled(series: pd.Series, labels: dict[Any, str]) -> pd.Series:
    values = sorted(series.dropna().unique())
    bare = [value for value in values if value not in labels]
    if (
        series.dtype.kind not in "iuf"
        or len(values) <= MOST_CATEGORY_VALUES
        or 2 * len(bare) < len(values)
    ):
        texts = {value: labels.get(value, level_text(value)).strip() for value in values}
        return series.map(texts).astype(pd.CategoricalDtype(list(dict.fromkeys(texts.values()))))
    # A measurement. Its labels mark the ends of a scale, or else codes that are not values.
    for value in values:
        if value in labels and not bare[0] - 1 <= value <= bare[-1] + 1:
            raise DataError(
                f"Column {series.name!r} is numeric, but its value {value:g} is labelled "
                f"{labels[value]!r}. Give --missing {value:g}, or --continuous to keep it."
            )
    return series
