"""One column of counts with variance `rate + dispersion * rate ** 2`.

Ask for it with `families={"visits": "negative_binomial"}`. With d the dispersion, the
log-probability of y is Σ_{i<y} log(1 + d i) + y log(rate) - (y + 1/d) log(1 + d rate) - log y!.
"""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from multimix.cells.base import ONE, Arrays, Cell, Constraint, Layout, Parameter
from multimix.cells.distributions import Counts
from multimix.data.columns import Column
from multimix.kernels.buffers import helper, view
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
_TABULATED = 128  # counts below this are looked up
_LEAST_DISPERSION = 1e-7  # the Poisson limit, as near as `lgamma` can follow it


@helper
def _log_mass(y: float, rate: float, dispersion: float) -> float:
    size = 1 / dispersion
    rising = math.lgamma(y + size) - math.lgamma(size) - math.lgamma(y + 1)
    return rising + y * math.log(rate * dispersion) - (y + size) * math.log1p(dispersion * rate)


@helper
def _digamma(x: float) -> float:
    """For x of at least `_TABULATED`."""
    return math.log(x) - 0.5 / x - 1 / (12 * x * x)


@cell_kernel
def prepare(cell: CellBuffers, block: Block) -> int:
    """derived: (components, 2, _TABULATED), the log-probability and Σ_{i<y} d i / (1 + d i)."""
    for k in range(block.n_components):
        rate = cell.params[k] = max(cell.params[k], SMALLEST_PROBABILITY)
        at = block.n_components + k
        d = cell.params[at] = max(cell.params[at], _LEAST_DISPERSION)
        tables = view(cell.derived, 2 * k * _TABULATED, 2 * _TABULATED)
        tables[0], tables[_TABULATED] = -math.log1p(d * rate) / d, 0.0
        for y in range(1, _TABULATED):
            grown = 1 + d * (y - 1)
            tables[y] = tables[y - 1] + math.log(grown * rate / (y * (1 + d * rate)))
            tables[_TABULATED + y] = tables[_TABULATED + y - 1] + d * (y - 1) / grown
    return 0


@cell_kernel
def density(cell: CellBuffers, block: Block) -> int:
    counts, out = values_of(block, cell.spec[_POSITION]), block.by_component
    for k in range(block.n_components):
        rate, dispersion = cell.params[k], cell.params[block.n_components + k]
        for i in range(block.rows):
            y = counts[i]
            if y < _TABULATED and y == math.floor(y):
                out[k * BLOCK + i] += cell.derived[2 * k * _TABULATED + int(y)]
            elif y == y:
                out[k * BLOCK + i] += _log_mass(y, rate, dispersion)
    return 0


@cell_kernel
def accumulate(cell: CellBuffers, block: Block) -> int:
    """stats: (components, 3), the weighted sums of 1, y and Σ_{i<y} d i / (1 + d i)."""
    counts, last = values_of(block, cell.spec[_POSITION]), _TABULATED - 1
    for k in range(block.n_components):
        size = 1 / cell.params[block.n_components + k]
        weight = events = excess = 0.0
        for i in range(block.rows):
            y, w = counts[i], block.by_component[k * BLOCK + i]
            if y == y:
                term = cell.derived[(2 * k + 1) * _TABULATED + int(min(y, last))]
                if y > last:
                    term += y - last - size * (_digamma(size + y) - _digamma(size + last))
                weight, events, excess = weight + w, events + w * y, excess + w * term
        cell.stats[3 * k] += weight
        cell.stats[3 * k + 1] += events
        cell.stats[3 * k + 2] += excess
    return 0


@cell_kernel
def update(cell: CellBuffers, block: Block) -> int:
    """The rate is exact. The dispersion maximises a bound that touches at its present value."""
    if cell.spec[_SHARED]:
        pool_over_components(cell.stats, block.n_components, 3, 3)
    for k in range(block.n_components):
        weight, events, excess = cell.stats[3 * k], cell.stats[3 * k + 1], cell.stats[3 * k + 2]
        if weight > NO_WEIGHT:
            rate = cell.params[k] = events / weight
            d = cell.params[block.n_components + k]
            t = d * rate
            decay = t * t * (0.5 - t / 3) if t < 1e-5 else t - math.log1p(t)
            if decay > 0:
                cell.params[block.n_components + k] = d * d * excess / (weight * decay)
    return 0


class NegativeBinomialCell(Cell):
    family = "negative_binomial"
    kernels = (prepare, density, accumulate, update)
    closed_form = False
    rows_needed = 2
    holds: ClassVar = {"counted": ONE}
    constraints: ClassVar = {"rate": Constraint.RATE, "dispersion": Constraint.RATE}

    def layout(self) -> Layout:
        spec, count = [self.columns[0].position, self.sharing == "all"], self.n_components
        return Layout(spec, [], 2 * count * _TABULATED, 0, 3 * count)

    def initial(self) -> Arrays:
        return {name: np.ones(self.n_components) for name in self.constraints}

    @property
    def n_parameters(self) -> int:
        return 2 * self.copies(self.sharing == "all")

    def parameters(self) -> Iterator[Parameter]:
        for name in self.constraints:
            yield from self.array_parameters(name, self.sharing == "all")

    def gradient(self, params: Arrays, stats: np.ndarray) -> Arrays:
        weight, events, excess = stats[: 3 * self.n_components].reshape(-1, 3).T
        rate, d = params["rate"], params["dispersion"]
        pull = (weight + d * events) / (1 + d * rate)
        return {
            "rate": events / rate - pull,
            "dispersion": (excess + weight * np.log1p(d * rate) / d - pull * rate) / d,
        }

    def marginal(self, params: Arrays, column: Column) -> Counts:
        from scipy.stats import nbinom  # slow to import

        rate, dispersion = params["rate"][:, None], params["dispersion"][:, None]
        return Counts(nbinom, (1 / dispersion, 1 / (1 + dispersion * rate)))

    def smoothed(self, params: Arrays, sizes: np.ndarray) -> Arrays:
        return self.with_pseudo_count(params, sizes)
