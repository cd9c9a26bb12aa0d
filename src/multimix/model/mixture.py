"""A mixture with its parameters, on encoded tables. The estimator wraps it for users."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, cast

import numpy as np

from multimix.cells.base import Arrays, Cell
from multimix.cells.distributions import choose, choose_by_cluster, own_cluster
from multimix.data.columns import Categorical, Column, Numeric
from multimix.data.table import Table
from multimix.em.engine import Engine
from multimix.em.membership import Membership, Weights

_SLAB_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Mixture:
    engine: Engine  # the membership model, then the cells
    params: np.ndarray
    sizes: np.ndarray  # the clusters' total weights in the training data

    @property
    def n_clusters(self) -> int:
        return self.engine.n_clusters

    @property
    def membership(self) -> Membership:
        return cast(Membership, self.engine.parts[0])

    @property
    def cells(self) -> tuple[Cell, ...]:
        return cast(tuple[Cell, ...], self.engine.parts[1:])

    @property
    def columns(self) -> list[Column]:
        return [column for cell in self.cells for column in cell.columns]

    @property
    def weights(self) -> np.ndarray:
        return self.sizes / self.sizes.sum()

    @property
    def n_parameters(self) -> int:
        return sum(part.n_parameters for part in self.engine.parts) + sum(
            cell.n_transform_parameters for cell in self.cells
        )

    @cached_property
    def arrays(self) -> list[Arrays]:
        return self.engine.unpack(self.params)

    def cell_arrays(self) -> Iterator[tuple[Cell, Arrays]]:
        return zip(self.cells, self.arrays[1:], strict=True)

    def reordered(self, order: np.ndarray) -> "Mixture":
        if (order[1:] > order[:-1]).all():
            return self
        arrays = [{name: array[order] for name, array in own.items()} for own in self.arrays]
        return Mixture(self.engine, self.engine.pack(arrays), self.sizes[order])

    def untangled(self) -> "Mixture":
        """See `Cell.untangled`."""
        telling = [at for at, cell in enumerate(self.cells, 1) if cell.sharing != "all"]
        if len(telling) != 1 or not isinstance(self.membership, Weights):
            return self
        arrays, (at,) = list(self.arrays), telling
        if (found := self.cells[at - 1].untangled(arrays[at], arrays[0]["probability"])) is None:
            return self
        arrays[at], arrays[0] = found[0], {"probability": found[1]}
        return Mixture(self.engine, self.engine.pack(arrays), found[1] * self.sizes.sum())

    def by_cluster(self) -> np.ndarray:
        """The cells' parameters, a row per cluster."""
        return np.hstack([a.reshape(len(a), -1) for own in self.arrays[1:] for a in own.values()])

    def canonical(self) -> "Mixture":
        """Largest cluster first; among equals, by their parameters."""
        weights = self.weights.round(6)
        order = np.argsort(-weights)
        if len(set(weights.tolist())) < len(weights):
            order = np.lexsort([*self.by_cluster().round(4).T[::-1], -weights])
        return self.reordered(order)

    def smoothed(self, row_weight: float = 1.0) -> "Mixture":
        """The mixture that assigns rows: no single rare level can overrule all other evidence."""
        cells = [cell.smoothed(own, self.sizes / row_weight) for cell, own in self.cell_arrays()]
        return replace(self, params=self.engine.pack([self.arrays[0], *cells]))

    def floored(self) -> list[tuple[int, Numeric]]:
        return [pair for cell, own in self.cell_arrays() for pair in cell.floored(own)]

    def row_log_likelihoods(self, table: Table, threads: int = 1) -> np.ndarray:
        return self.engine.row_log_likelihoods(table, self.params, threads)

    def posterior(self, table: Table, threads: int = 1) -> np.ndarray:
        """(rows, clusters)."""
        unweighted = table.reweighted(np.ones(1))
        return self.engine.weighted_posterior(unweighted, self.params, threads)

    @cached_property
    def marginals(self) -> dict[Column, Any]:
        """Each column's distribution in each cluster: see `Cell.marginal`."""
        return {c: cell.marginal(own, c) for cell, own in self.cell_arrays() for c in cell.columns}

    def conditionals(self, table: Table) -> dict[Column, Any]:
        """Each column's distribution in each cluster, given each row's observed values."""
        scratches = cache(lambda: self.engine.scratches(table, self.params))
        given: dict[Column, Any] = {}
        for at, (cell, own) in enumerate(self.cell_arrays(), 1):
            given |= cell.conditional(own, table, lambda at=at: scratches()[at])  # type: ignore[misc]
        return given

    def slabs(self, table: Table) -> Iterator[tuple[slice, Table]]:
        """The table in pieces small enough for (clusters, columns, rows) temporaries."""
        width = sum(c.n_combinations * (2 * len(c.numeric) + 1) for c in self.cells)
        step = max(256, _SLAB_VALUES // (width * self.n_clusters))
        for first in range(0, table.n_rows, step):
            rows = slice(first, first + step)
            yield rows, table if step >= table.n_rows else table.take(rows)

    def expected(self, table: Table) -> dict[Column, np.ndarray]:
        """For each column's missing values: the mean in the user's units, or the modal code."""
        pieces: dict[Column, list[np.ndarray]] = {column: [] for column in self.columns}
        for _, slab in self.slabs(table):
            posterior = self.posterior(slab).T
            for column, given in self.conditionals(slab).items():
                rows = np.flatnonzero(slab.missing(column))
                if isinstance(column, Categorical):
                    given = given[..., rows] if given.shape[-1] > 1 else given
                    pieces[column].append((posterior[:, None, rows] * given).sum(0).argmax(0))
                else:
                    given = given.at(rows)
                    linear = column.transform is None
                    mean = column.decode(given.mean()) if linear else given.expect(column.decode)
                    pieces[column].append((posterior[:, rows] * mean).sum(axis=0))
        return {column: np.concatenate(own) for column, own in pieces.items()}

    def completed(self, table: Table, rng: np.random.Generator) -> Table:
        """A copy with each missing value drawn from its distribution given the row."""
        whole = table.take(slice(None))
        for rows, slab in self.slabs(whole):
            clusters = choose(self.posterior(slab).T, rng)
            # Within a cell one column at a time, each given those drawn before it.
            for turn in range(max(len(cell.columns) for cell in self.cells)):
                given = self.conditionals(slab)
                for column in (c.columns[turn] for c in self.cells if turn < len(c.columns)):
                    if isinstance(column, Categorical):
                        drawn = choose(own_cluster(given[column], clusters), rng)
                    else:
                        drawn = given[column].draw(clusters, rng)
                    whole[column][rows] = slab[column][:] = np.where(
                        slab.missing(column), drawn, slab[column]
                    )
        return whole

    def simulated(self, table: Table, rng: np.random.Generator) -> Table:
        """New rows with the covariates, weights and missing values of `table`'s."""
        twin = table.take(slice(None))
        no_value, no_level = np.isnan(twin.values), twin.codes < 0
        self.draw_into(twin, rng)
        twin.values[no_value], twin.codes[no_level] = np.nan, -1
        return twin

    def draw_into(
        self, table: Table, rng: np.random.Generator, by_covariates: bool = True
    ) -> np.ndarray:
        """Overwrite the modelled columns with draws, and return the rows' clusters."""
        priors = (
            self.membership.priors(self.arrays[0], table)
            if by_covariates
            else self.weights[:, None]
        )
        if priors.shape[1] == 1:
            clusters = choose_by_cluster(priors.T, np.zeros(table.n_rows, dtype=int), rng)
        else:
            clusters = choose(priors, rng)
        for cell, own in self.cell_arrays():
            for column, drawn in cell.draw(own, clusters, rng).items():
                table[column][:] = drawn
        return clusters
