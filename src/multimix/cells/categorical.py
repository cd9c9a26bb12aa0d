"""Categorical columns with one joint distribution. One column is the latent class cell.

The kernels work on a cube with an axis per column, where index 0 means missing and holds
the sum over that axis. So any pattern of missing values is one look-up.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from multimix.base import limits
from multimix.base.errors import quoted
from multimix.cells.base import Arrays, Cell, Layout, Parameter, Sharing
from multimix.cells.distributions import choose_by_cluster
from multimix.data.columns import Column
from multimix.data.table import Table
from multimix.kernels.buffers import fill, helper, round_up, routine, view
from multimix.kernels.lanes import (
    NARROW,
    WIDE,
    add_tile_totals,
    if_equal,
    load_narrow,
    load_tile,
    load_wide,
    pick,
    store,
    wide,
)
from multimix.kernels.protocol import (
    BLOCK,
    NO_WEIGHT,
    Block,
    CellBuffers,
    cell_kernel,
    codes_of,
    normalize,
    pool_over_clusters,
)

# spec: these four, then (position, levels + 1) for each column, then each combination's entry.
_SHARED, _N_COLUMNS, _N_COMBINATIONS, _CUBE, _AXES = range(5)
_FEW_ENTRIES = 12  # up to here, a masked sum per entry beats a scattered add per row


@helper
def _entries(spec: Any) -> Any:
    return view(spec, _AXES + 2 * spec[_N_COLUMNS], spec[_N_COMBINATIONS])


@routine
def _along_axes(spec: Any, cube: Any, to_margins: bool) -> None:
    """Add each entry into its margins, or each margin into the entries that it covers."""
    step = spec[_CUBE]
    for axis in range(spec[_N_COLUMNS]):
        length = spec[_AXES + 2 * axis + 1]
        step //= length
        for outer in range(0, spec[_CUBE], step * length):
            for margin in range(outer, outer + step):
                for entry in range(margin + step, outer + step * length, step):
                    if to_margins:
                        cube[margin] += cube[entry]
                    else:
                        cube[entry] += cube[margin]


@cell_kernel
def prepare(cell: CellBuffers, block: Block) -> int:
    spec, entries = cell.spec, _entries(cell.spec)
    n, size = spec[_N_COMBINATIONS], round_up(spec[_CUBE], NARROW)
    for k in range(block.n_clusters):
        probability = view(cell.params, k * n, n)
        logs = view(cell.derived, k * size, size)
        cube = view(cell.derived, (block.n_clusters + k) * size, size)
        normalize(probability, n)
        fill(cube, size, 0.0)
        for c in range(n):
            cube[entries[c]] = probability[c]
        _along_axes(spec, cube, True)
        logs[0] = 0.0
        for entry in range(1, spec[_CUBE]):
            logs[entry] = math.log(cube[entry])
    return 0


@cell_kernel
def density(cell: CellBuffers, block: Block) -> int:
    spec, entry_of, out = cell.spec, cell.scratch, block.by_cluster
    for axis in range(spec[_N_COLUMNS]):
        codes, length = codes_of(block, spec[_AXES + 2 * axis]), spec[_AXES + 2 * axis + 1]
        for i in range(0, block.rows, WIDE):
            before = load_wide(entry_of, i) * length + 1.0 if axis else wide(1.0)
            store(entry_of, i, before + load_wide(codes, i))
    size = round_up(spec[_CUBE], NARROW)
    if size == NARROW:
        for k in range(block.n_clusters):
            logs = load_narrow(cell.derived, k * size)
            for i in range(0, block.rows, NARROW):
                at = k * BLOCK + i
                store(out, at, load_narrow(out, at) + pick(logs, load_narrow(entry_of, i)))
    else:
        for k in range(block.n_clusters):
            for i in range(block.rows):
                out[k * BLOCK + i] += cell.derived[k * size + int(entry_of[i])]
    return 0


@cell_kernel
def accumulate(cell: CellBuffers, block: Block) -> int:
    """stats: (cube, clusters rounded up to 4)."""
    entry_of, weights, stats = cell.scratch, block.by_cluster, cell.stats
    size, width = cell.spec[_CUBE], round_up(block.n_clusters, 4)
    if size > _FEW_ENTRIES:
        for i in range(block.rows):
            at = int(entry_of[i]) * width
            for k in range(block.n_clusters):
                stats[at + k] += weights[k * BLOCK + i]
        return 0
    for k in range(0, width, 4):
        for entry in range(1, size, 2):
            first, second = wide(0.0), wide(0.0)
            for i in range(0, block.rows, NARROW):
                tile, entries = load_tile(weights, k * BLOCK + i, BLOCK), load_narrow(entry_of, i)
                first = if_equal(entries, entry, first + tile, first)
                second = if_equal(entries, entry + 1, second + tile, second)
            add_tile_totals(stats, entry * width + k, first)
            if entry + 1 < size:
                add_tile_totals(stats, (entry + 1) * width + k, second)
    return 0


@cell_kernel
def update(cell: CellBuffers, block: Block) -> int:
    spec, entries, n_clusters = cell.spec, _entries(cell.spec), block.n_clusters
    n, size, width = spec[_N_COMBINATIONS], round_up(spec[_CUBE], NARROW), round_up(n_clusters, 4)
    ratio = view(cell.scratch, BLOCK, size)
    if spec[_SHARED]:
        for entry in range(spec[_CUBE]):
            pool_over_clusters(view(cell.stats, entry * width, width), n_clusters, 1, 1)
    for k in range(n_clusters):
        # Rows with nothing observed are left out: the same maximum, reached sooner.
        ratio[0] = observed = 0.0
        for entry in range(1, spec[_CUBE]):
            count = cell.stats[entry * width + k]
            ratio[entry] = count / cell.derived[(n_clusters + k) * size + entry]
            observed += count
        if observed > NO_WEIGHT:
            _along_axes(spec, ratio, False)
            for c in range(n):
                cell.params[k * n + c] *= ratio[entries[c]] / observed
    return 0


class CategoricalCell(Cell):
    family = "categorical"
    kernels = (prepare, density, accumulate, update)

    def __init__(self, columns: Sequence[Column], n_clusters: int, sharing: Sharing) -> None:
        super().__init__(columns, n_clusters, sharing)
        self.shape = tuple(len(column.levels) for column in self.categorical)
        self.cube_shape = tuple(length + 1 for length in self.shape)
        self.closed_form = len(columns) == 1
        if len(columns) > 1:
            what = f"combinations of levels in the cell {quoted(c.name for c in columns)}"
            limits.within(limits.MAX_JOINT_LEVELS, self.n_combinations, what)
            limits.within(2**20, math.prod(self.cube_shape), f"partly missing {what}")

    @staticmethod
    def accepts(n_numeric: int, n_categorical: int) -> bool:
        return n_numeric == 0

    def layout(self) -> Layout:
        cube = math.prod(self.cube_shape)
        spec = [self.sharing == "all", len(self.columns), self.n_combinations, cube]
        entries = [0]
        for column, length in zip(self.columns, self.cube_shape, strict=True):
            spec += [column.position, length]
            entries = [entry * length + level for entry in entries for level in range(1, length)]
        padded, stats = round_up(cube, NARROW), cube * round_up(self.n_clusters, 4)
        return Layout(spec + entries, [], 2 * self.n_clusters * padded, BLOCK + padded, stats)

    def initial(self) -> Arrays:
        return {"probability": np.full((self.n_clusters, *self.shape), 1 / self.n_combinations)}

    @property
    def n_parameters(self) -> int:
        return self.copies(self.sharing == "all") * (self.n_combinations - 1)

    def parameters(self) -> Iterator[Parameter]:
        return self.level_probabilities()

    def gradient(self, params: Arrays, stats: np.ndarray) -> Arrays:
        width = round_up(self.n_clusters, 4)
        counts = stats[: math.prod(self.cube_shape) * width].reshape(-1, width).T
        cube = _with_margins(params["probability"], range(1, len(self.shape) + 1))
        ratio = counts[: self.n_clusters].reshape(cube.shape) / cube
        ratio.reshape(self.n_clusters, -1)[:, 0] = 0.0
        for axis in range(1, ratio.ndim):
            margin, entries = np.split(ratio, [1], axis=axis)
            ratio = entries + margin
        return {"probability": ratio}

    def marginal(self, params: Arrays, column: Column) -> np.ndarray:
        others = tuple(at + 1 for at, other in enumerate(self.columns) if other is not column)
        return params["probability"].sum(axis=others)[..., None]

    def conditional(
        self, params: Arrays, table: Table, scratch: Callable[[], np.ndarray]
    ) -> dict[Column, Any]:
        if len(self.columns) == 1:
            return super().conditional(params, table, scratch)
        given = {}
        for at, column in enumerate(self.columns):
            others = [other for other in self.columns if other is not column]
            own_axis_first = np.moveaxis(params["probability"], at + 1, 1)
            cube = _with_margins(own_axis_first, range(2, len(self.columns) + 1))
            joint = cube[(..., *(table[other] + 1 for other in others))]
            given[column] = joint / joint.sum(axis=1, keepdims=True)
        return given

    def draw(
        self, params: Arrays, clusters: np.ndarray, rng: np.random.Generator
    ) -> dict[Column, np.ndarray]:
        probability = params["probability"].reshape(self.n_clusters, -1)
        drawn = choose_by_cluster(probability, clusters, rng)
        return dict(zip(self.columns, np.unravel_index(drawn, self.shape), strict=True))

    def smoothed(self, params: Arrays, sizes: np.ndarray) -> Arrays:
        return self.with_pseudo_observation(params, sizes)


def _with_margins(array: np.ndarray, axes: range) -> np.ndarray:
    for axis in axes:
        array = np.concatenate([array.sum(axis=axis, keepdims=True), array], axis=axis)
    return array
