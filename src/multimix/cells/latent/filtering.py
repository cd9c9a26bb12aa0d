"""The likelihood of a vector of rows in one component, and its exact derivatives.

Item j's latent value is mean_j + loading_j · traits + noise. The items are taken in turn, as in a
Kalman filter on the traits. An exact value updates their normal distribution exactly. An interval
contributes its probability, and updates the mean and covariance to the truncated moments (Mendell
and Elston 1974). That costs O(items × q²) a row, whatever is missing. `backward` retraces the
steps, so the gradient is that of this very likelihood.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import erfcx

from multimix.cells.latent.layout import (
    LEVERAGE,
    LOADING,
    LOWER,
    LOWER_SLOPE,
    MEAN,
    PRECISION,
    TAPE,
    UPPER,
    UPPER_SLOPE,
    VARIANCE,
    Params,
    state_size,
)
from multimix.kernels.buffers import helper, routine, view
from multimix.kernels.lanes import (
    WIDE,
    any_equal,
    exp,
    if_equal,
    if_less,
    load_wide,
    log,
    sqrt,
    store,
    total,
    wide,
)

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_PIVOT, _NO_DENSITY = 4.0, -200.0


class Rows(NamedTuple):
    """Where one vector of rows has its items' bounds and their slopes."""

    bounds: Any
    first: int
    item_step: int
    step: int


@helper
def _place(rows: Rows, item: int, what: int) -> int:
    return rows.first + item * rows.item_step + what * rows.step


def _mills_coefficients(degree: int = 18) -> tuple[float, ...]:
    """(x + 4) times Mills' ratio, as a polynomial in (x - 4) / (x + 4), highest power first."""

    def scaled(t: Any) -> Any:
        x = _PIVOT * (1 + t) / (1 - t)
        return (x + _PIVOT) * math.sqrt(math.pi / 2) * erfcx(x / math.sqrt(2))

    series = np.polynomial.chebyshev.chebinterpolate(scaled, degree)
    return tuple(np.polynomial.chebyshev.cheb2poly(series)[::-1].tolist())


_MILLS = np.array(_mills_coefficients())


@helper
def mills_ratio(x: Any) -> Any:
    """The normal tail beyond x ≥ 0, over the density at x."""
    inverse = 1.0 / (x + _PIVOT)
    t = (x - _PIVOT) * inverse
    # Even and odd powers apart, so that neither sum waits for itself.
    square, even, odd = t * t, t * 0.0 + _MILLS[0], t * 0.0
    for at in range(1, len(_MILLS), 2):
        odd, even = odd * square + _MILLS[at], even * square + _MILLS[at + 1]
    return (even + odd * t) * inverse


@helper
def _gaussian(exponent: Any) -> Any:
    return if_less(exponent, _NO_DENSITY, 0.0, exp(exponent))


@helper
def _interval(a: Any, b: Any, needed: Any) -> tuple[Any, Any, Any, Any]:
    """For a standard normal between a and b: the probability as `mass * exp(exponent)`, and the
    densities at a and b over that probability. Both stay accurate far into either tail.
    """
    mirrored = a + b
    near, far = if_less(mirrored, 0.0, b * -1.0, a), if_less(mirrored, 0.0, a * -1.0, b)
    log_peak = near * near * -0.5 - _LOG_ROOT_TWO_PI
    inner, peak = mills_ratio(if_less(near, 0.0, near * -1.0, near)), _gaussian(log_peak)
    log_decay, decay, outer = (near - far) * (near + far) * 0.5, wide(0.0), wide(0.0)
    if any_equal(if_less(_NO_DENSITY, log_decay, needed, 0.0), 1.0):  # a yes or no has one end
        decay = _gaussian(log_decay)
        outer = decay * mills_ratio(far)
    mass = if_less(near, 0.0, 1.0 - peak * (inner + outer), inner - outer)
    mass = if_less(mass, 1e-14, 1e-14, mass)
    at_near = if_less(near, 0.0, peak, 1.0) / mass
    at_far = at_near * decay
    at_a, at_b = if_less(mirrored, 0.0, at_far, at_near), if_less(mirrored, 0.0, at_near, at_far)
    return mass, if_less(near, 0.0, 0.0, log_peak), at_a, at_b


