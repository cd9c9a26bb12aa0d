"""Where the table is in a grid of text: its separator, its header and its last row."""

import csv
import io
import re
from collections import Counter
from functools import reduce
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from multimix.base import limits
from multimix.base.errors import DataError
from multimix.files.formulas import FORMULA
from multimix.files.text import TEXT

Rows = list[list[str]]
HEAD_ROWS = 200
_SEPARATORS = "\t;|,"  # on a tie the comma loses, since it may be a decimal mark
_NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")
_TOTAL = re.compile(r"(grand |sub)?(total|sum|mean|average)s?:?", re.IGNORECASE)


def head(text: str, sep: str) -> tuple[Rows, list[int]]:
    """The first records, and how many characters lie before each and after the last."""
    stream, rows, starts = io.StringIO(text, newline=""), [], [0]
    try:
        for row in islice(csv.reader(iter(stream.readline, ""), delimiter=sep), HEAD_ROWS):
            rows.append([cell.strip() for cell in row])
            starts.append(stream.tell())
    except csv.Error as error:
        raise DataError(
            f"Line {len(rows) + 1} cannot be read: {error}. Is a quote left open?"
        ) from None
    return rows, starts


def find_separator(text: str) -> str:
    """The one that cuts the most lines into the same number of fields."""
    if hint := re.match(r'"?sep=(.)"?\s', text):
        return hint[1]

    def regularity(sep: str) -> float:
        widths = [len(row) for row in head(text, sep)[0] if any(row)]
        split = Counter(width for width in widths if width > 1)
        if not split:
            return 0.0
        width, count = max(split.items(), key=lambda item: item[::-1])
        return count / len(widths) if 2 * count >= len(widths) or width > 2 else 0.0

    best = max(";" + _SEPARATORS, key=regularity)
    if regularity(best) >= 0.9 and best != ",":
        return best
    # Spaces also occur inside cells, so they separate only numbers or quoted text, or many words.
    rows = [row for row in head(single_spaced(text), " ")[0] if any(row)]
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    last = rows[-2:][0] if rows else []  # the very last may be cut short
    tabular = width > 1 and count >= 0.9 * (len(rows) - 2) and len(rows) > 2
    if regularity(best) >= 0.9:  # the commas may be decimal marks, but not in the header too
        return " " if tabular and _numbers(last) > 1 and "," not in "".join(rows[0]) else best
    is_worded = width > 3 or '" "' in text[:1000] or len(rows[0] if rows else ()) == width > 2
    return " " if tabular and (_numbers(last) > (len(rows[0]) == 1) or is_worded) else best


def single_spaced(text: str) -> str:
    """With one space between fields, and none at the ends of a line. Quoted text stays."""
    parts = text.lstrip(" \t").split('"')
    for at in range(0, len(parts), 2):
        spaced = re.sub("  +", " ", parts[at].replace("\t", " "))
        parts[at] = spaced.replace(" \n", "\n").replace("\n ", "\n")
    return '"'.join(parts).rstrip(" ")


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _numbers(row: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in row)


