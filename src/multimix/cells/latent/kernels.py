"""The latent family's `prepare`, `density` and `accumulate`.

stats: each component's (see `layout.component_stats`), then the derivatives in the shapes
(items, DEGREE) and in the effects (items, adjusters)
"""

from typing import Any

from multimix.cells.latent import tabulated
from multimix.cells.latent.filtering import LOG_DENSITY, Rows, backward, covariance_row, forward
from multimix.cells.latent.knots import add_shape_slopes, locate, tabulate
from multimix.cells.latent.layout import (
    DEGREE,
    FIRST,
    FIRST_SLOPE,
    PER_ITEM,
    PLACE,
    SECOND,
    SECOND_SLOPE,
    Buffers,
    Header,
    Params,
    component_stats,
    effect_slopes,
    effects_of,
    header,
    item_row,
    n_traces,
    packed_size,
    params_of,
    rows_of,
    spare_size,
    state_size,
    trace_size,
    work_start,
)
from multimix.cells.latent.steps import log_prior
from multimix.kernels.buffers import copy, fill, helper, round_up, routine, view
from multimix.kernels.lanes import STRIP, WIDE, if_less, load_strip, load_wide, store, total, wide
from multimix.kernels.protocol import (
    BLOCK,
    Block,
    CellBuffers,
    add_log_prior,
    cell_kernel,
    values_of,
)

_NEGLIGIBLE = 1e-9  # a row's weight in a component
_WORTH_PACKING = 0.4  # the share of a block's rows below which a component's are filtered again


@cell_kernel
def prepare(cell: CellBuffers, block: Block) -> int:
    shapes = params_of(cell, block.n_components, 0).shape
    for j in range(header(cell.spec).n_items):
        tabulate(cell, item_row(cell.spec, j), view(shapes, j * DEGREE, DEGREE))
    add_log_prior(block, block.row_weight * log_prior(cell, block.n_components))
    return 0


@helper
def _buffers(cell: CellBuffers, block: Block) -> Buffers:
    h, count = header(cell.spec), block.n_components
    shared, work = count * state_size(h.q) * BLOCK, work_start(h.n_items, h.q, count)
    spare, packed = spare_size(h.q, h.most_stored), packed_size(h.n_items)
    traces = n_traces(h.n_items, h.q, count)
    return Buffers(
        view(cell.scratch, shared, BLOCK),
        view(cell.scratch, shared + BLOCK, h.n_items * PER_ITEM * BLOCK),
        view(cell.scratch, work, spare),
        view(cell.scratch, work + spare, packed),
        view(cell.scratch, work + spare + packed, traces * trace_size(h.n_items, h.q)),
        traces > 1,
    )


