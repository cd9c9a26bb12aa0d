"""Categorical columns with one joint distribution. One column is the latent class cell.

The kernels work on a cube with an axis per column, where index 0 means missing and holds
the sum over that axis. So any pattern of missing values is one look-up.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from multimix.base import limits
from multimix.base.errors import quoted
from multimix.cells.base import MANY, Arrays, Cell, Constraint, Layout, Parameter, Sharing
from multimix.cells.distributions import Distribution, Levels, choose_by_component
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
    add_log_prior,
    cell_kernel,
    codes_of,
    normalize,
    pool_over_components,
)

# spec: these four, then (position, levels + 1) for each column, then each combination's entry.
_SHARED, _N_COLUMNS, _N_COMBINATIONS, _CUBE, _AXES = range(5)
_FEW_ENTRIES = 12  # up to here, a masked sum per entry beats a scattered add per row


@helper
def _entries(spec: Any) -> Any:
    return view(spec, _AXES + 2 * spec[_N_COLUMNS], spec[_N_COMBINATIONS])


@helper
def _pseudo_count(cell: CellBuffers, block: Block) -> float:
    """The weight that the Dirichlet prior adds to each combination of levels."""
    return cell.constants[0] * block.row_weight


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
    for k in range(block.n_components):
        probability = view(cell.params, k * n, n)
        logs = view(cell.derived, k * size, size)
        cube = view(cell.derived, (block.n_components + k) * size, size)
        normalize(probability, n)
        fill(cube, size, 0.0)
        for c in range(n):
            cube[entries[c]] = probability[c]
        _along_axes(spec, cube, True)
        logs[0] = 0.0
        for entry in range(1, spec[_CUBE]):
            logs[entry] = math.log(cube[entry])
        for c in range(n if _pseudo_count(cell, block) and not (k and spec[_SHARED]) else 0):
            add_log_prior(block, _pseudo_count(cell, block) * logs[entries[c]])
    return 0


@cell_kernel
def density(cell: CellBuffers, block: Block) -> int:
    spec, entry_of, out = cell.spec, cell.scratch, block.by_component
    for axis in range(spec[_N_COLUMNS]):
        codes, length = codes_of(block, spec[_AXES + 2 * axis]), spec[_AXES + 2 * axis + 1]
        for i in range(0, block.rows, WIDE):
            before = load_wide(entry_of, i) * length + 1.0 if axis else wide(1.0)
            store(entry_of, i, before + load_wide(codes, i))
    size = round_up(spec[_CUBE], NARROW)
    if size == NARROW == 8:  # only AVX-512 picks in one instruction
        for k in range(block.n_components):
            logs = load_narrow(cell.derived, k * size)
            for i in range(0, block.rows, NARROW):
                at = k * BLOCK + i
                store(out, at, load_narrow(out, at) + pick(logs, load_narrow(entry_of, i)))
    elif spec[_CUBE] <= 2 * NARROW:
        for k in range(block.n_components):
            for i in range(0, block.rows, WIDE):
                entries, logs = load_wide(entry_of, i), wide(0.0)
                for entry in range(1, spec[_CUBE]):
                    logs = if_equal(entries, entry, cell.derived[k * size + entry], logs)
                store(out, k * BLOCK + i, load_wide(out, k * BLOCK + i) + logs)
    else:
        for k in range(block.n_components):
            for i in range(block.rows):
                out[k * BLOCK + i] += cell.derived[k * size + int(entry_of[i])]
    return 0


@cell_kernel
def accumulate(cell: CellBuffers, block: Block) -> int:
    """stats: (cube, components rounded up to 4)."""
    entry_of, weights, stats = cell.scratch, block.by_component, cell.stats
    size, width = cell.spec[_CUBE], round_up(block.n_components, 4)
    if size > _FEW_ENTRIES:
        for i in range(block.rows):
            at = int(entry_of[i]) * width
            for k in range(block.n_components):
                stats[at + k] += weights[k * BLOCK + i]
        return 0
    for k in range(0, width, 4):
        for entry in range(1, size, 2):
            first, second = wide(0.0), wide(0.0)
            for i in range(0, block.rows, NARROW):
                tile, entries = load_tile(weights, k * BLOCK + i, BLOCK), load_narrow(entry_of, i)
                first += tile * if_equal(entries, entry, 1.0, 0.0)
                second += tile * if_equal(entries, entry + 1, 1.0, 0.0)
            add_tile_totals(stats, entry * width + k, first)
            if entry + 1 < size:
                add_tile_totals(stats, (entry + 1) * width + k, second)
    return 0


@cell_kernel
def update(cell: CellBuffers, block: Block) -> int:
    spec, entries, n_components = cell.spec, _entries(cell.spec), block.n_components
    n, size, width = spec[_N_COMBINATIONS], round_up(spec[_CUBE], NARROW), round_up(n_components, 4)
    ratio = view(cell.scratch, BLOCK, size)
    if spec[_SHARED]:
        for entry in range(spec[_CUBE]):
            pool_over_components(view(cell.stats, entry * width, width), n_components, 1, 1)
    for k in range(n_components):
        # Rows with nothing observed are left out: the same maximum, reached sooner.
        ratio[0] = observed = 0.0
        for entry in range(1, spec[_CUBE]):
            count = cell.stats[entry * width + k]
            ratio[entry] = count / cell.derived[(n_components + k) * size + entry]
            observed += count
        if observed > NO_WEIGHT:
            _along_axes(spec, ratio, False)
            pseudo = _pseudo_count(cell, block)
            for c in range(n):
                expected = cell.params[k * n + c] * ratio[entries[c]]
                cell.params[k * n + c] = (expected + pseudo) / (observed + n * pseudo)
    return 0


class CategoricalCell(Cell):
    """The option `prior_rows` spreads so many rows over the levels of each component."""

    family = "categorical"
    kernels = (prepare, density, accumulate, update)
    holds: ClassVar = {"nominal": MANY}
    constraints: ClassVar = {"probability": Constraint.PROBABILITY}
    default_options: ClassVar = {"prior_rows": 0.0}

    def __init__(
        self, columns: Sequence[Column], n_components: int, sharing: Sharing, **options: Any
    ) -> None:
        super().__init__(columns, n_components, sharing, **options)
        self.pseudo_count = self.options["prior_rows"] / self.n_combinations
        self.shape = tuple(len(column.levels) for column in self.categorical)
        self.cube_shape = tuple(length + 1 for length in self.shape)
        self.closed_form = len(columns) == 1
        if len(columns) > 1:
            what = f"combinations of levels in the cell {quoted(c.name for c in columns)}"
            limits.within(limits.MAX_JOINT_LEVELS, self.n_combinations, what)
            limits.within(2**20, math.prod(self.cube_shape), f"partly missing {what}")

    def layout(self) -> Layout:
        cube = math.prod(self.cube_shape)
        spec = [self.sharing == "all", len(self.columns), self.n_combinations, cube]
        entries = [0]
        for column, length in zip(self.columns, self.cube_shape, strict=True):
            spec += [column.position, length]
            entries = [entry * length + level for entry in entries for level in range(1, length)]
        padded, stats = round_up(cube, NARROW), cube * round_up(self.n_components, 4)
        return Layout(
            spec + entries,
            [self.pseudo_count],
            2 * self.n_components * padded,
            BLOCK + padded,
            stats,
        )

    def initial(self) -> Arrays:
        return {"probability": np.full((self.n_components, *self.shape), 1 / self.n_combinations)}

    @property
    def n_parameters(self) -> int:
        return self.copies(self.sharing == "all") * (self.n_combinations - 1)

    def parameters(self) -> Iterator[Parameter]:
        return self.level_probabilities()

    def gradient(self, params: Arrays, stats: np.ndarray) -> Arrays:
        width = round_up(self.n_components, 4)
        counts = stats[: math.prod(self.cube_shape) * width].reshape(-1, width).T
        cube = _with_margins(params["probability"], range(1, len(self.shape) + 1))
        ratio = counts[: self.n_components].reshape(cube.shape) / cube
        ratio.reshape(self.n_components, -1)[:, 0] = 0.0
        for axis in range(1, ratio.ndim):
            margin, entries = np.split(ratio, [1], axis=axis)
            ratio = entries + margin
        return {"probability": ratio}

    def prior_gradient(self, params: Arrays, row_weight: float) -> Arrays:
        repeats = self.n_components // self.copies(self.sharing == "all")
        return {"probability": self.pseudo_count * row_weight / repeats / params["probability"]}

    def marginal(self, params: Arrays, column: Column) -> Levels:
        others = tuple(at + 1 for at, other in enumerate(self.columns) if other is not column)
        return Levels(params["probability"].sum(axis=others)[..., None])

    def conditional(
        self, params: Arrays, table: Table, scratch: Callable[[], np.ndarray]
    ) -> dict[Column, Distribution]:
        if len(self.columns) == 1:
            return super().conditional(params, table, scratch)
        given: dict[Column, Distribution] = {}
        for at, column in enumerate(self.columns):
            others = [other for other in self.columns if other is not column]
            column_first = np.moveaxis(params["probability"], at + 1, 1)
            cube = _with_margins(column_first, range(2, len(self.columns) + 1))
            joint = cube[(..., *(table[other] + 1 for other in others))]
            given[column] = Levels(joint / joint.sum(axis=1, keepdims=True))
        return given

    def draw(
        self, params: Arrays, components: np.ndarray, rng: np.random.Generator
    ) -> dict[Column, np.ndarray]:
        probability = params["probability"].reshape(self.n_components, -1)
        drawn = choose_by_component(probability, components, rng)
        return dict(zip(self.columns, np.unravel_index(drawn, self.shape), strict=True))

    def smoothed(self, params: Arrays, sizes: np.ndarray) -> Arrays:
        return params if self.pseudo_count else self.with_pseudo_observation(params, sizes)


def _with_margins(array: np.ndarray, axes: range) -> np.ndarray:
    for axis in axes:
        array = np.concatenate([array.sum(axis=axis, keepdims=True), array], axis=axis)
    return array
