"""The user's own file, in its own format, with columns added."""

import codecs
import gzip
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from multimix.base.errors import DataError
from multimix.files.csv_text import csv_blocks
from multimix.files.reading import SPREADSHEETS, formats, labelled
from multimix.files.reading.values import Cleaner, file_mark
from multimix.files.text import text_array
from multimix.files.writing import new_sheet, new_workbook, replacing


def _unused(added: pd.DataFrame, taken: Any) -> pd.DataFrame:
    """The user's columns keep their names, so on a clash all new ones get a prefix."""
    known = {str(name).casefold() for name in taken}
    while known.intersection(added.columns):
        added = added.add_prefix("new_")
    return added


def _require_rows(path: Path, count: int, added: pd.DataFrame) -> None:
    if count != len(added):
        raise DataError(f"{str(path)!r} has changed since it was read. Run again.")


def _text(path: Path, added: pd.DataFrame, out: Path, read: Mapping[str, Any]) -> None:
    cleaner, encoding = Cleaner(None, (), (), {}, "text"), read.get("encoding")
    frame = formats.read_delimited(path, read.get("sep"), encoding, read.get("header_row"), cleaner)
    _require_rows(path, len(frame), added)
    frame = frame.mask(frame == "").reset_index(drop=True)
    mark = read.get("decimal") or file_mark([text_array(own) for _, own in frame[:2000].items()])
    if mark == ",":
        decimals = added.select_dtypes(float).astype("string")
        added = added.assign(**{n: own.str.replace(".", ",") for n, own in decimals.items()})
    blocks = csv_blocks(pd.concat([frame, _unused(added, frame)], axis=1), cleaner.separator)
    encoder = codecs.getincrementalencoder(encoding or "utf-8")("replace")
    with out.open("wb") as file:
        stream: Any = gzip.GzipFile("", "wb", 3, file, 0) if out.suffix == ".gz" else file
        with stream:
            stream.write(codecs.BOM_UTF8 * (cleaner.starts_with_mark and not encoding))
            for block in blocks:
                stream.write(encoder.encode(bytes(block).decode()) if encoding else block)


def _sheet(path: Path, added: pd.DataFrame, out: Path, read: Mapping[str, Any]) -> None:
    """The sheet's values stay in their cells, with any title above them."""
    cleaner = Cleaner(None, (), (), {}, "text")
    title, cells, merged = formats.sheet_cells(path, read.get("sheet"))
    frame = formats.table_in_sheet(cells, merged, read.get("header_row"), cleaner)
    _require_rows(path, len(frame), added)
    added, width = _unused(added, frame), len(cells[0])
    above = [at for at, row in enumerate(cells[: frame.index[0] - 1]) if any(row)]
    headers = [
        at for at in above if frame.columns[-1] in (" ".join(str(c).split()) for c in cells[at])
    ]
    with new_workbook(out) as book:
        sheet = new_sheet(book, title[:31])
        for (top, left), (bottom, right) in merged:
            sheet.merge_range(top, left, bottom, right, "")
        for at, row in enumerate(cells):
            sheet.write_row(at, 0, row)
        for at in (headers or above)[-1:]:
            sheet.write_row(at, width, added.columns)
        values = added.astype(object).where(added.notna(), None).to_numpy()
        for number, row in zip(frame.index, values, strict=True):
            sheet.write_row(number - 1, width, row)


def _parquet(path: Path, added: pd.DataFrame, out: Path) -> None:
    table = pq.read_table(path)
    _require_rows(path, len(table), added)
    for name, values in _unused(added, table.column_names).items():
        table = table.append_column(name, pa.array(values))
    pq.write_table(table, out)


def _labelled(
    path: Path, added: pd.DataFrame, out: Path, encoding: str | None, labels: list[str]
) -> None:
    import pyreadstat

    program, reader = labelled.READERS[path.suffix.lower()]
    codes = {} if program == "SAS" else {"user_missing": True}
    frame, meta = getattr(pyreadstat, reader)(
        path, encoding=encoding, disable_datetime_conversion=True, **codes
    )
    _require_rows(path, len(frame), added)
    added = _unused(added, frame).apply(
        lambda own: own.fillna("") if own.dtype.kind == "O" else own.astype(float)
    )
    titles = ["Most probable cluster", *["Its name"] * (added.shape[1] - len(labels) - 1)]
    titles += [f"Probability of {label}" for label in labels]
    options = {
        "file_label": meta.file_label or "",
        "column_labels": meta.column_names_to_labels | dict(zip(added, titles, strict=True)),
        "variable_format": {n: form for n, form in meta.original_variable_types.items() if form},
    }
    whole = pd.concat([frame, added], axis=1)
    named = {
        "variable_value_labels": meta.variable_value_labels
        | {added.columns[0]: dict(enumerate(labels))}
    }
    if program == "SPSS":
        measures = {n: m for n, m in meta.variable_measure.items() if m != "unknown"}
        options |= named | {
            "missing_ranges": meta.missing_ranges,
            "variable_measure": measures | {added.columns[0]: "nominal"},
            "variable_display_width": meta.variable_display_width,
            "note": "\n".join(meta.notes) or None,
        }
        pyreadstat.write_sav(whole, out, compress=out.suffix == ".zsav", **options)
    elif program == "Stata":
        pyreadstat.write_dta(
            whole, out, missing_user_values=meta.missing_user_values, **options | named
        )
    else:
        pyreadstat.write_xport(whole, out, table_name=meta.table_name or "CLUSTERS", **options)


def write_returned(
    path: Path, added: pd.DataFrame, out: Path, read: Mapping[str, Any], labels: list[str]
) -> None:
    """`added` has a row for each that `read_table` gives: the cluster first, and last the
    probabilities. `labels` are the clusters', and `read` is how the file was read.
    """
    suffix = path.suffix.lower()
    if suffix in SPREADSHEETS:
        return _sheet(path, added, out, read)
    with replacing(out) as partial:
        if out.suffix == ".parquet":
            return _parquet(path, added, partial)
        if suffix in labelled.READERS:
            return _labelled(path, added, partial, read.get("encoding"), labels)
        return _text(path, added, partial, read)