@helper
def _moments(lower: Any, upper: Any, a: Any, b: Any, at_a: Any, at_b: Any) -> tuple[Any, Any]:
    """The standardized value's mean given what was seen, and the share of variance that is gone."""
    shift = if_equal(lower, upper, a, at_a - at_b)
    return shift, if_equal(lower, upper, 1.0, shift * shift - a * at_a + b * at_b)


@helper
def _at(buffer: Any, index: int) -> Any:
    return load_wide(buffer, index * WIDE)


@helper
def _set(buffer: Any, index: int, vector: Any) -> None:
    store(buffer, index * WIDE, vector)


@helper
def _add(buffer: Any, at: int, vector: Any) -> None:
    store(buffer, at, load_wide(buffer, at) + vector)


@helper
def covariance_at(state: Any, q: int, r: int, c: int) -> Any:
    """Of the covariance, which a state holds after the mean."""
    return _at(state, q + max(r, c) * q + min(r, c))


@helper
def _move(state: Any, link: Any, q: int, pull: Any, shrink: Any) -> None:
    """mean += pull * link, and covariance -= shrink * link linkᵀ in its lower triangle."""
    for r in range(q):
        _set(state, r, _at(state, r) + _at(link, r) * pull)
        scaled = _at(link, r) * shrink
        for c in range(r + 1):
            _set(state, q + r * q + c, _at(state, q + r * q + c) - scaled * _at(link, c))


@routine
def forward(theta: Params, rows: Rows, n_items: int, q: int, work: Any) -> Any:
    """The rows' log-density. `work` gets the final state, and the tape."""
    state, tapes = work, (2 * state_size(q) + q) * WIDE
    for r in range(q):
        _set(state, r, wide(theta.trait_mean[r]))
        for c in range(q):
            _set(
                state, q + r * q + c, wide(math.exp(theta.trait_log_variance[0]) if r == c else 0.0)
            )
    exponent, product = wide(0.0), wide(1.0)
    for j in range(n_items):
        tape = view(work, tapes + j * (TAPE + q) * WIDE, (TAPE + q) * WIDE)
        link, loading = view(tape, TAPE * WIDE, q * WIDE), view(theta.loading, j * q, q)
        mean, variance = wide(theta.mean[j]), wide(theta.variance[j])
        for r in range(q):
            covariance = wide(0.0)
            for c in range(q):
                covariance += covariance_at(state, q, r, c) * loading[c]
            _set(link, r, covariance)
            mean += _at(state, r) * loading[r]
            variance += covariance * loading[r]
        inverse = 1.0 / sqrt(variance) if q else wide(1.0 / math.sqrt(theta.variance[j]))
        lower = load_wide(rows.bounds, _place(rows, j, LOWER))
        upper = load_wide(rows.bounds, _place(rows, j, UPPER))
        a = if_equal(lower, lower, (lower - mean) * inverse, 0.0)
        b = if_equal(lower, lower, (upper - mean) * inverse, 0.0)
        exponent += if_equal(lower, upper, a * a * -0.5 - _LOG_ROOT_TWO_PI, 0.0)
        product *= if_equal(lower, upper, inverse, 1.0)
        at_a = at_b = wide(0.0)
        is_interval = if_less(lower, upper, 1.0, 0.0)
        if any_equal(is_interval, 1.0):
            mass, log_scale, at_a, at_b = _interval(a, b, is_interval)
            exponent += if_less(lower, upper, log_scale, 0.0)
            product *= if_less(lower, upper, mass, 1.0)
            at_a, at_b = if_less(lower, upper, at_a, 0.0), if_less(lower, upper, at_b, 0.0)
        _set(tape, 0, inverse)
        _set(tape, 1, a)
        _set(tape, 2, b)
        _set(tape, 3, at_a)
        _set(tape, 4, at_b)
        shift, gone = _moments(lower, upper, a, b, at_a, at_b)
        _move(state, link, q, shift * inverse, gone * inverse * inverse)
        if j % 16 == 15:  # one logarithm serves many items
            exponent, product = exponent + log(product), wide(1.0)
    return exponent + log(product)


