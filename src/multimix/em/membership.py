"""A component's probability before a row's values are seen: weights, or a logit."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from scipy.special import softmax

from multimix.cells.base import Arrays, Constraint, Layout, Parameter, Part
from multimix.data.table import Table
from multimix.kernels.lanes import WIDE, exp, if_less, larger, load_wide, log, store, total, wide
from multimix.kernels.protocol import BLOCK, Block, CellBuffers, cell_kernel, normalize, values_of


class Membership(Part):
    @abstractmethod
    def probabilities(self, params: Arrays, table: Table) -> np.ndarray:
        """(components, rows or 1)."""


@cell_kernel
def prepare_weights(cell: CellBuffers, block: Block) -> int:
    normalize(cell.params, block.n_components)
    for k in range(block.n_components):
        cell.derived[k] = math.log(cell.params[k])
    return 0


@cell_kernel
def weights_density(cell: CellBuffers, block: Block) -> int:
    for k in range(block.n_components):
        for at in range(k * BLOCK, k * BLOCK + block.rows, WIDE):
            store(block.by_component, at, load_wide(block.by_component, at) + cell.derived[k])
    return 0


@cell_kernel
def accumulate_sizes(cell: CellBuffers, block: Block) -> int:
    for k in range(block.n_components):
        size = wide(0.0)
        for i in range(0, block.rows, WIDE):
            size += load_wide(block.by_component, k * BLOCK + i)
        cell.stats[k] += total(size)
    return 0


@cell_kernel
def update_weights(cell: CellBuffers, block: Block) -> int:
    for k in range(block.n_components):
        cell.params[k] = cell.stats[k]
    normalize(cell.params, block.n_components)
    return 0


class Weights(Membership):
    """Like every membership model, it starts its statistics with the components' sizes."""

    kernels = (prepare_weights, weights_density, accumulate_sizes, update_weights)
    constraints: ClassVar = {"probability": Constraint.WEIGHT}

    def __init__(self, n_components: int) -> None:
        self.n_components = n_components

    def layout(self) -> Layout:
        return Layout([], [], self.n_components, 0, self.n_components)

    def initial(self) -> Arrays:
        return {"probability": np.full(self.n_components, 1 / self.n_components)}

    @property
    def n_parameters(self) -> int:
        return self.n_components - 1

    def parameters(self) -> Iterator[Parameter]:
        return (
            Parameter("weight", Constraint.WEIGHT, k, "", "", (k,), simplex=0)
            for k in range(self.n_components)
        )

    def gradient(self, params: Arrays, stats: np.ndarray) -> Arrays:
        return {"probability": stats[: self.n_components] / params["probability"]}

    def probabilities(self, params: Arrays, table: Table) -> np.ndarray:
        return params["probability"][:, None]


_FIRST_POSITION, _N_TERMS = range(2)


@cell_kernel
def prepare_logit(cell: CellBuffers, block: Block) -> int:
    return 0


@cell_kernel
def logit_density(cell: CellBuffers, block: Block) -> int:
    n_terms, prior, out = cell.spec[_N_TERMS], cell.scratch, block.by_component
    for i in range(0, block.rows, WIDE):
        largest, mass = wide(-np.inf), wide(0.0)
        for k in range(block.n_components):
            score = wide(cell.params[k * (n_terms + 1)])
            for j in range(n_terms):
                term = load_wide(values_of(block, cell.spec[_FIRST_POSITION] + j), i)
                score += term * cell.params[k * (n_terms + 1) + 1 + j]
            store(prior, k * BLOCK + i, score)
            largest = larger(score, largest)
        for k in range(block.n_components):
            score = load_wide(prior, k * BLOCK + i) - largest
            store(out, k * BLOCK + i, load_wide(out, k * BLOCK + i) + score)
            odds = exp(if_less(score, -200.0, -200.0, score))
            store(prior, k * BLOCK + i, odds)
            mass += odds
        log_mass = log(mass)
        for k in range(block.n_components):
            store(out, k * BLOCK + i, load_wide(out, k * BLOCK + i) - log_mass)
            store(prior, k * BLOCK + i, load_wide(prior, k * BLOCK + i) / mass)
    return 0


@cell_kernel
def accumulate_logit(cell: CellBuffers, block: Block) -> int:
    """stats: the components' sizes, then the gradient (components, 1 + terms)."""
    n_terms, n_components = cell.spec[_N_TERMS], block.n_components
    for i in range(0, block.rows, WIDE):
        weight = wide(0.0)
        for k in range(n_components):
            weight += load_wide(block.by_component, k * BLOCK + i)
        for k in range(n_components):
            share = load_wide(block.by_component, k * BLOCK + i)
            residual = share - weight * load_wide(cell.scratch, k * BLOCK + i)
            at = n_components + k * (n_terms + 1)
            cell.stats[k] += total(share)
            cell.stats[at] += total(residual)
            for j in range(n_terms):
                term = load_wide(values_of(block, cell.spec[_FIRST_POSITION] + j), i)
                cell.stats[at + 1 + j] += total(residual * term)
    return 0


@cell_kernel
def update_logit(cell: CellBuffers, block: Block) -> int:
    # With whitened terms the curvature is at most weight / 2 (Böhning's bound), so this
    # step never lowers the likelihood.
    weight = 0.0
    for k in range(block.n_components):
        weight += cell.stats[k]
    for at in range(block.n_components * (cell.spec[_N_TERMS] + 1)):
        cell.params[at] += 2 * cell.stats[block.n_components + at] / weight
    return 0


class Logit(Membership):
    """Its terms are whitened, and stored after the modelled columns in `Table.values`."""

    kernels = (prepare_logit, logit_density, accumulate_logit, update_logit)
    constraints: ClassVar = {"coefficient": Constraint.REAL}
    closed_form = False

    def __init__(self, n_components: int, first_position: int, n_terms: int) -> None:
        self.n_components, self.first_position, self.n_terms = n_components, first_position, n_terms

    def layout(self) -> Layout:
        spec = [self.first_position, self.n_terms]
        return Layout(
            spec, [], 0, self.n_components * BLOCK, self.n_components * (self.n_terms + 2)
        )

    def initial(self) -> Arrays:
        return {"coefficient": np.zeros((self.n_components, self.n_terms + 1))}

    @property
    def n_parameters(self) -> int:
        return (self.n_components - 1) * (self.n_terms + 1)

    def parameters(self) -> Iterator[Parameter]:
        """Cluster 0 is the reference: only differences from it matter."""
        width = self.n_terms + 1
        for slot in range(width, self.n_components * width):
            yield Parameter("coefficient", Constraint.REAL, slot // width, "", "", (slot,))

    def gradient(self, params: Arrays, stats: np.ndarray) -> Arrays:
        return {"coefficient": stats[self.n_components :][: params["coefficient"].size]}

    def probabilities(self, params: Arrays, table: Table) -> np.ndarray:
        coefficient = params["coefficient"]
        return softmax(coefficient[:, :1] + coefficient[:, 1:] @ table.whitened_terms, axis=0)
