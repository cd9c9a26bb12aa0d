"""The latent family's `prepare`, `density` and `accumulate`.

stats: each component's (see `layout.component_stats`), then the derivatives in the shapes
(items, DEGREE) and in the effects (items, adjusters)
"""

import math
from typing import Any

from multimix.cells.latent.filtering import Rows, backward, covariance_at, forward
from multimix.cells.latent.layout import (
    CONSTANT_WIDTH,
    DEGREE,
    DERIVED_WIDTH,
    FAR,
    LOWER,
    LOWER_SLOPE,
    PER_ITEM,
    PLACE,
    UPPER,
    UPPER_SLOPE,
    Header,
    ItemRow,
    Params,
    component_stats,
    effect_slopes,
    effects_of,
    header,
    item_row,
    packed_size,
    params_of,
    state_size,
    work_size,
    work_start,
)
from multimix.cells.latent.steps import log_prior
from multimix.kernels.buffers import fill, helper, round_up, routine, view
from multimix.kernels.lanes import WIDE, if_less, load_wide, store, total, wide
from multimix.kernels.protocol import (
    BLOCK,
    Block,
    CellBuffers,
    add_log_prior,
    cell_kernel,
    codes_of,
    values_of,
)

_NEGLIGIBLE = 1e-9  # a row's weight in a component
_WORTH_PACKING = 0.8  # the share of a block's rows below which a component's are gathered


@routine
def place_knots(constants: Any, shape: Any, n_segments: int, degree: int, table: Any) -> None:
    """Fill an item's rows of `derived`. Row s is for the knot below segment s, and for its width.

    The inner widths are exp(log width + basis · shape), stretched and shifted so that the knots
    keep a fixed mean and spread. So `shape` bends the scale, and leaves the rest to the normal.
    """
    last, moments = n_segments - 1, n_segments * CONSTANT_WIDTH
    fill(table, (n_segments + 1) * DERIVED_WIDTH, 0.0)
    for s in range(1, last):
        given = view(constants, s * CONSTANT_WIDTH, CONSTANT_WIDTH)
        rows = view(table, s * DERIVED_WIDTH, 2 * DERIVED_WIDTH)
        rows[1] = given[1]
        for d in range(degree):
            rows[1] += given[2 + d] * shape[d]
        width = math.exp(min(max(rows[1], -30.0), 30.0))
        rows[DERIVED_WIDTH] = rows[0] + width
        for d in range(degree):
            rows[DERIVED_WIDTH + 2 + d] = rows[2 + d] + width * given[2 + d]
            rows[2 + DEGREE + d] = given[2 + d]
    variance = 1.0
    for entry in range(2 + degree):  # the knots, and then each derivative
        if entry == 1:
            continue
        mean = product = 0.0
        for s in range(1, n_segments):
            mean += _knot_weight(constants, s, n_segments) * table[s * DERIVED_WIDTH + entry]
        for s in range(1, n_segments):
            at = s * DERIVED_WIDTH
            table[at + entry] -= mean
            product += _knot_weight(constants, s, n_segments) * table[at + entry] * table[at]
        if entry == 0:
            variance = max(product, 1e-300)
        for s in range(1, n_segments if entry else 0):
            at = s * DERIVED_WIDTH
            table[at + entry] -= table[at] * product / variance
            table[at + DEGREE + entry] -= product / variance
    stretch = constants[moments + 1] / math.sqrt(variance) if last > 1 else 1.0
    log_stretch = math.log(stretch)
    for s in range(1, n_segments):
        at = s * DERIVED_WIDTH
        table[at], table[at + 1] = (
            constants[moments] + stretch * table[at],
            table[at + 1] + log_stretch,
        )
        for d in range(degree):
            table[at + 2 + d] *= stretch
    table[0], table[n_segments * DERIVED_WIDTH] = -FAR, FAR


@helper
def _knot_weight(constants: Any, s: int, n_segments: int) -> float:
    """Its neighbours' shares, over the sum of those for all knots."""
    ends = constants[0] + constants[(n_segments - 1) * CONSTANT_WIDTH]
    return (constants[(s - 1) * CONSTANT_WIDTH] + constants[s * CONSTANT_WIDTH]) / (2 - ends)


@helper
def _table(cell: CellBuffers, item: ItemRow) -> Any:
    return view(cell.derived, item.derived, (item.n_segments + 1) * DERIVED_WIDTH)


@cell_kernel
def prepare(cell: CellBuffers, block: Block) -> int:
    shapes = params_of(cell, block.n_components, 0).shape
    for j in range(header(cell.spec).n_items):
        item = item_row(cell.spec, j)
        constants = view(cell.constants, item.constants, item.n_segments * CONSTANT_WIDTH + 2)
        shape = view(shapes, j * DEGREE, DEGREE)
        place_knots(constants, shape, item.n_segments, item.degree, _table(cell, item))
    add_log_prior(block, block.row_weight * log_prior(cell, block.n_components))
    return 0