@routine
def backward(
    theta: Params, rows: Rows, n_items: int, q: int, work: Any, weights: Any, stats: Any
) -> None:
    """After `forward`: add the weighted log-density's derivatives to `stats` and to `rows`.

    A name that ends in `_slope` is the derivative with respect to the quantity that it names.
    """
    size, weight = state_size(q) * WIDE, load_wide(weights, 0)
    state, state_slope, link_slope = work, view(work, size, size), view(work, 2 * size, q * WIDE)
    for r in range(state_size(q)):
        _set(state_slope, r, wide(0.0))
    # How far out on the traits a row lies, beside the average row.
    remoteness, unit = wide(-1.0 * q), math.exp(-theta.trait_log_variance[0])
    for r in range(q):
        offset = _at(state, r) - theta.trait_mean[r]
        remoteness += (offset * offset + _at(state, q + r * q + r)) * unit
    for j in range(n_items - 1, -1, -1):
        tape = view(work, 2 * size + (q + j * (TAPE + q)) * WIDE, (TAPE + q) * WIDE)
        link, loading = view(tape, TAPE * WIDE, q * WIDE), view(theta.loading, j * q, q)
        lower = load_wide(rows.bounds, _place(rows, j, LOWER))
        upper = load_wide(rows.bounds, _place(rows, j, UPPER))
        inverse, a, b, at_a, at_b = (
            _at(tape, 0),
            _at(tape, 1),
            _at(tape, 2),
            _at(tape, 3),
            _at(tape, 4),
        )
        shift, gone = _moments(lower, upper, a, b, at_a, at_b)
        precision = inverse * inverse
        pull, shrink = shift * inverse, gone * precision
        _move(state, link, q, pull * -1.0, shrink * -1.0)
        shift_slope = gone_slope = wide(0.0)
        for r in range(q):
            turned = wide(0.0)
            for c in range(q):
                turned += covariance_at(state_slope, q, r, c) * _at(link, c)
            shift_slope += _at(state_slope, r) * _at(link, r)
            gone_slope -= turned * _at(link, r)
            _set(link_slope, r, _at(state_slope, r) * pull - 2.0 * shrink * turned)
        shift_slope, gone_slope = shift_slope * inverse, gone_slope * precision
        from_a, from_b, rest = shift - a, shift - b, gone_slope * (gone - 1.0) - weight
        a_slope = at_a * (rest + from_a * (shift_slope + gone_slope * from_a))
        a_slope = if_equal(lower, upper, shift_slope - weight * a, a_slope)
        b_slope = at_b * (rest + from_b * (shift_slope + gone_slope * from_b)) * -1.0
        mean_slope = (a_slope + b_slope) * inverse * -1.0
        spread = a * a_slope + b * b_slope + shift_slope * shift + 2.0 * gone_slope * gone
        variance_slope = (spread + if_equal(lower, upper, weight, 0.0)) * precision * -0.5
        _add(rows.bounds, _place(rows, j, LOWER_SLOPE), a_slope * inverse)
        _add(rows.bounds, _place(rows, j, UPPER_SLOPE), b_slope * inverse)
        sums = view(stats, j * (LOADING + q), LOADING + q)
        sums[MEAN] += total(mean_slope)
        sums[VARIANCE] += total(variance_slope)
        # What this item tells about its mean when the traits are known. It scales the M-step.
        told = weight * shrink / (1.0 - gone + shrink * theta.variance[j])
        bound = if_less(lower, upper, if_less(a * a, b * b, a * a, b * b), 0.0)
        sums[PRECISION] += total(told)
        sums[LEVERAGE] += total(told * (remoteness + 0.5 * bound))
        for r in range(q):
            _set(link_slope, r, _at(link_slope, r) + variance_slope * loading[r])
        for r in range(q):
            loading_slope = mean_slope * _at(state, r) + variance_slope * _at(link, r)
            _set(state_slope, r, _at(state_slope, r) + mean_slope * loading[r])
            for c in range(q):
                loading_slope += covariance_at(state, q, r, c) * _at(link_slope, c)
            own = _at(link_slope, r)
            for c in range(r + 1):
                outer = own * (0.5 * loading[c]) + _at(link_slope, c) * (0.5 * loading[r])
                _set(state_slope, q + r * q + c, _at(state_slope, q + r * q + c) + outer)
            sums[LOADING + r] += total(loading_slope)
    traits = view(stats, n_items * (LOADING + q), q + 2)
    for r in range(q):
        traits[r] += total(_at(state_slope, r))
        traits[q] += total(_at(state_slope, q + r * q + r)) * math.exp(theta.trait_log_variance[0])
    traits[q + 1] += total(weight)
