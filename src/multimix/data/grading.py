"""Put columns on the scales that a latent cell reads: grids for numbers, shares for levels."""

from collections.abc import Collection, Hashable
from dataclasses import replace

import numpy as np

from multimix.base.threads import spread
from multimix.data.columns import Categorical, Column, Numeric
from multimix.data.grid import Grid
from multimix.data.source import Source
from multimix.data.table import Table
from multimix.data.training import reencoded


def graded(
    table: Table, source: Source, names: Collection[Hashable], keep_plain: bool = False
) -> Table:
    """`table`, whose rows are not yet merged, with the named columns ready for a latent cell.

    With `keep_plain`, numeric columns stay as they were too, before those on their grids.
    They get the grids' bounds, which are the means of the outermost rows.
    """
    weights = table.weights[: table.n_rows] / table.row_weight
    rows, where = None if (weights == 1).all() else weights, table.schema.positions(source)
    raws = {name: source.column(where[name]) for name in names if name in table.schema.named}

    def regraded(column: Column) -> Column:
        if column.name not in raws:
            return column
        if isinstance(column, Categorical):
            seen = ~table.missing(column)
            counts = np.bincount(table[column][seen], weights[seen], len(column.levels))
            return replace(column, shares=tuple((counts / counts.sum()).tolist()))
        raw = raws[column.name]
        grid = Grid.measure(
            raw.numbers if table.origins is None else raw.numbers[table.rows], rows, raw.limits
        )
        return Numeric(column.name, column.position, transform=grid, kind="ordered")

    columns = spread(regraded, table.schema.columns, source.threads)
    plain = [
        replace(column, bounds=tuple(grid.decode(np.array([0, np.inf])).tolist()))
        for column, grid in zip(table.schema.columns, columns, strict=True)
        if keep_plain and isinstance(column, Numeric) and column.kind != "ordered"
    ]
    return reencoded(table, source, table.schema.holding([*plain, *columns]))