@helper
def _buffers(cell: CellBuffers, block: Block) -> tuple[Any, Any, Any]:
    """From `scratch`: a row shared by all items, the items' rows, and the filter's work space."""
    h = header(cell.spec)
    shared = block.n_components * state_size(h.q) * BLOCK
    work = work_start(h.n_items, h.q, block.n_components)
    return (
        view(cell.scratch, shared, BLOCK),
        view(cell.scratch, shared + BLOCK, h.n_items * PER_ITEM * BLOCK),
        view(cell.scratch, work, work_size(h.n_items, h.q, h.most_segments)),
    )


@routine
def _locate(cell: CellBuffers, block: Block, item: ItemRow, rows: Any, log_slopes: Any) -> None:
    """Each row's latent bounds: equal for an exact value, and NaN for a missing or wild one."""
    table, lookup = (
        _table(cell, item),
        view(cell.spec, item.lookup, item.n_stored + item.n_segments),
    )
    places = view(rows, PLACE * BLOCK, BLOCK)
    for i in range(0, block.rows, WIDE):
        if item.reads_codes:
            store(places, i, load_wide(codes_of(block, item.position), i))
        else:
            store(places, i, load_wide(values_of(block, item.position), i))
    for i in range(block.rows):
        position, lower, upper = places[i], math.nan, math.nan
        s = lookup[int(position)] if position >= 0 and position < item.n_stored else -1
        places[i] = s
        if s >= 0:
            lower, upper = table[s * DERIVED_WIDTH], table[(s + 1) * DERIVED_WIDTH]
            if lookup[item.n_stored + s]:
                fraction = position - int(position)
                lower = upper = lower + fraction * (upper - lower)
                log_slopes[i] += table[s * DERIVED_WIDTH + 1]
                places[i] += fraction
        rows[LOWER * BLOCK + i], rows[UPPER * BLOCK + i] = lower, upper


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
        for at in (LOWER * BLOCK + i, UPPER * BLOCK + i):
            store(rows, at, load_wide(rows, at) - shift)


@routine
def _add_effect_slopes(cell: CellBuffers, block: Block, j: int, rows: Any) -> None:
    h, sums = header(cell.spec), effect_slopes(cell, block.n_components)
    for t in range(h.n_adjusters):
        term, slope = values_of(block, h.first_adjuster + t), wide(0.0)
        for i in range(0, block.rows, WIDE):
            both = load_wide(rows, LOWER_SLOPE * BLOCK + i) + load_wide(
                rows, UPPER_SLOPE * BLOCK + i
            )
            slope += both * load_wide(term, i)
        sums[j * h.n_adjusters + t] -= total(slope)


@cell_kernel
def density(cell: CellBuffers, block: Block) -> int:
    h, out = header(cell.spec), block.by_component
    log_slopes, bounds, work = _buffers(cell, block)
    fill(log_slopes, BLOCK, 0.0)
    for j in range(h.n_items):
        rows = view(bounds, j * PER_ITEM * BLOCK, PER_ITEM * BLOCK)
        _locate(cell, block, item_row(cell.spec, j), rows, log_slopes)
        if h.n_adjusters:
            _subtract_effects(cell, block, j, rows)
    for k in range(block.n_components):
        theta = params_of(cell, block.n_components, k)
        for i in range(0, block.rows, WIDE):
            vector = Rows(bounds, i, PER_ITEM * BLOCK, BLOCK)
            found = forward(theta, vector, h.n_items, h.q, work) + load_wide(log_slopes, i)
            store(out, k * BLOCK + i, load_wide(out, k * BLOCK + i) + found)
            for r in range(h.q if block.detailed else 0):
                state = view(cell.scratch, k * state_size(h.q) * BLOCK, state_size(h.q) * BLOCK)
                store(state, r * BLOCK + i, load_wide(work, r * WIDE))
                for c in range(h.q):
                    store(state, (h.q + r * h.q + c) * BLOCK + i, covariance_at(work, h.q, r, c))
    return 0


