"""One column of counts. Ask for it with `families={"visits": "poisson"}`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, pdtr, xlogy

from multimix.base.errors import DataError
from multimix.cells.base import Arrays, Cell, Layout, Parameter
from multimix.cells.distributions import own_cluster
from multimix.data.columns import Column
from multimix.data.table import Table
from multimix.kernels.lanes import WIDE, if_equal, load_wide, store, total, wide
from multimix.kernels.protocol import (
    BLOCK,
    NO_WEIGHT,
    SMALLEST_PROBABILITY,
    Block,
    CellBuffers,
    cell_kernel,
    pool_over_clusters,
    values_of,
)

_POSITION, _SHARED = range(2)
_TABULATED = 128  # log-factorials


@cell_kernel
def prepare(cell: CellBuffers, block: Block) -> int:
    for k in range(block.n_clusters):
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
    for k in range(block.n_clusters):
        for i in range(0, block.rows, WIDE):
            y, before = load_wide(counts, i), load_wide(block.by_cluster, k * BLOCK + i)
            mass = y * cell.derived[k] - cell.params[k] - load_wide(log_factorial, i)
            store(block.by_cluster, k * BLOCK + i, if_equal(y, y, before + mass, before))
    return 0


@cell_kernel
def accumulate(cell: CellBuffers, block: Block) -> int:
    """stats: (clusters, 2), the observed weight and the weighted count."""
    counts = values_of(block, cell.spec[_POSITION])
    for k in range(block.n_clusters):
        weight, events = wide(0.0), wide(0.0)
        for i in range(0, block.rows, WIDE):
            y, w = load_wide(counts, i), load_wide(block.by_cluster, k * BLOCK + i)
            weight += if_equal(y, y, w, 0.0)
            events += if_equal(y, y, w * y, 0.0)
        cell.stats[2 * k] += total(weight)
        cell.stats[2 * k + 1] += total(events)
    return 0


@cell_kernel
def update(cell: CellBuffers, block: Block) -> int:
    if cell.spec[_SHARED]:
        pool_over_clusters(cell.stats, block.n_clusters, 2, 2)
    for k in range(block.n_clusters):
        if cell.stats[2 * k] > NO_WEIGHT:
            cell.params[k] = cell.stats[2 * k + 1] / cell.stats[2 * k]
    return 0


@dataclass(frozen=True)
class Poisson:
    rate: np.ndarray  # (clusters, 1)

    def at(self, rows: np.ndarray) -> "Poisson":
        return self

    def mean(self) -> np.ndarray:
        return self.rate

    def variance(self) -> np.ndarray:
        return self.rate

    def expect(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        counts = np.arange(self.rate.max() + 10 * np.sqrt(self.rate.max()) + 20)
        return (np.exp(self.log_density(counts)) @ function(counts))[:, None]

    def log_density(self, z: np.ndarray) -> np.ndarray:
        z = np.maximum(z, 0)
        return xlogy(z, self.rate) - self.rate - gammaln(z + 1)

    def cdf(self, z: np.ndarray) -> np.ndarray:
        return np.where(z < 0, 0.0, pdtr(np.floor(np.maximum(z, 0)), self.rate))

    def draw(self, clusters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(own_cluster(self.rate[:, None], clusters)[0]).astype(float)


class PoissonCell(Cell):
    family = "poisson"
    kernels = (prepare, density, accumulate, update)
    automatic = False
    standardized = False

    @staticmethod
    def accepts(n_numeric: int, n_categorical: int) -> bool:
        return (n_numeric, n_categorical) == (1, 0)

    def layout(self) -> Layout:
        spec = [self.columns[0].position, self.sharing == "all"]
        log_factorials = gammaln(np.arange(_TABULATED) + 1).tolist()
        return Layout(spec, log_factorials, self.n_clusters, BLOCK, 2 * self.n_clusters)

    def initial(self) -> Arrays:
        return {"rate": np.ones(self.n_clusters)}

    @property
    def n_parameters(self) -> int:
        return self.copies(self.sharing == "all")

    def parameters(self) -> Iterator[Parameter]:
        for cluster, slots in self.slots_of("rate", self.sharing == "all"):
            yield Parameter("rate", cluster, self.columns[0].label, "", tuple(slots))

    def gradient(self, params: Arrays, stats: np.ndarray) -> Arrays:
        weight, events = stats[: 2 * self.n_clusters].reshape(-1, 2).T
        return {"rate": events / params["rate"] - weight}

    def marginal(self, params: Arrays, column: Column) -> Poisson:
        return Poisson(params["rate"][:, None])

    def smoothed(self, params: Arrays, sizes: np.ndarray) -> Arrays:
        overall = sizes @ params["rate"] / sizes.sum()
        return {"rate": (params["rate"] * sizes + overall) / (sizes + 1)}

    def check(self, table: Table, training: bool) -> None:
        counts = table[self.columns[0]]
        # New rows may hold fractions, since an imputed count is a mean.
        wrong = counts[(counts < 0) | ((counts > np.floor(counts)) & training)]
        if wrong.size:
            name = self.columns[0].label
            raise DataError(f"Column {name!r} is modelled as counts, but holds {wrong[0]:g}.")
