"""The likelihood of a strip of rows in one component, and its exact derivatives.

Item j's latent value is mean_j + loading_j · traits + noise. The items are taken in turn, as in a
Kalman filter on the traits. An exact value updates their normal distribution exactly. An interval
contributes its probability, and updates the mean and covariance to the truncated moments (Mendell
and Elston 1974). That costs O(items × q²) a row, whatever is missing. `backward` retraces the
steps, so the gradient is that of this very likelihood.

Sums over the traits take the whole strip at once, and longer formulas a register at a time.
"""

import math
from typing import Any, NamedTuple

from multimix.cells.latent.intervals import add_intervals, row_of
from multimix.cells.latent.layout import (
    AT_A,
    AT_B,
    FAR,
    FIRST,
    FIRST_SLOPE,
    INVERSE,
    LEVERAGE,
    LOADING,
    MEAN,
    N_SPARE,
    PRECISION,
    SECOND,
    SECOND_SLOPE,
    TAPE,
    VARIANCE,
    A,
    B,
    Params,
    state_size,
)
from multimix.kernels.buffers import helper, routine, view
from multimix.kernels.lanes import (
    NARROW,
    STRIP,
    WIDE,
    absolute,
    if_equal,
    if_less,
    larger,
    load_narrow,
    load_strip,
    load_wide,
    log,
    narrow,
    smaller,
    sqrt,
    store,
    strip,
    total,
)

# Rows of `spare` in `forward`, and in `backward`. The first two serve `add_intervals` as well.
_PULL, _SHRINK, _WIDTH, _NEAREST, _PRODUCT, LOG_DENSITY = range(6)
_SHIFT, _GONE, _ONE_SLOPE, _OTHER_SLOPE, _REMOTENESS = range(2, 7)


class Rows(NamedTuple):
    """Where one strip of rows has its items' bounds and their slopes."""

    bounds: Any
    first: int
    item_step: int
    step: int


@helper
def _of_item(rows: Rows, item: int, what: int) -> Any:
    return view(rows.bounds, rows.first + item * rows.item_step + what * rows.step, STRIP)


@helper
def _tape(trace: Any, q: int, item: int) -> Any:
    return view(trace, (state_size(q) + item * (TAPE + q)) * STRIP, (TAPE + q) * STRIP)


@helper
def _at(buffer: Any, row: int) -> Any:
    return load_strip(buffer, row * STRIP)


@helper
def _put(buffer: Any, row: int, vector: Any) -> None:
    store(buffer, row * STRIP, vector)


@helper
def _add(buffer: Any, row: int, vector: Any) -> None:
    _put(buffer, row, _at(buffer, row) + vector)


@helper
def _part(buffer: Any, row: int, i: int) -> Any:
    return load_narrow(buffer, row * STRIP + i)


@helper
def _set(buffer: Any, row: int, i: int, vector: Any) -> None:
    store(buffer, row * STRIP + i, vector)


@helper
def covariance_row(q: int, r: int, c: int) -> int:
    """A state holds the traits' mean, and then the lower triangle of their covariance."""
    return q + max(r, c) * q + min(r, c)


@routine
def _predict(theta: Params, j: int, q: int, state: Any, tape: Any, means: Any) -> None:
    """Item j's mean, spread and covariance with the traits, given the items before it."""
    loading = view(theta.loading, j * q, q)
    for r in range(q):
        covariance = strip(0.0)
        for c in range(q):
            covariance += _at(state, covariance_row(q, r, c)) * loading[c]
        _put(tape, TAPE + r, covariance)
    variance = strip(theta.variance[j])
    for r in range(q):
        variance += _at(tape, TAPE + r) * loading[r]
    _put(tape, INVERSE, 1.0 / sqrt(variance) if q else strip(1.0 / math.sqrt(theta.variance[j])))
    mean = strip(theta.mean[j])
    for r in range(q):
        mean += _at(state, r) * loading[r]
    _put(means, 0, mean)


@routine
def _standardize(firsts: Any, seconds: Any, tape: Any, spare: Any) -> int:
    """Take in all but the intervals' masses. Returns the most finite ends that any interval has.

    The means are in the first row of `spare`. A missing value gets bounds that have no effect.
    """
    widest, bounded = narrow(0.0), narrow(0.0)
    for i in range(0, STRIP, NARROW):
        first, second = load_narrow(firsts, i), load_narrow(seconds, i)
        mean, inverse, width = (
            load_narrow(spare, i),
            _part(tape, INVERSE, i),
            absolute(second - first),
        )
        a = if_equal(first, first, (first - mean) * inverse, 0.0)
        b = if_equal(first, first, (second - mean) * inverse, FAR)
        nearest = larger(0.0, smaller(smaller(a * a, b * b), a * b))
        _set(tape, A, i, a)
        _set(tape, B, i, b)
        _set(spare, _WIDTH, i, width)
        _set(spare, _NEAREST, i, nearest)
        _set(spare, LOG_DENSITY, i, _part(spare, LOG_DENSITY, i) - 0.5 * nearest)
        _set(spare, _PRODUCT, i, _part(spare, _PRODUCT, i) * if_equal(first, second, inverse, 1.0))
        widest, bounded = larger(width, widest), bounded + if_less(width, FAR / 2, width, 0.0)
    return 2 if total(bounded) > 0 else int(total(widest) > 0)


