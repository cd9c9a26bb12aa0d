"""Where the normal family's kernels find things in their flat buffers.

params: probability (K, M), mean (K, M, p), covariance (K, p, p)
stats:  (K, M, q, q), the lower triangle of sums of outer products of (x - mean, 1)
"""

from typing import Any, NamedTuple

from multimix.kernels.buffers import helper, round_up, view
from multimix.kernels.lanes import (
    NARROW,
    WIDE,
)
from multimix.kernels.matrices import floor_workspace
from multimix.kernels.protocol import (
    BLOCK,
    CellBuffers,
)


class Header(NamedTuple):
    """The head of `cell.spec`; the columns' positions follow it."""

    p: int
    n_levels: int
    level_position: int
    shared_covariance: int
    shared_mean: int
    eigensolver: int
    # Where things start in `derived`, after the inverse Cholesky factors (K, p + 1, p).
    peaks: int  # (K, M): the log-density at each normal's mean
    precision: int  # (p, p, K rounded up to a narrow vector)
    # Where things start in `scratch`, after the deviations (K, M, q, BLOCK).
    shares: int  # (K, M, BLOCK): log-densities, then each level's share of its component
    variances: int  # (K, p, BLOCK): conditional variances, if asked for
    keys: int  # (2, BLOCK): each row's pattern, and those not yet dealt with
    work: int


HEAD = len(Header._fields)


@helper
def header(s: Any) -> Header:
    return Header(s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8], s[9], s[10], s[11])


@helper
def padded_order(p: int) -> int:
    """q: the deviations, a row of ones, and zeros up to a whole tile."""
    return round_up(p + 1, 4)


@helper
def work_size(p: int, n_components: int) -> int:
    width = round_up(n_components, NARROW)
    sweeping = (p + 2) * NARROW + (p * p + 1) * width + p * max(WIDE, p * NARROW)
    return max(floor_workspace(p), sweeping, BLOCK)


@helper
def covariance_of(cell: CellBuffers, s: Header, n_components: int, k: int) -> Any:
    return view(cell.params, n_components * s.n_levels * (1 + s.p) + k * s.p * s.p, s.p * s.p)
