"""How the EM driver calls a cell family's kernels.

Each family has four, all `kernel(cell, block) -> int`. The driver calls them by address, so
it is compiled without knowing any family, and a pass over the data is still one fused loop.

- `prepare`: make `params` feasible, fill `derived`, and call `add_log_prior` if the family has a
  prior. Returns 1 if a floor was applied.
- `density`: add each row's log-density in each component to `block.by_component`.
- `accumulate`: add to `stats`; `block.by_component` now holds weighted responsibilities.
- `update`: the M-step for the log-likelihood plus the log-prior, from `stats` into `params`.

`scratch` keeps its contents from `density` to `accumulate`. `prepare` and `update` get a
block with no rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types

from multimix.kernels.buffers import buffer_type, helper, view
from multimix.kernels.caching import Kernel

BLOCK = 224  # rows: a multiple of the strip, and no power of two, which would alias in L1
SMALLEST_PROBABILITY = 1e-20
NO_WEIGHT = 1e-30  # below it, a parameter is left as it is


class CellBuffers(NamedTuple):
    spec: Any  # whole numbers: sizes, options and column positions
    constants: Any
    params: Any
    derived: Any
    scratch: Any
    stats: Any


class Block(NamedTuple):
    values: Any
    codes: Any
    by_component: Any  # (components rounded up to 4, BLOCK)
    stride: int
    start: int
    rows: int  # a multiple of the strip
    n_components: int
    detailed: int  # whether `density` should leave conditional variances in `scratch`
    row_weight: float


_FLOATS = buffer_type(types.float64)
_SIGNATURE = types.int64(
    types.NamedTuple([buffer_type(types.int64), *[_FLOATS] * 5], CellBuffers),
    types.NamedTuple(
        [_FLOATS, buffer_type(types.int16), _FLOATS, *[types.int64] * 5, types.float64], Block
    ),
)


def cell_kernel(function: Callable[[CellBuffers, Block], int]) -> Kernel:
    return Kernel(function, _SIGNATURE, by_address=True)


@helper
def add_log_prior(block: Block, value: float) -> None:
    """For `prepare`, whose block has no rows: the driver reads the sum from its first place."""
    block.by_component[0] += value


@helper
def values_of(block: Block, position: int) -> Any:
    return view(block.values, position * block.stride + block.start, block.rows)


@helper
def codes_of(block: Block, position: int) -> Any:
    return view(block.codes, position * block.stride + block.start, block.rows)


@helper
def normalize(probabilities: Any, size: int) -> None:
    mass = 0.0
    for i in range(size):
        mass += probabilities[i]
    for i in range(size):
        probabilities[i] = max(probabilities[i] / mass, SMALLEST_PROBABILITY)


@helper
def pool_over_components(stats: Any, n_components: int, component_step: int, size: int) -> None:
    """Give every component the sum of all components' first `size` statistics."""
    for i in range(size):
        pooled = 0.0
        for k in range(n_components):
            pooled += stats[k * component_step + i]
        for k in range(n_components):
            stats[k * component_step + i] = pooled
