"""A mean of very few rows would give their values away in a saved model."""

from dataclasses import replace

import numpy as np

from multimix.base.limits import LEAST_ROWS_SHOWN
from multimix.cells.base import Arrays, Cell
from multimix.cells.normal import NormalCell
from multimix.cells.univariate import UnivariateCell
from multimix.data.table import Table
from multimix.model.mixture import FittedMixture


def without_thin_means(mixture: FittedMixture, table: Table) -> FittedMixture:
    """Each such mean becomes its component's, or if that is thin too, its column's."""
    if not any(isinstance(cell, NormalCell | UnivariateCell) for cell in mixture.cells):
        return mixture
    shares = mixture.responsibilities(table).T * table.weights[: table.n_rows] / table.row_weight
    cells = [_pooled(cell, arrays, shares, table) for cell, arrays in mixture.cell_arrays()]
    if all(new is old for new, old in zip(cells, mixture.arrays[1:], strict=True)):
        return mixture
    changed = replace(mixture, params=mixture.engine.pack([mixture.arrays[0], *cells]))
    loss = mixture.row_log_likelihoods(table) - changed.row_log_likelihoods(table)
    likelihood = mixture.record.log_likelihood - table.weighted_sum(loss)
    return replace(changed, record=mixture.record._replace(log_likelihood=likelihood))


def _pooled(cell: Cell, arrays: Arrays, shares: np.ndarray, table: Table) -> Arrays:
    if not isinstance(cell, NormalCell | UnivariateCell):
        return arrays
    mean = arrays["mean"].reshape(len(shares), -1, len(cell.numeric))  # component, level, column
    level = table[cell.categorical[0]] if cell.categorical else np.zeros(table.n_rows, int)
    rows = np.zeros_like(mean)
    for at, column in enumerate(cell.numeric):
        seen = ~table.missing(column) & (level >= 0)
        for k, share in enumerate(shares):
            rows[k, :, at] = np.bincount(level[seen], share[seen], mean.shape[1])
    if cell.sharing == "all":
        rows[:] = rows.sum(axis=0)
    if (rows >= LEAST_ROWS_SHOWN).all():
        return arrays
    pooled = np.average(mean, (0, 1), rows + 1e-12)
    for count, value in (
        (rows.sum(axis=1, keepdims=True), np.average(mean, 1, rows + 1e-12, keepdims=True)),
        (rows, mean),
    ):
        pooled = np.where(count >= LEAST_ROWS_SHOWN, value, pooled)
    return arrays | {"mean": pooled.reshape(arrays["mean"].shape)}
