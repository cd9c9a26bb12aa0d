"""One column of counts. Ask for it with `families={"visits": "poisson"}`."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from scipy.special import gammaln

from multimix.cells.base import ONE, Arrays, Cell, Constraint, Layout, Parameter
from multimix.cells.distributions import Counts
from multimix.data.columns import Column
from multimix.kernels.lanes import WIDE, if_equal, load_wide, store, total, wide
from multimix.kernels.protocol import (
    BLOCK,
    NO_WEIGHT,
    SMALLEST_PROBABILITY,
    Block,
    CellBuffers,
    cell_kernel,
    pool_over_components,
    values_of,
)

_POSITION, _SHARED = range(2)
_TABULATED = 128  # log-factorials


@cell_kernel
def prepare(cell: CellBuffers, block: Block) -> int:
    for k in range(block.n_components):
        cell.params[k] = max(cell.params[k], SMALLEST_PROBABILITY)
        cell.derived[k] = math.log(cell.params[k])
    return 0


@cell_kernel
def density(cell: CellBuffers, block: Block) -> int:
    counts, log_factorial = values_of(block, cell.spec[_POSITION]), cell.scratch
    for i in range(block.rows):
        y = counts[i]
        tabulated = y < _TABULATED and y == math.floor(y)
        log_factorial[i] = cell.constants[int(y)] if tabulated else math.lgamma(y + 1)
    for k in range(block.n_components):
        for i in range(0, block.rows, WIDE):
            y, before = load_wide(counts, i), load_wide(block.by_component, k * BLOCK + i)
            mass = y * cell.derived[k] - cell.params[k] - load_wide(log_factorial, i)
            store(block.by_component, k * BLOCK + i, if_equal(y, y, before + mass, before))
    return 0


@cell_kernel
def accumulate(cell: CellBuffers, block: Block) -> int:
    """stats: (components, 2), the observed weight and the weighted count."""
    counts = values_of(block, cell.spec[_POSITION])
    for k in range(block.n_components):
        weight, events = wide(0.0), wide(0.0)
        for i in range(0, block.rows, WIDE):
            y, w = load_wide(counts, i), load_wide(block.by_component, k * BLOCK + i)
            weight += if_equal(y, y, w, 0.0)
            events += if_equal(y, y, w * y, 0.0)
        cell.stats[2 * k] += total(weight)
        cell.stats[2 * k + 1] += total(events)
    return 0


@cell_kernel
def update(cell: CellBuffers, block: Block) -> int:
    if cell.spec[_SHARED]:
        pool_over_components(cell.stats, block.n_components, 2, 2)
    for k in range(block.n_components):
        if cell.stats[2 * k] > NO_WEIGHT:
            cell.params[k] = cell.stats[2 * k + 1] / cell.stats[2 * k]
    return 0


class PoissonCell(Cell):
    family = "poisson"
    kernels = (prepare, density, accumulate, update)
    rows_needed = 2  # so that one wild count cannot be a component
    holds: ClassVar = {"counted": ONE}
    constraints: ClassVar = {"rate": Constraint.RATE}

    def layout(self) -> Layout:
        spec = [self.columns[0].position, self.sharing == "all"]
        log_factorials = gammaln(np.arange(_TABULATED) + 1).tolist()
        return Layout(spec, log_factorials, self.n_components, BLOCK, 2 * self.n_components)

    def initial(self) -> Arrays:
        return {"rate": np.ones(self.n_components)}

    @property
    def n_parameters(self) -> int:
        return self.copies(self.sharing == "all")

    def parameters(self) -> Iterator[Parameter]:
        return self.array_parameters("rate", self.sharing == "all")

    def gradient(self, params: Arrays, stats: np.ndarray) -> Arrays:
        weight, events = stats[: 2 * self.n_components].reshape(-1, 2).T
        return {"rate": events / params["rate"] - weight}

    def marginal(self, params: Arrays, column: Column) -> Counts:
        from scipy.stats import poisson  # slow to import

        return Counts(poisson, (params["rate"][:, None],))

    def smoothed(self, params: Arrays, sizes: np.ndarray) -> Arrays:
        return self.with_pseudo_count(params, sizes)
