"""An item's scale: its knots, each row's bounds on it, and the derivatives in its shape."""

import math
from typing import Any

from multimix.cells.latent.layout import (
    CONSTANT_WIDTH,
    DEGREE,
    DERIVED_WIDTH,
    FAR,
    FIRST,
    FIRST_SLOPE,
    PLACE,
    SECOND,
    SECOND_SLOPE,
    STORED_WIDTH,
    ItemRow,
)
from multimix.kernels.buffers import fill, helper, routine, view
from multimix.kernels.lanes import STRIP, WIDE, if_less, load_wide, store
from multimix.kernels.protocol import BLOCK, Block, CellBuffers, codes_of, values_of

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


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
def _tables(cell: CellBuffers, item: ItemRow) -> tuple[Any, Any]:
    """By the item's segments, and by the column's, whose last row is for a missing value."""
    size = (item.n_segments + 1) * DERIVED_WIDTH
    return (
        view(cell.derived, item.derived, size),
        view(cell.derived, item.derived + size, (item.n_stored + 1) * STORED_WIDTH),
    )


@helper
def _segment(cell: CellBuffers, item: ItemRow, stored: int) -> tuple[int, bool]:
    """The item's segment or -1, and whether it is exact."""
    s = cell.spec[item.lookup + stored] if stored < item.n_stored else -1
    return s, s >= 0 and cell.spec[item.lookup + item.n_stored + s] != 0


@routine
def tabulate(cell: CellBuffers, item: ItemRow, shape: Any) -> None:
    knots, by_stored = _tables(cell, item)
    constants = view(cell.constants, item.constants, item.n_segments * CONSTANT_WIDTH + 2)
    place_knots(constants, shape, item.n_segments, item.degree, knots)
    for stored in range(item.n_stored + 1):
        (s, exact), row = (
            _segment(cell, item, stored),
            view(by_stored, stored * STORED_WIDTH, STORED_WIDTH),
        )
        row[0], row[1], row[2], row[3] = math.nan, math.nan, 0.0, 0.0
        if s >= 0:
            lower, upper = knots[s * DERIVED_WIDTH], knots[(s + 1) * DERIVED_WIDTH]
            row[0], row[1] = (lower, upper) if s else (upper, lower)
            row[3] = -_LOG_ROOT_TWO_PI
            if exact:
                row[1], row[2] = lower, upper - lower
                row[3] += knots[s * DERIVED_WIDTH + 1]


@routine
def locate(cell: CellBuffers, block: Block, item: ItemRow, rows: Any, log_terms: Any) -> None:
    """Each row's latent bounds: equal for an exact value, and NaN for a missing or wild one.

    `log_terms` gets the part of the log-density that is the same in all components.
    """
    by_stored, places = _tables(cell, item)[1], view(rows, PLACE * BLOCK, BLOCK)
    for i in range(0, block.rows, WIDE):
        if item.reads_codes:
            place = load_wide(codes_of(block, item.position), i)
        else:
            place = load_wide(values_of(block, item.position), i)
        place = if_less(place, 0.0, item.n_stored, place)
        store(places, i, if_less(place, item.n_stored, place, item.n_stored))
    for i in range(block.rows):
        stored = int(places[i])
        row = view(by_stored, stored * STORED_WIDTH, STORED_WIDTH)
        within = (places[i] - stored) * row[2]
        rows[FIRST * BLOCK + i], rows[SECOND * BLOCK + i] = row[0] + within, row[1] + within
        log_terms[i] += row[3]


@routine
def bounds_of_segments(cell: CellBuffers, item: ItemRow, rows: Any) -> None:
    """As `locate`, for a strip with a row for each stored segment, and with slopes of zero."""
    by_stored = _tables(cell, item)[1]
    for i in range(STRIP):
        row = view(by_stored, min(i, item.n_stored) * STORED_WIDTH, STORED_WIDTH)
        rows[FIRST * STRIP + i], rows[SECOND * STRIP + i] = row[0], row[1]
        rows[FIRST_SLOPE * STRIP + i] = rows[SECOND_SLOPE * STRIP + i] = 0.0
        rows[PLACE * STRIP + i] = min(i, item.n_stored)


@routine
def add_shape_slopes(
    cell: CellBuffers,
    item: ItemRow,
    rows: Any,
    step: int,
    n_rows: int,
    weights: Any,
    work: Any,
    sums: Any,
) -> None:
    """From the derivatives in each row's bounds, through the knots, to those in the shape."""
    fill(work, (item.n_stored + 1) * STORED_WIDTH, 0.0)
    for i in range(n_rows):
        place, slope = rows[PLACE * step + i], rows[FIRST_SLOPE * step + i]
        second, weight = rows[SECOND_SLOPE * step + i], weights[i]
        row = view(work, int(place) * STORED_WIDTH, STORED_WIDTH)
        row[0] += slope
        row[1] += second
        row[2] += slope * (place - int(place))
        row[3] += weight
    knots = _tables(cell, item)[0]
    for stored in range(item.n_stored):
        (s, exact), row = (
            _segment(cell, item, stored),
            view(work, stored * STORED_WIDTH, STORED_WIDTH),
        )
        lower, upper = (row[0], row[1]) if s else (row[1], row[0])
        if exact:
            lower, upper = row[0] - row[2], row[2]
        for d in range(DEGREE if s >= 0 else 0):
            at = s * DERIVED_WIDTH + 2 + d
            sums[d] += lower * knots[at] + upper * knots[at + DERIVED_WIDTH]
            sums[d] += exact * row[3] * knots[at + DEGREE]