@helper
def _moments(tape: Any, i: int) -> tuple[Any, Any]:
    """The standardized value's mean given what was seen, and the share of variance that is gone."""
    a, b = _part(tape, A, i), _part(tape, B, i)
    at_a, at_b = _part(tape, AT_A, i), _part(tape, AT_B, i)
    shift = if_equal(a, b, a, at_a - at_b)
    return shift, if_equal(a, b, 1.0, shift * shift - a * at_a + b * at_b)


@routine
def _move(state: Any, tape: Any, q: int, spare: Any) -> None:
    """mean += pull * link, and covariance -= shrink * link linkᵀ in its lower triangle."""
    for r in range(q):
        _add(state, r, _at(tape, TAPE + r) * _at(spare, _PULL))
        scaled = _at(tape, TAPE + r) * _at(spare, _SHRINK)
        for c in range(r + 1):
            _put(state, q + r * q + c, _at(state, q + r * q + c) - scaled * _at(tape, TAPE + c))


@routine
def forward(
    theta: Params, rows: Rows, n_items: int, q: int, trace: Any, taped: bool, spare: Any
) -> None:
    """`spare` gets the rows' log-density, without `locate`'s terms. `trace` gets the final state
    and, if `taped`, all that `backward` needs.
    """
    variance = math.exp(theta.trait_log_variance[0])
    for r in range(q):
        _put(trace, r, strip(theta.trait_mean[r]))
        for c in range(r + 1):
            _put(trace, q + r * q + c, strip(variance if r == c else 0.0))
    _put(spare, LOG_DENSITY, strip(0.0))
    _put(spare, _PRODUCT, strip(1.0))
    widths, nearest = row_of(spare, _WIDTH), row_of(spare, _NEAREST)
    product = row_of(spare, _PRODUCT)
    for j in range(n_items):
        tape = _tape(trace, q, j * taped)
        _predict(theta, j, q, trace, tape, spare)
        ends = _standardize(_of_item(rows, j, FIRST), _of_item(rows, j, SECOND), tape, spare)
        if ends:
            add_intervals(tape, widths, nearest, product, ends == 2, spare)
        else:
            _put(tape, AT_A, strip(0.0))
            _put(tape, AT_B, strip(0.0))
        for i in range(0, STRIP if q else 0, NARROW):
            (shift, gone), inverse = _moments(tape, i), _part(tape, INVERSE, i)
            _set(spare, _PULL, i, shift * inverse)
            _set(spare, _SHRINK, i, gone * inverse * inverse)
        _move(trace, tape, q, spare)
        if j % 16 == 15 or j == n_items - 1:  # one logarithm serves many items
            for i in range(0, STRIP, WIDE):
                found = load_wide(spare, LOG_DENSITY * STRIP + i) + log(load_wide(product, i))
                _set(spare, LOG_DENSITY, i, found)
            _put(spare, _PRODUCT, strip(1.0))


@routine
def _slopes_of_move(tape: Any, q: int, state_slope: Any, link_slope: Any, spare: Any) -> None:
    """The derivatives in pull, in shrink and in the link. `spare` holds minus pull and shrink."""
    _put(spare, _OTHER_SLOPE, strip(0.0))
    for r in range(q):
        turned = strip(0.0)
        for c in range(q):
            turned += _at(state_slope, covariance_row(q, r, c)) * _at(tape, TAPE + c)
        _put(spare, _OTHER_SLOPE, _at(spare, _OTHER_SLOPE) - turned * _at(tape, TAPE + r))
        turned = (turned + turned) * _at(spare, _SHRINK)
        _put(link_slope, r, turned - _at(state_slope, r) * _at(spare, _PULL))
    pull_slope = strip(0.0)
    for r in range(q):
        pull_slope += _at(state_slope, r) * _at(tape, TAPE + r)
    _put(spare, _ONE_SLOPE, pull_slope)


@routine
def _slopes_of_item(
    tape: Any, weights: Any, first_slopes: Any, second_slopes: Any, spare: Any, sums: Any
) -> None:
    """From the derivatives in pull and shrink to those in the mean and variance, in their place."""
    mean_sum = variance_sum = narrow(0.0)
    for i in range(0, STRIP, NARROW):
        inverse, a, b = _part(tape, INVERSE, i), _part(tape, A, i), _part(tape, B, i)
        shift, gone = _part(spare, _SHIFT, i), _part(spare, _GONE, i)
        weight = load_narrow(weights, i)
        shift_slope = _part(spare, _ONE_SLOPE, i) * inverse
        gone_slope = _part(spare, _OTHER_SLOPE, i) * (inverse * inverse)
        from_a, from_b, rest = shift - a, shift - b, gone_slope * (gone - 1.0) - weight
        a_slope = _part(tape, AT_A, i) * (rest + from_a * (shift_slope + gone_slope * from_a))
        a_slope = if_equal(a, b, shift_slope - weight * a, a_slope)
        b_fall = _part(tape, AT_B, i) * (rest + from_b * (shift_slope + gone_slope * from_b))
        spread = shift_slope * shift + 2.0 * gone_slope * gone + if_equal(a, b, weight, 0.0)
        mean_slope = (b_fall - a_slope) * inverse
        variance_slope = (spread + a * a_slope - b * b_fall) * (inverse * inverse * -0.5)
        store(first_slopes, i, load_narrow(first_slopes, i) + a_slope * inverse)
        store(second_slopes, i, load_narrow(second_slopes, i) - b_fall * inverse)
        _set(spare, _ONE_SLOPE, i, mean_slope)
        _set(spare, _OTHER_SLOPE, i, variance_slope)
        mean_sum, variance_sum = mean_sum + mean_slope, variance_sum + variance_slope
    sums[MEAN] += total(mean_sum)
    sums[VARIANCE] += total(variance_sum)