@routine
def _add_shape_slopes(
    cell: CellBuffers, block: Block, item: ItemRow, rows: Any, weights: Any, work: Any, sums: Any
) -> None:
    """From the derivatives in each row's bounds, through the knots, to those in the shape."""
    table, n_segments = _table(cell, item), item.n_segments
    by_knot, by_width = work, view(work, n_segments + 1, n_segments + 1)
    fill(work, 2 * n_segments + 2, 0.0)
    for i in range(block.rows):
        place = rows[PLACE * BLOCK + i]
        if place >= 0:
            s, slope = int(place), rows[LOWER_SLOPE * BLOCK + i]
            by_knot[s] += slope * (1 - (place - s))
            by_knot[s + 1] += slope * (place - s) + rows[UPPER_SLOPE * BLOCK + i]
            by_width[s] += weights[i]
    for s in range(1, n_segments):
        exact = cell.spec[item.lookup + item.n_stored + s]
        for d in range(DEGREE):
            at = s * DERIVED_WIDTH + 2 + d
            sums[d] += by_knot[s] * table[at] + exact * by_width[s] * table[at + DEGREE]


@routine
def _accumulate_members(
    theta: Params,
    h: Header,
    bounds: Any,
    weights: Any,
    n_rows: int,
    least: float,
    work: Any,
    sums: Any,
) -> None:
    """Only the rows with more than the `least` weight, packed into whole vectors."""
    size, i = packed_size(h.n_items), 0
    packed = view(work, work_size(h.n_items, h.q, h.most_segments) - size, size)
    shares, chosen = view(packed, size - 2 * WIDE, WIDE), view(packed, size - WIDE, WIDE)
    vector = Rows(packed, 0, PLACE * WIDE, WIDE)
    while i < n_rows:
        count = 0
        while i < n_rows and count < WIDE:
            shares[count], chosen[count] = weights[i], i
            count, i = count + (weights[i] > least), i + 1
        if count == 0:
            return
        for lane in range(count, WIDE):
            shares[lane], chosen[lane] = 0.0, chosen[0]
        for j in range(h.n_items):
            rows, own = view(bounds, j * PER_ITEM * BLOCK, PER_ITEM * BLOCK), j * PLACE * WIDE
            for lane in range(WIDE):
                packed[own + LOWER * WIDE + lane] = rows[LOWER * BLOCK + int(chosen[lane])]
                packed[own + UPPER * WIDE + lane] = rows[UPPER * BLOCK + int(chosen[lane])]
            store(packed, own + LOWER_SLOPE * WIDE, wide(0.0))
            store(packed, own + UPPER_SLOPE * WIDE, wide(0.0))
        forward(theta, vector, h.n_items, h.q, work)
        backward(theta, vector, h.n_items, h.q, work, shares, sums)
        for j in range(h.n_items):
            rows, own = view(bounds, j * PER_ITEM * BLOCK, PER_ITEM * BLOCK), j * PLACE * WIDE
            for lane in range(count):
                at = int(chosen[lane])
                rows[LOWER_SLOPE * BLOCK + at] += packed[own + LOWER_SLOPE * WIDE + lane]
                rows[UPPER_SLOPE * BLOCK + at] += packed[own + UPPER_SLOPE * WIDE + lane]


@cell_kernel
def accumulate(cell: CellBuffers, block: Block) -> int:
    h, n_components = header(cell.spec), block.n_components
    (row_weights, bounds, work), size = _buffers(cell, block), component_stats(h.n_items, h.q)
    for j in range(h.n_items):
        fill(view(bounds, (j * PER_ITEM + LOWER_SLOPE) * BLOCK, 2 * BLOCK), 2 * BLOCK, 0.0)
    fill(row_weights, BLOCK, 0.0)
    for k in range(n_components):
        theta, weights = (
            params_of(cell, n_components, k),
            view(block.by_component, k * BLOCK, BLOCK),
        )
        sums, least, n_members = (
            view(cell.stats, k * size, size),
            _NEGLIGIBLE * block.row_weight,
            0.0,
        )
        for i in range(0, block.rows, WIDE):
            store(row_weights, i, load_wide(row_weights, i) + load_wide(weights, i))
            n_members += total(if_less(least, load_wide(weights, i), 1.0, 0.0))
        # Filtering again costs less than keeping every component's tape.
        if round_up(int(n_members), WIDE) < _WORTH_PACKING * block.rows:
            _accumulate_members(theta, h, bounds, weights, block.rows, least, work, sums)
            continue
        for i in range(0, block.rows, WIDE):
            vector = Rows(bounds, i, PER_ITEM * BLOCK, BLOCK)
            forward(theta, vector, h.n_items, h.q, work)
            backward(theta, vector, h.n_items, h.q, work, view(weights, i, WIDE), sums)
    for j in range(h.n_items):
        item, rows = item_row(cell.spec, j), view(bounds, j * PER_ITEM * BLOCK, PER_ITEM * BLOCK)
        _add_effect_slopes(cell, block, j, rows)
        if item.degree > 0:
            sums = view(cell.stats, n_components * size + j * DEGREE, DEGREE)
            _add_shape_slopes(cell, block, item, rows, row_weights, work, sums)
    return 0
