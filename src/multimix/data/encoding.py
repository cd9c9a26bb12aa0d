"""From the user's values to a `Table` under a fixed schema, and back."""

import numpy as np
import pandas as pd

from multimix.base.errors import DataError, warn
from multimix.base.threads import spread
from multimix.data.columns import Categorical
from multimix.data.schema import Schema
from multimix.data.source import Source
from multimix.data.table import Table

_SLAB_VALUES = 2**16  # numbers that fit in the processor's cache
_FARTHEST = 1e100  # in standard units; squares of it stay finite


def encode_columns(schema: Schema, source: Source) -> Table:
    """The modelled columns, with unit weights and the covariates' terms still zero."""
    where, table = schema.positions(source), Table.blank(schema, source.n_rows)
    raws = [source.column(where[column.name]) for column in schema.categorical]

    def encode_levels(column: Categorical) -> None:
        table[column][:] = column.encode(raws[column.position], schema.value_labels(column))

    spread(encode_levels, schema.categorical, source.threads)
    for column in schema.numeric if source.may_hold_text else ():
        if column.kind != "ordered" and source.column(where[column.name]).limits:
            warn(f"Column {column.label!r}: a value beyond a limit counts as the limit itself.")
    if schema.numeric:
        _encode_numbers(source, [where[column.name] for column in schema.numeric], table)
    return table


def _encode_numbers(source: Source, positions: list[int], table: Table) -> None:
    numeric, (center, inverse_scale) = table.schema.numeric, table.schema.standardization
    transformed = [(column, column.transform) for column in numeric if column.transform]
    step = max(256, _SLAB_VALUES // len(numeric))

    def encode_slab(first: int) -> list[int]:
        """Returns how many values lie outside each transform's domain."""
        rows = slice(first, min(first + step, table.n_rows))
        slab, outside = table.values[: len(positions), rows], []
        slab[...] = source.numbers(positions, rows)
        if np.isinf(slab).any():
            position, row = np.argwhere(np.isinf(slab))[0]
            name = str(numeric[position].name)
            raise DataError(f"Column {name!r} holds an infinite value in row {first + row + 1}.")
        for column, transform in transformed:
            outside.append(int(transform.outside(slab[column.position]).sum()))
            slab[column.position] = transform.forward(slab[column.position])
        slab -= center
        slab *= inverse_scale
        slab.clip(-_FARTHEST, _FARTHEST, out=slab)
        return outside

    by_slab = spread(encode_slab, range(0, table.n_rows, step), source.threads)
    for (column, _), counts in zip(transformed, zip(*by_slab, strict=True), strict=True):
        if any(counts):
            warn(
                f"Column {str(column.name)!r}: {sum(counts)} value(s) for which {column.label} is "
                "undefined count as the nearest value for which it is defined."
            )


def decode(table: Table) -> pd.DataFrame:
    """A complete table in the user's units and levels."""
    decoded = {column.name: column.decode(table[column]) for column in table.schema.columns}
    return pd.DataFrame(decoded).reindex(columns=list(table.schema.names))
