"""What is wrong with a fit, in words that name the column."""

import math

import numpy as np

from multimix.base.errors import FitError, quoted
from multimix.data.columns import Column
from multimix.data.table import Table
from multimix.em import fitting
from multimix.em.engine import Engine
from multimix.model.mixture import FittedMixture

_GROSS = 25.0  # robust standard deviations


def require_fittable(engine: Engine, table: Table) -> None:
    """Refuse at once what no start could fit."""
    n_components, n_rows = engine.n_components, round(table.total_weight / table.row_weight)
    if n_components > table.n_rows:
        raise FitError(
            f"n_components={n_components} is more than the number of distinct rows "
            f"(n_samples={table.n_rows})."
        )
    for cell in engine.cells:
        cell.check(table, training=True)
        needed = n_components * cell.rows_needed if n_components > 1 else 0
        if (measured := sum(column.kind == "measured" for column in cell.numeric)) > 1:
            needed = max(needed, measured + 1)
        if n_rows < needed:
            raise FitError(
                f"The cell {quoted(c.name for c in cell.columns)} needs {needed} rows for "
                f"{n_components} cluster(s), and the table has {n_rows}. Use smaller cells, "
                "a shared covariance or fewer clusters."
            )


def outlier_advice(engine: Engine, table: Table) -> list[str]:
    """For each column with a few values far from all the rest. It is saved, so it has no value."""
    highest, lowest = np.fmax.reduce(table.values, axis=1), np.fmin.reduce(table.values, axis=1)
    farthest = [max(ends, key=abs) for ends in zip(highest.tolist(), lowest.tolist(), strict=True)]
    found = []
    for cell in engine.cells:
        for column in (column for column in cell.numeric if column.kind != "ordered"):
            z = farthest[column.position]
            if abs(z) > _GROSS and np.count_nonzero(np.abs(table[column]) > abs(z) / 5) <= 3:
                found.append(
                    f"Column {str(column.name)!r} holds a value far {'above' if z > 0 else 'below'}"
                    " all its others: correct it, mark it as missing or transform the column."
                )
    return found


def require_usable(mixture: FittedMixture, table: Table) -> None:
    engine, fit = mixture.engine, mixture.record
    if fit.health == fitting.FAILED:
        cause = "The likelihood was not finite from any start."
    elif fit.health == fitting.TOO_SMALL:
        cell = max(mixture.cells, key=lambda cell: cell.rows_needed)
        cause = (
            f"With {engine.n_components} clusters, every start left one with fewer than the "
            f"{engine.rows_needed} row(s) that the cell "
            f"{quoted(c.name for c in cell.columns)} needs."
        )
    else:
        return
    raise FitError(f"{cause} {' '.join(outlier_advice(engine, table)) or 'Try fewer clusters.'}")


def identified(mixture: FittedMixture) -> bool:
    """False for a latent class model with more parameters than its table has free entries."""
    if any(cell.numeric for cell in mixture.cells) or mixture.schema.adjusters is not None:
        return True
    entries = math.prod(cell.n_combinations for cell in mixture.cells)
    return sum(cell.n_parameters for cell in mixture.cells) + mixture.n_components <= entries


def caveats(mixture: FittedMixture, table: Table, tol: float) -> list[str]:
    fit, found = mixture.record, outlier_advice(mixture.engine, table)
    if fit.health == fitting.ON_FLOOR:
        names = dict.fromkeys(column.name for _, column in mixture.floored())
        found.append(
            f"Every start ended with a cluster at the smallest spread allowed in {quoted(names)}: "
            "these columns are heavily tied or collinear. The likelihood depends on that floor."
        )
    if not fit.converged and tol > 0:
        found.append(f"EM did not converge in max_iter={fit.n_iter} passes. Raise max_iter.")
    rows = mixture.parameter_rows()
    apart = mixture.cluster_of[:, None] != mixture.cluster_of
    if any(
        (np.abs(rows[other] - row).max(axis=1) < 1e-4).any()
        for row, other in zip(rows, apart, strict=True)
    ):
        found.append(
            f"Two of the {mixture.n_clusters} clusters are the same: the data support fewer."
        )
    if not identified(mixture):
        found.append(
            f"The model is not identified: it has {mixture.n_parameters} parameters, more than "
            f"the combinations of {quoted(c.name for c in mixture.columns)} can determine."
        )
    for cell in mixture.cells:
        if (
            len(cell.columns) > 1
            and cell.saturated
            and (pair := _never_together(table, cell.columns))
        ):
            found.append(
                f"Columns {quoted(pair)} share a cell but are never observed together, so the "
                "data say nothing about their association."
            )
    return found


def _never_together(table: Table, columns: tuple[Column, ...]) -> list[object]:
    together = np.zeros((len(columns), len(columns)), dtype=bool)
    for first in range(0, table.n_rows, 2048):
        observed = np.array([~table.missing(c, slice(first, first + 2048)) for c in columns])
        if observed.all(axis=0).any():
            return []
        together |= observed.astype(np.float32) @ observed.T > 0
        if together.all():
            return []
    return [columns[at].name for at in np.argwhere(~together)[0]]
