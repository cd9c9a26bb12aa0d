"""A shortcut for a cell of ratings with no traits and no adjusters.

All rows in a segment then have the same probability. So the filter runs on one strip that has a
row for each segment, and the real rows only look it up.
"""

from multimix.cells.latent.filtering import LOG_DENSITY, Rows, backward, forward
from multimix.cells.latent.knots import add_shape_slopes, bounds_of_segments
from multimix.cells.latent.layout import (
    DEGREE,
    LOADING,
    PLACE,
    Buffers,
    Params,
    component_stats,
    header,
    item_row,
    params_of,
    rows_of,
)
from multimix.kernels.buffers import fill, helper, routine, view
from multimix.kernels.lanes import STRIP, WIDE, load_wide, store
from multimix.kernels.protocol import BLOCK, Block, CellBuffers


@helper
def _filter_segments(
    cell: CellBuffers, block: Block, buffers: Buffers, j: int, k: int
) -> tuple[Params, Rows]:
    """Item j's parameters alone, and its segments as rows, after `forward`."""
    t, segments = params_of(cell, block.n_components, k), Rows(buffers.packed, 0, 0, STRIP)
    mean, variance = view(t.mean, j, 1), view(t.variance, j, 1)
    theta = Params(mean, variance, t.loading, t.trait_mean, t.trait_log_variance, t.shape)
    forward(theta, segments, 1, 0, buffers.traces, buffers.taped, buffers.spare)
    return theta, segments


@routine
def add_densities(cell: CellBuffers, block: Block, buffers: Buffers) -> None:
    for j in range(header(cell.spec).n_items):
        bounds_of_segments(cell, item_row(cell.spec, j), buffers.packed)
        places = view(rows_of(buffers, j), PLACE * BLOCK, BLOCK)
        for k in range(block.n_components):
            _filter_segments(cell, block, buffers, j, k)
            for i in range(block.rows):
                block.by_component[k * BLOCK + i] += buffers.spare[
                    LOG_DENSITY * STRIP + int(places[i])
                ]
    for k in range(block.n_components):
        for i in range(0, block.rows, WIDE):
            found = load_wide(block.by_component, k * BLOCK + i) + load_wide(buffers.shared, i)
            store(block.by_component, k * BLOCK + i, found)


@routine
def add_statistics(cell: CellBuffers, block: Block, buffers: Buffers) -> None:
    p, count = header(cell.spec).n_items, block.n_components
    size, weights, sums = (
        component_stats(p, 0),
        view(buffers.shared, 0, STRIP),
        view(buffers.shared, STRIP, LOADING + 2),
    )
    for j in range(p):
        item, places = item_row(cell.spec, j), view(rows_of(buffers, j), PLACE * BLOCK, BLOCK)
        bounds_of_segments(cell, item, buffers.packed)
        for k in range(count):
            fill(buffers.shared, STRIP + LOADING + 2, 0.0)
            for i in range(block.rows):
                weights[int(places[i])] += block.by_component[k * BLOCK + i]
            theta, segments = _filter_segments(cell, block, buffers, j, k)
            backward(theta, segments, 1, 0, buffers.traces, weights, buffers.spare, sums)
            for at in range(LOADING):
                cell.stats[k * size + j * LOADING + at] += sums[at]
            cell.stats[(k + 1) * size - 1] += sums[LOADING + 1] * (j == 0)
        slopes = view(cell.stats, count * size + j * DEGREE, DEGREE)
        add_shape_slopes(cell, item, buffers.packed, STRIP, STRIP, weights, buffers.spare, slopes)
