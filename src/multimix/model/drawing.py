"""Values from a fitted mixture: best guesses and random draws for holes, and whole new rows."""

import numpy as np

from multimix.cells.distributions import choose, choose_by_component
from multimix.data.columns import Categorical, Column
from multimix.data.table import Table
from multimix.model.mixture import FittedMixture


def expectations(mixture: FittedMixture, table: Table) -> dict[Column, np.ndarray]:
    """For each column's missing values: the mean in the user's units, or (levels, rows)."""
    mixture = mixture.smoothed
    pieces: dict[Column, list[np.ndarray]] = {column: [] for column in mixture.columns}
    for _, slab in mixture.slabs(table):
        posterior = mixture.responsibilities(slab).T
        for column, given in mixture.conditionals(slab).items():
            rows = np.flatnonzero(slab.missing(column))
            pieces[column].append(given.at(rows).expected(posterior[:, rows], column))
    return {column: np.concatenate(parts, axis=-1) for column, parts in pieces.items()}


def best_guesses(expected: dict[Column, np.ndarray]) -> dict[Column, np.ndarray]:
    """Means, within any bounds, and the likeliest levels."""
    return {
        column: column.decode(own.argmax(axis=0))
        if isinstance(column, Categorical)
        else own.clip(*(column.bounds or (-np.inf, np.inf)))
        for column, own in expected.items()
    }


def completed(mixture: FittedMixture, table: Table, rng: np.random.Generator) -> Table:
    """A copy with each missing value drawn from its distribution given the row."""
    mixture, whole = mixture.smoothed, table.take(slice(None))
    for rows, slab in mixture.slabs(whole):
        components = choose(mixture.responsibilities(slab).T, rng)
        stepwise = []
        for (cell, arrays), scratch in zip(
            mixture.cell_arrays(), mixture.scratches(slab), strict=True
        ):
            jointly = cell.draw_given(cell.at_rows(arrays, slab), scratch, components, rng)
            if jointly is None:
                stepwise.append(cell)
            for column, drawn in (jointly or {}).items():
                whole[column][rows] = np.where(slab.missing(column), drawn, slab[column])
        # In other cells one column at a time, each given those drawn before it.
        for turn in range(max((len(cell.columns) for cell in stepwise), default=0)):
            given = mixture.conditionals(slab)
            for column in (cell.columns[turn] for cell in stepwise if turn < len(cell.columns)):
                drawn = given[column].draw(components, rng)
                whole[column][rows] = slab[column][:] = np.where(
                    slab.missing(column), drawn, slab[column]
                )
    return whole


def simulated(
    mixture: FittedMixture,
    table: Table,
    rng: np.random.Generator,
    chances: np.ndarray | None = None,
) -> Table:
    """New rows with the covariates, weights and missing values of `table`'s."""
    twin = table.take(slice(None))
    no_value, no_level = np.isnan(twin.values), twin.codes < 0
    draw_into(mixture, twin, rng, chances)
    twin.values[no_value], twin.codes[no_level] = np.nan, -1
    return twin


def draw_into(
    mixture: FittedMixture,
    table: Table,
    rng: np.random.Generator,
    chances: np.ndarray | None = None,
) -> np.ndarray:
    """Overwrite the modelled columns with draws, and return the rows' clusters.

    `chances`, (components, rows or 1), take the place of the membership model's.
    """
    if chances is None:
        chances = mixture.membership.probabilities(mixture.arrays[0], table)
    if chances.shape[1] == 1:
        components = choose_by_component(chances.T, np.zeros(table.n_rows, dtype=int), rng)
    else:
        components = choose(chances, rng)
    for cell, arrays in mixture.cell_arrays():
        for column, drawn in cell.draw(cell.at_rows(arrays, table), components, rng).items():
            table[column][:] = drawn
    return mixture.cluster_of[components]