@routine
def _undo_item(tape: Any, variance: float, weights: Any, spare: Any, sums: Any) -> None:
    """Put minus pull and shrink in `spare`, and add what the item tells about its mean when the
    traits are known, which scales the M-step.
    """
    precision = leverage = narrow(0.0)
    for i in range(0, STRIP, NARROW):
        (shift, gone), inverse = _moments(tape, i), _part(tape, INVERSE, i)
        a, b, shrink = _part(tape, A, i), _part(tape, B, i), gone * inverse * inverse
        _set(spare, _SHIFT, i, shift)
        _set(spare, _GONE, i, gone)
        _set(spare, _PULL, i, shift * inverse * -1.0)
        _set(spare, _SHRINK, i, shrink * -1.0)
        told = load_narrow(weights, i) * shrink / (1.0 - gone + shrink * variance)
        bound = if_equal(a, b, 0.0, smaller(a * a, b * b))
        precision += told
        leverage += told * (_part(spare, _REMOTENESS, i) + 0.5 * bound)
    sums[PRECISION] += total(precision)
    sums[LEVERAGE] += total(leverage)


@routine
def _slopes_of_prediction(
    loading: Any,
    q: int,
    state: Any,
    tape: Any,
    state_slope: Any,
    link_slope: Any,
    spare: Any,
    sums: Any,
) -> None:
    """From the derivatives in mean, variance and link to those in the loadings and the state."""
    for r in range(q):
        _add(link_slope, r, _at(spare, _OTHER_SLOPE) * loading[r])
        _add(state_slope, r, _at(spare, _ONE_SLOPE) * loading[r])
    for r in range(q):
        slope = _at(spare, _ONE_SLOPE) * _at(state, r)
        slope += _at(spare, _OTHER_SLOPE) * _at(tape, TAPE + r)
        for c in range(q):
            slope += _at(state, covariance_row(q, r, c)) * _at(link_slope, c)
        sums[LOADING + r] += total(slope)
        own, half = _at(link_slope, r), 0.5 * loading[r]
        for c in range(r + 1):
            outer = _at(state_slope, q + r * q + c) + own * (0.5 * loading[c])
            _put(state_slope, q + r * q + c, outer + _at(link_slope, c) * half)


@routine
def backward(
    theta: Params,
    rows: Rows,
    n_items: int,
    q: int,
    trace: Any,
    weights: Any,
    spare: Any,
    stats: Any,
) -> None:
    """After `forward`: add the weighted log-density's derivatives to `stats` and to `rows`.

    A name that ends in `_slope` is the derivative with respect to the quantity that it names.
    """
    link_slope = view(spare, N_SPARE * STRIP, q * STRIP)
    state_slope = view(spare, (N_SPARE + q) * STRIP, state_size(q) * STRIP)
    for r in range(state_size(q)):
        _put(state_slope, r, strip(0.0))
    variance = math.exp(theta.trait_log_variance[0])
    remoteness = strip(-1.0 * q)  # how far out on the traits a row lies, beside the average row
    for r in range(q):
        offset = _at(trace, r) - theta.trait_mean[r]
        remoteness += (offset * offset + _at(trace, q + r * q + r)) * (1 / variance)
    _put(spare, _REMOTENESS, remoteness)
    for j in range(n_items - 1, -1, -1):
        tape, sums = _tape(trace, q, j), view(stats, j * (LOADING + q), LOADING + q)
        _undo_item(tape, theta.variance[j], weights, spare, sums)
        _move(trace, tape, q, spare)
        _slopes_of_move(tape, q, state_slope, link_slope, spare)
        firsts, seconds = _of_item(rows, j, FIRST_SLOPE), _of_item(rows, j, SECOND_SLOPE)
        _slopes_of_item(tape, weights, firsts, seconds, spare, sums)
        loading = view(theta.loading, j * q, q)
        _slopes_of_prediction(loading, q, trace, tape, state_slope, link_slope, spare, sums)
    traits = view(stats, n_items * (LOADING + q), q + 2)
    for r in range(q):
        traits[r] += total(_at(state_slope, r))
        traits[q] += total(_at(state_slope, q + r * q + r)) * variance
    traits[q + 1] += total(_at(weights, 0))
