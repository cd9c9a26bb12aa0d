"""Where the latent family's kernels find things in their flat buffers."""

from typing import Any, NamedTuple

from multimix.kernels.buffers import helper, view
from multimix.kernels.lanes import STRIP
from multimix.kernels.protocol import BLOCK, CellBuffers

DEGREE = 4  # the most terms in the polynomial that bends an item's scale
FAR = 1e3  # stands for infinity among the knots
# What the filter records for an item, before the q rows of its covariance with the traits: the
# inverse of its spread, its standardized bounds, and the densities there over the probability.
INVERSE, A, B, AT_A, AT_B, TAPE = range(6)
N_SPARE = 7  # rows in which the filter's stages hand on their results
_MOST_TAPED = 250_000  # numbers; beyond the cache, filtering again costs less than reading them
# An item's rows of scratch. The lowest segment's bounds are exchanged, so the first is finite.
FIRST, SECOND, FIRST_SLOPE, SECOND_SLOPE, PLACE, PER_ITEM = range(6)
MEAN, VARIANCE, PRECISION, LEVERAGE, LOADING = range(5)  # an item's statistics in one component


class Header(NamedTuple):
    """The head of `cell.spec`. A row for each item follows it."""

    n_items: int
    q: int  # traits
    shared_mean: int
    shared_variance: int
    shared_loading: int
    free_trait_mean: int
    free_trait_log_variance: int
    most_stored: int  # segments of any column
    first_adjuster: int  # in the table's values
    n_adjusters: int
    is_tabulated: int


class ItemRow(NamedTuple):
    position: int
    reads_codes: int
    n_stored: int  # segments of the column
    n_segments: int  # of the item
    degree: int
    loads: int  # whether it depends on the traits
    lookup: int  # in `spec`: each stored segment's own or -1, then whether each of these is exact
    constants: int  # (n_segments, 2 + DEGREE): share, log width and basis; then the knots' moments
    # (n_segments + 1, 2 + 2 * DEGREE): knot, log width, and their derivatives; then
    # (n_stored + 1, 4): a stored segment's bounds, its width if exact, and a term of the density
    derived: int


class Params(NamedTuple):
    """One component's parameters. A shared parameter is repeated in every component."""

    mean: Any  # (items,)
    variance: Any  # (items,)
    loading: Any  # (items, q)
    trait_mean: Any  # (q,)
    trait_log_variance: Any  # (1,)
    shape: Any  # (items, DEGREE)


class Buffers(NamedTuple):
    """The parts of `scratch`, after the components' states."""

    shared: Any  # a row for all items
    bounds: Any  # each item's rows
    spare: Any
    packed: Any
    traces: Any
    taped: bool  # whether `density` keeps every trace


_HEAD, _ROW = len(Header._fields), len(ItemRow._fields)
CONSTANT_WIDTH, DERIVED_WIDTH, STORED_WIDTH = 2 + DEGREE, 2 + 2 * DEGREE, 4


@helper
def header(s: Any) -> Header:
    return Header(s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8], s[9], s[10])


@helper
def item_row(spec: Any, j: int) -> ItemRow:
    s = view(spec, _HEAD + j * _ROW, _ROW)
    return ItemRow(s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8])


@helper
def params_of(cell: CellBuffers, n_components: int, k: int) -> Params:
    h, flat = header(cell.spec), cell.params
    p, q, traits = h.n_items, h.q, n_components * h.n_items * (2 + h.q)
    return Params(
        view(flat, k * p, p),
        view(flat, (n_components + k) * p, p),
        view(flat, (2 * n_components + k * q) * p, p * q),
        view(flat, traits + k * q, q),
        view(flat, traits + n_components * q + k, 1),
        view(flat, traits + n_components * (q + 1) + k * p * DEGREE, p * DEGREE),
    )


@helper
def rows_of(buffers: Buffers, j: int) -> Any:
    return view(buffers.bounds, j * PER_ITEM * BLOCK, PER_ITEM * BLOCK)


@helper
def effects_of(cell: CellBuffers, n_components: int, k: int) -> Any:
    """(items, adjusters). They follow all other parameters, and are the same in every component."""
    h = header(cell.spec)
    first, size = (
        n_components * (h.n_items * (2 + h.q + DEGREE) + h.q + 1),
        h.n_items * h.n_adjusters,
    )
    return view(cell.params, first + k * size, size)


@helper
def effect_slopes(cell: CellBuffers, n_components: int) -> Any:
    h = header(cell.spec)
    first = n_components * component_stats(h.n_items, h.q) + h.n_items * DEGREE
    return view(cell.stats, first, h.n_items * h.n_adjusters)


@helper
def component_stats(n_items: int, q: int) -> int:
    """Each item's, then the derivatives in the traits' mean and variance, and the total weight."""
    return n_items * (LOADING + q) + q + 2


@helper
def state_size(q: int) -> int:
    """The traits' mean and covariance, given a row."""
    return q + q * q


@helper
def work_start(n_items: int, q: int, n_components: int) -> int:
    """`scratch` holds each component's state, a row shared by all items, and each item's rows."""
    return (n_components * state_size(q) + 1 + n_items * PER_ITEM) * BLOCK


@helper
def trace_size(n_items: int, q: int) -> int:
    """What the filter records for one strip: the final state, and each item's tape."""
    return (state_size(q) + n_items * (TAPE + q)) * STRIP


@helper
def n_traces(n_items: int, q: int, n_components: int) -> int:
    """One for each component and strip of a block if they fit, or else one."""
    count = n_components * (BLOCK // STRIP)
    return count if count * trace_size(n_items, q) <= _MOST_TAPED else 1


@helper
def spare_size(q: int, most_stored: int) -> int:
    return (N_SPARE + q + state_size(q)) * STRIP + (most_stored + 2) // 2 * 2 * STORED_WIDTH


@helper
def packed_size(n_items: int) -> int:
    """One strip of chosen rows: each item's bounds and their slopes, the weights and the rows."""
    return (n_items * PLACE + 2) * STRIP


def work_size(n_items: int, q: int, n_components: int, most_stored: int) -> int:
    traces = n_traces(n_items, q, n_components) * trace_size(n_items, q)
    return spare_size(q, most_stored) + packed_size(n_items) + traces
