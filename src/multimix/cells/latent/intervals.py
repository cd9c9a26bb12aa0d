"""The probability that a standard normal lies between two bounds, for a strip of rows.

Each stage is a short loop that hands its results on through memory. In one long formula the
vectors would not fit the registers of most processors.
"""

import math
from typing import Any

import numpy as np
from scipy.special import erfcx

from multimix.cells.latent.layout import AT_A, AT_B, A, B
from multimix.kernels.buffers import helper, routine, view
from multimix.kernels.lanes import (
    NARROW,
    STRIP,
    WIDE,
    absolute,
    copysign,
    exp,
    if_less,
    larger,
    load_narrow,
    load_wide,
    polynomial,
    store,
    strip,
)

_PIVOT, _NO_DENSITY, _LEAST_MASS = 4.0, -200.0, 1e-14
_HALF_MASS = math.sqrt(math.pi / 2)  # all masses and densities here are times √(2π)


def _mills_coefficients(degree: int = 17) -> list[float]:
    """(x + 4) times Mills' ratio, as a polynomial in (x - 4) / (x + 4)."""

    def scaled(t: Any) -> Any:
        x = _PIVOT * (1 + t) / (1 - t)
        return (x + _PIVOT) * _HALF_MASS * erfcx(x / math.sqrt(2))

    series = np.polynomial.chebyshev.chebinterpolate(scaled, degree)
    return list(np.polynomial.chebyshev.cheb2poly(series).tolist())


_scaled_mills_ratio = polynomial(_mills_coefficients())


@helper
def row_of(buffer: Any, index: int) -> Any:
    return view(buffer, index * STRIP, STRIP)


@routine
def _end(bounds: Any, nearest: Any, densities: Any, tails: Any) -> None:
    """The density at each bound, and the tail beyond it with its sign, times exp(nearest / 2)."""
    for i in range(0, STRIP, WIDE):
        x = load_wide(bounds, i)
        exponent = (load_wide(nearest, i) - x * x) * 0.5
        store(densities, i, if_less(exponent, _NO_DENSITY, 0.0, exp(exponent)))
    for i in range(0, STRIP, WIDE):
        inverse = 1.0 / (absolute(load_wide(bounds, i)) + _PIVOT)
        store(tails, i, inverse * load_wide(densities, i))
        ratio = _scaled_mills_ratio(1.0 - 2 * _PIVOT * inverse)
        store(tails, i, copysign(ratio * load_wide(tails, i), load_wide(bounds, i)))


@routine
def add_intervals(
    tape: Any, widths: Any, nearest: Any, product: Any, two_ends: bool, spare: Any
) -> None:
    """For the rows whose `widths` are positive, multiply `product` by the probability, and put the
    densities over it on the tape. If b is below a, those are negative, as every formula needs.

    `nearest` is the squared distance from zero. Scaling by it keeps far tails accurate.
    """
    a, b, at_a, at_b = row_of(tape, A), row_of(tape, B), row_of(tape, AT_A), row_of(tape, AT_B)
    tail_a, tail_b = row_of(spare, 0), row_of(spare, 1)
    _end(a, nearest, at_a, tail_a)
    if two_ends:
        _end(b, nearest, at_b, tail_b)
    else:
        store(at_b, 0, strip(0.0))
        store(tail_b, 0, strip(0.0))
    for i in range(0, STRIP, NARROW):
        x, y, width = load_narrow(a, i), load_narrow(b, i), load_narrow(widths, i)
        halves = copysign(_HALF_MASS, y) - copysign(_HALF_MASS, x)
        mass = halves + (load_narrow(tail_a, i) - load_narrow(tail_b, i))
        mass = larger(absolute(mass), _LEAST_MASS)
        store(product, i, load_narrow(product, i) * if_less(0.0, width, mass, 1.0))
        inverse = if_less(0.0, width, 1.0 / copysign(mass, y - x), 0.0)
        store(at_a, i, load_narrow(at_a, i) * inverse)
        store(at_b, i, load_narrow(at_b, i) * inverse)