@helper
def _trace(buffers: Buffers, h: Header, k: int, first_row: int) -> Any:
    size = trace_size(h.n_items, h.q)
    return view(buffers.traces, (k * BLOCK + first_row) // STRIP * size * buffers.taped, size)


@routine
def _subtract_effects(cell: CellBuffers, block: Block, j: int, rows: Any) -> None:
    """Raising a row's latent mean is the same as lowering its bounds."""
    h, effects = header(cell.spec), effects_of(cell, block.n_components, 0)
    for i in range(0, block.rows, WIDE):
        shift = wide(0.0)
        for t in range(h.n_adjusters):
            shift += (
                load_wide(values_of(block, h.first_adjuster + t), i)
                * effects[j * h.n_adjusters + t]
            )
        for at in (FIRST * BLOCK + i, SECOND * BLOCK + i):
            store(rows, at, load_wide(rows, at) - shift)


@routine
def _add_effect_slopes(cell: CellBuffers, block: Block, j: int, rows: Any) -> None:
    h, sums = header(cell.spec), effect_slopes(cell, block.n_components)
    for t in range(h.n_adjusters):
        term, slope = values_of(block, h.first_adjuster + t), wide(0.0)
        for i in range(0, block.rows, WIDE):
            both = load_wide(rows, FIRST_SLOPE * BLOCK + i) + load_wide(
                rows, SECOND_SLOPE * BLOCK + i
            )
            slope += both * load_wide(term, i)
        sums[j * h.n_adjusters + t] -= total(slope)


@cell_kernel
def density(cell: CellBuffers, block: Block) -> int:
    h, buffers = header(cell.spec), _buffers(cell, block)
    fill(buffers.shared, BLOCK, 0.0)
    for j in range(h.n_items):
        locate(cell, block, item_row(cell.spec, j), rows_of(buffers, j), buffers.shared)
        if h.n_adjusters:
            _subtract_effects(cell, block, j, rows_of(buffers, j))
    if h.is_tabulated:
        tabulated.add_densities(cell, block, buffers)
        return 0
    for k in range(block.n_components):
        theta, out = (
            params_of(cell, block.n_components, k),
            view(block.by_component, k * BLOCK, BLOCK),
        )
        state = view(cell.scratch, k * state_size(h.q) * BLOCK, state_size(h.q) * BLOCK)
        for first in range(0, block.rows, STRIP):
            strip, trace = (
                Rows(buffers.bounds, first, PER_ITEM * BLOCK, BLOCK),
                _trace(buffers, h, k, first),
            )
            forward(theta, strip, h.n_items, h.q, trace, buffers.taped, buffers.spare)
            found = load_strip(buffers.spare, LOG_DENSITY * STRIP) + load_strip(
                buffers.shared, first
            )
            store(out, first, load_strip(out, first) + found)
            for row in range(state_size(h.q) if block.detailed else 0):
                source = row if row < h.q else covariance_row(h.q, row // h.q - 1, row % h.q)
                copy(
                    view(state, row * BLOCK + first, STRIP),
                    view(trace, source * STRIP, STRIP),
                    STRIP,
                )
    return 0


@routine
def _accumulate_members(
    theta: Params,
    h: Header,
    buffers: Buffers,
    trace: Any,
    weights: Any,
    n_rows: int,
    least: float,
    sums: Any,
) -> None:
    """Only the rows with more than the `least` weight, packed into whole strips."""
    packed, size, i = buffers.packed, packed_size(h.n_items), 0
    shares, chosen = view(packed, size - 2 * STRIP, STRIP), view(packed, size - STRIP, STRIP)
    strip = Rows(packed, 0, PLACE * STRIP, STRIP)
    while i < n_rows:
        count = 0
        while i < n_rows and count < STRIP:
            shares[count], chosen[count] = weights[i], i
            count, i = count + (weights[i] > least), i + 1
        if count == 0:
            return
        for lane in range(count, STRIP):
            shares[lane], chosen[lane] = 0.0, chosen[0]
        for j in range(h.n_items):
            rows, own = rows_of(buffers, j), view(packed, j * PLACE * STRIP, PLACE * STRIP)
            for lane in range(STRIP):
                at = int(chosen[lane])
                own[FIRST * STRIP + lane] = rows[FIRST * BLOCK + at]
                own[SECOND * STRIP + lane] = rows[SECOND * BLOCK + at]
            for at in range(FIRST_SLOPE * STRIP, PLACE * STRIP, WIDE):
                store(own, at, wide(0.0))
        forward(theta, strip, h.n_items, h.q, trace, True, buffers.spare)
        backward(theta, strip, h.n_items, h.q, trace, shares, buffers.spare, sums)
        for j in range(h.n_items):
            rows, own = rows_of(buffers, j), view(packed, j * PLACE * STRIP, PLACE * STRIP)
            for lane in range(count):
                at = int(chosen[lane])
                rows[FIRST_SLOPE * BLOCK + at] += own[FIRST_SLOPE * STRIP + lane]
                rows[SECOND_SLOPE * BLOCK + at] += own[SECOND_SLOPE * STRIP + lane]


@cell_kernel
def accumulate(cell: CellBuffers, block: Block) -> int:
    h, count, buffers = header(cell.spec), block.n_components, _buffers(cell, block)
    if h.is_tabulated:
        tabulated.add_statistics(cell, block, buffers)
        return 0
    size, least = component_stats(h.n_items, h.q), _NEGLIGIBLE * block.row_weight
    for j in range(h.n_items):
        fill(view(rows_of(buffers, j), FIRST_SLOPE * BLOCK, 2 * BLOCK), 2 * BLOCK, 0.0)
    fill(buffers.shared, BLOCK, 0.0)
    for k in range(count):
        theta, weights = params_of(cell, count, k), view(block.by_component, k * BLOCK, BLOCK)
        sums, n_members = view(cell.stats, k * size, size), 0.0
        for i in range(0, block.rows, WIDE):
            store(buffers.shared, i, load_wide(buffers.shared, i) + load_wide(weights, i))
            n_members += total(if_less(least, load_wide(weights, i), 1.0, 0.0))
        if not buffers.taped or round_up(int(n_members), STRIP) < _WORTH_PACKING * block.rows:
            trace = _trace(buffers, h, k, 0)
            _accumulate_members(theta, h, buffers, trace, weights, block.rows, least, sums)
            continue
        for first in range(0, block.rows, STRIP):
            strip, trace = (
                Rows(buffers.bounds, first, PER_ITEM * BLOCK, BLOCK),
                _trace(buffers, h, k, first),
            )
            backward(
                theta,
                strip,
                h.n_items,
                h.q,
                trace,
                view(weights, first, STRIP),
                buffers.spare,
                sums,
            )
    for j in range(h.n_items):
        item, rows = item_row(cell.spec, j), rows_of(buffers, j)
        _add_effect_slopes(cell, block, j, rows)
        if item.degree > 0:
            sums = view(cell.stats, count * size + j * DEGREE, DEGREE)
            add_shape_slopes(
                cell, item, rows, BLOCK, block.rows, buffers.shared, buffers.spare, sums
            )
    return 0
