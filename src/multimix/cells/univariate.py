"""One normal column. A missing value drops out of the likelihood, so no sweep is needed."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from multimix.cells.base import ONE, Arrays, Cell, Constraint, Layout, Parameter
from multimix.cells.distributions import NormalMixture
from multimix.data.columns import Column, Numeric
from multimix.kernels.lanes import WIDE, if_equal, load_wide, store, total, wide
from multimix.kernels.protocol import (
    BLOCK,
    NO_WEIGHT,
    Block,
    CellBuffers,
    cell_kernel,
    pool_over_components,
    values_of,
)

_POSITION, _SHARED_VARIANCE, _SHARED_MEAN = range(3)
_ROWS_NEEDED = 3


@cell_kernel
def prepare(cell: CellBuffers, block: Block) -> int:
    floor, floored = cell.constants[0], 0
    for k in range(block.n_components):
        at = block.n_components + k
        if cell.params[at] <= floor:
            cell.params[at], floored = floor, 1
        cell.derived[2 * k] = -0.5 * math.log(2 * math.pi * cell.params[at])
        cell.derived[2 * k + 1] = -0.5 / cell.params[at]
    return floored


@cell_kernel
def density(cell: CellBuffers, block: Block) -> int:
    column, out = values_of(block, cell.spec[_POSITION]), block.by_component
    for k in range(block.n_components):
        mean, peak, curvature = cell.params[k], cell.derived[2 * k], cell.derived[2 * k + 1]
        for i in range(0, block.rows, WIDE):
            d = load_wide(column, i) - mean
            log_density = if_equal(d, d, d * d * curvature + peak, 0.0)
            store(out, k * BLOCK + i, load_wide(out, k * BLOCK + i) + log_density)
    return 0


@cell_kernel
def accumulate(cell: CellBuffers, block: Block) -> int:
    """stats: (components, 3), the weighted powers 0 to 2 of deviations from the current mean."""
    column = values_of(block, cell.spec[_POSITION])
    for k in range(block.n_components):
        mean = cell.params[k]
        weight, first, second = wide(0.0), wide(0.0), wide(0.0)
        for i in range(0, block.rows, WIDE):
            x, w = load_wide(column, i), load_wide(block.by_component, k * BLOCK + i)
            d = if_equal(x, x, x - mean, 0.0)
            weight += if_equal(x, x, w, 0.0)
            first += w * d
            second += w * d * d
        cell.stats[3 * k] += total(weight)
        cell.stats[3 * k + 1] += total(first)
        cell.stats[3 * k + 2] += total(second)
    return 0


@cell_kernel
def update(cell: CellBuffers, block: Block) -> int:
    stats, n_components = cell.stats, block.n_components
    if cell.spec[_SHARED_MEAN]:
        pool_over_components(stats, n_components, 3, 3)
    for k in range(n_components):
        if stats[3 * k] > NO_WEIGHT:
            shift = stats[3 * k + 1] / stats[3 * k]
            cell.params[k] += shift
            stats[3 * k + 2] -= shift * stats[3 * k + 1]
    # With hardly a value here, a component keeps its variance, or it would collapse on one row.
    least = (_ROWS_NEEDED - 1.5) * block.row_weight
    if cell.spec[_SHARED_VARIANCE] or n_components == 1:
        pool_over_components(stats, n_components, 3, 3)
        least = NO_WEIGHT
    for k in range(n_components):
        if stats[3 * k] > least:
            cell.params[n_components + k] = stats[3 * k + 2] / stats[3 * k]
    return 0


class UnivariateCell(Cell):
    family = "univariate"
    kernels = (prepare, density, accumulate, update)
    sharings = ("none", "covariance", "all")
    holds: ClassVar = {"measured": ONE}
    constraints: ClassVar = {"mean": Constraint.REAL, "variance": Constraint.POSITIVE}

    def layout(self) -> Layout:
        (column,) = self.numeric
        spec = [column.position, self.sharing != "none", self.sharing == "all"]
        return Layout(
            spec, [column.variance_floor], 2 * self.n_components, 0, 3 * self.n_components
        )

    def initial(self) -> Arrays:
        return {"mean": np.zeros(self.n_components), "variance": np.ones(self.n_components)}

    @property
    def n_parameters(self) -> int:
        return self.copies(self.sharing == "all") + self.copies(self.sharing != "none")

    @property
    def rows_needed(self) -> int:
        return {"none": _ROWS_NEEDED, "covariance": 2, "all": 0}[self.sharing]

    def parameters(self) -> Iterator[Parameter]:
        (column,) = self.numeric
        yield from self.array_parameters("mean", self.sharing == "all", column.center, column.scale)
        yield from self.array_parameters("variance", self.sharing != "none", scale=column.scale**2)

    def gradient(self, params: Arrays, stats: np.ndarray) -> Arrays:
        weight, first, second = stats[: 3 * self.n_components].reshape(-1, 3).T
        variance = params["variance"]
        return {"mean": first / variance, "variance": (second / variance - weight) / (2 * variance)}

    def marginal(self, params: Arrays, column: Column) -> NormalMixture:
        mean, variance = params["mean"][:, None, None], params["variance"][:, None, None]
        return NormalMixture(np.ones_like(mean), mean, variance)

    def draw(
        self, params: Arrays, components: np.ndarray, rng: np.random.Generator
    ) -> dict[Column, np.ndarray]:
        noise = rng.standard_normal(len(components)) * np.sqrt(params["variance"])[components]
        return {self.columns[0]: params["mean"][components] + noise}

    def floored(self, params: Arrays) -> list[tuple[int, Numeric]]:
        (column,) = self.numeric
        low = np.flatnonzero(params["variance"] <= column.variance_floor)
        return [(int(k), column) for k in low]
