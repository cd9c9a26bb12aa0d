"""A DataFrame as the text of a CSV file that is safe to open in a spreadsheet.

Arrow's CSV writer would quote every word and write 2.0 as 2, so the lines are joined here.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from multimix.base.threads import spread, thread_count
from multimix.files.formulas import FORMULA
from multimix.files.text import TEXT, as_array, matches, text_array

_NUMBER = r"^[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?$"
_BLOCK_CELLS = 2**20


def _joined(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    """Row by row, with a missing cell as an empty one."""
    texts = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*texts, pa.scalar(separator, TEXT), null_handling="replace")


def _word_fields(cells: pa.Array, sep: str) -> pa.Array:
    encoded = cells.dictionary_encode()
    words = encoded.dictionary
    is_formula = matches(words, f"^{FORMULA}") & ~matches(words, _NUMBER)
    words = pc.if_else(is_formula, _joined("'", words), words)
    in_quotes = _joined('"', pc.replace_substring(words, '"', '""'), '"')
    return pc.if_else(matches(words, f'^$|[{re.escape(sep)}"\r\n\t]'), in_quotes, words).take(
        encoded.indices
    )


def _float_fields(numbers: pa.Array) -> pa.Array:
    """The shortest digits that read back exactly, with a point from 1e-5 up to 1e16."""
    values, fields = numbers.to_numpy(zero_copy_only=False), numbers.cast(TEXT)
    size = np.abs(values)
    whole = (values == np.floor(values)) & (size < 1e10)
    # Arrow writes an exponent below 1e-6 and from 1e10 on.
    small, large = (size >= 1e-6) & (size < 1e-5), (size >= 1e10) & (size < 1e16)
    for where, texts in (
        (whole, _joined(fields.filter(whole), ".0")),
        (small, [np.format_float_scientific(x, trim="-", exp_digits=1) for x in values[small]]),
        (large, [np.format_float_positional(x, trim="0") for x in values[large]]),
    ):
        if where.any():
            fields = pc.replace_with_mask(fields, where, pa.array(texts, TEXT))
    return fields


def _typed(series: pd.Series) -> pa.Array:
    if series.dtype.kind not in "iufb":
        return text_array(series)
    if series.dtype.kind == "f":
        values = series.to_numpy(float, na_value=np.nan)
        if (np.isnan(values) | ((values == np.floor(values)) & (np.abs(values) < 2**53))).all():
            return as_array(series).cast(pa.int64(), safe=False)  # floats only to hold NaN
    return as_array(series)


def _fields(column: pa.Array, sep: str) -> pa.Array:
    if column.type == TEXT:
        return _word_fields(column, sep)
    return _float_fields(column) if pa.types.is_floating(column.type) else column.cast(TEXT)


def csv_blocks(frame: pd.DataFrame, sep: str) -> Iterator[bytes | pa.Buffer]:
    """The header, and then blocks of lines, so that the whole text is never in memory."""
    names = _word_fields(pa.array(map(str, frame.columns), TEXT), sep)
    yield (sep.join(names.to_pylist()) + "\n").encode()
    columns = [_typed(series) for _, series in frame.items()]
    block_rows, threads = max(1, _BLOCK_CELLS // len(columns)), thread_count(None)

    def block(start: int) -> pa.Buffer:
        fields = [_fields(column[start : start + block_rows], sep) for column in columns]
        lines = _joined(*fields, separator=sep)
        as_one_list = pa.LargeListArray.from_arrays([0, len(lines)], lines)
        return pc.binary_join(as_one_list, pa.scalar("\n", TEXT))[0].as_buffer()

    starts = range(0, len(frame), block_rows)
    for first in range(0, len(starts), threads):
        for text in spread(block, starts[first : first + threads], threads):
            yield text
            yield b"\n"