def find_header(rows: Rows) -> int:
    """The index of the first row that is about as full as the table and holds names."""
    candidates = [at for at, row in enumerate(rows) if any(row) and not row[0].startswith("sep=")]
    if not candidates:
        raise DataError("The file is empty.")
    width = max(_filled(rows[at]) for at in candidates)
    usual = sorted(_numbers(rows[at]) for at in candidates)[len(candidates) // 2]
    # Where the table has numbers, the header comes before the first row that is rich in them.
    data = (
        at
        for at in candidates
        if usual and 2 * _numbers(rows[at]) > usual and 2 * _filled(rows[at]) > width
    )
    first_data = next(data, len(rows))
    above = [at for at in candidates if at < first_data]
    fullest = max((_filled(rows[at]) for at in above), default=0)
    if 2 * fullest < width + (width == 2 and bool(above) and bool(rows[above[0]][0])):
        raise DataError(
            f"Row {first_data + 1} holds numbers where column names are expected. If these are "
            f"the names, give --header-row {first_data + 1}; if there are none, --header-row 0."
        )
    if width == 1 and len(above) > 1 and first_data < len(rows):
        return above[-1]
    at = next(at for at in above if _filled(rows[at]) + _lacks_corner(rows, at) >= fullest)
    if _recurs(rows[at], rows[at + 1 :]):
        raise DataError(
            f"Row {at + 1} holds values that recur below it, so the file seems to have no header. "
            f"If so, give --header-row 0; if these are the names, --header-row {at + 1}."
        )
    return at


def _lacks_corner(rows: Rows, at: int) -> bool:
    """Whether a header here would leave a column of row names without a heading."""
    if not rows[at][0]:
        return True
    firsts = [row[0] for row in rows[at + 1 :] if len(row) == len(rows[at]) + 1 > 2]
    return len(set(firsts)) == sum(map(any, rows[at + 1 :])) > 0


def _recurs(names: list[str], below: Rows) -> bool:
    """Whether these are answers like those below. A repeated header, or a tick box, is not."""
    others = [row for row in below if len(row) == len(names) and row != names]
    answers = [{row[at] for row in others} - {""} for at in range(len(names))]
    recurring = sum(
        name in seen and len(seen) > 1 for name, seen in zip(names, answers, strict=True)
    )
    return 2 * recurring >= len(names)


def _survey_rows(rows: Rows, at: int) -> int:
    """How many rows of wording and import ids Qualtrics put under the header."""
    for depth, row in enumerate(rows[at + 1 : at + 3], 1):
        if any(cell.startswith('{"ImportId"') for cell in row):
            return depth
    pairs = zip(rows[at], rows[at + 1] if at + 1 < len(rows) else (), strict=False)
    return any(
        pair in (("StartDate", "Start Date"), ("ResponseId", "Response ID")) for pair in pairs
    )


def locate(rows: Rows, header_row: int | None, notes: list[str]) -> tuple[list[str], int]:
    """The column names, and the index of the first row of data."""
    if header_row == 0:
        names, first = [""] * max(map(len, rows), default=0), 0
    else:
        at = find_header(rows) if header_row is None else header_row - 1
        if not 0 <= at < len(rows):
            raise DataError(f"--header-row must lie between 0 and {len(rows)}.")
        if skipped := sum(any(row) for row in rows[:at]):
            notes.append(f"The header is in row {at + 1}; {skipped} line(s) above it were skipped.")
        names, first = (
            [re.sub(f"^'(?={FORMULA})", "", " ".join(name.split())) for name in rows[at]],
            at + 1 + _survey_rows(rows, at),
        )
        if first > at + 1:
            notes.append(f"{first - at - 1} row(s) of a survey's wording were skipped.")
    limits.within(limits.MAX_COLUMNS, _filled(names), "columns")
    return names, first


def filled_rows(grid: list[pa.Array]) -> np.ndarray:
    return np.array(reduce(pc.or_, (pc.not_equal(column, "") for column in grid)))


def trimmed(grid: list[pa.Array], names: list[str], numbers: np.ndarray) -> pd.DataFrame:
    """Name columns of stripped text, and drop repeated headers and the empty rows at the end.

    The index becomes each row's number in the file, for messages.
    """
    if not grid:
        return pd.DataFrame()
    filled = filled_rows(grid)
    keep = np.arange(len(filled)) < len(np.trim_zeros(filled, "b"))
    if filled[:1].any() and all(not column[0].as_py().strip("-=") for column in grid):
        keep[0] = False  # a line of dashes under the header
    if any(names):
        is_header = [pc.equal(column, name) for column, name in zip(grid, names, strict=True)]
        keep &= ~np.asarray(reduce(pc.and_, is_header))
    used = [at for at, name in enumerate(names) if name or filled_rows([grid[at]]).any()]
    table = pa.table([grid[at] for at in used], names=[str(at) for at in used])
    table = table if keep.all() else table.filter(keep)
    body = table.to_pandas(types_mapper={TEXT: pd.StringDtype("pyarrow")}.get)
    body.columns = [names[at] or f"column {at + 1}" for at in used]
    body.index = numbers[keep]
    if len(body) > 2:
        _refuse_footer(body, after_gap=not filled[keep][-2] or np.diff(body.index[-2:])[0] > 1)
    return body


def _refuse_footer(body: pd.DataFrame, after_gap: bool) -> None:
    last, row = body.iloc[-1].tolist(), body.index[-1]
    lead = next(filter(None, last), "")
    alone = not body.iloc[:-1, last.index(lead)].eq(lead).any()
    is_note = _filled(last) == 1 and len(last) > 2 and lead == last[0] and len(lead.split()) > 1
    if alone and (_TOTAL.fullmatch(lead) or (is_note and after_gap)):
        raise DataError(f"Row {row} starts with {lead!r}, so it is a total or a note. Remove it.")
