"""The M-step for covariance matrices whose variances alone, or covariances alone, are equal.

It has no closed form. Each round takes a scoring step within the pattern, found by conjugate
gradients, and halves it until the expected log-likelihood does not fall.
"""

import math
from typing import Any

from multimix.cells.normal_kernels import update_means
from multimix.cells.normal_layout import covariance_of, header, padded_order
from multimix.kernels.buffers import copy, fill, helper, routine, view
from multimix.kernels.matrices import cholesky, invert_lower
from multimix.kernels.protocol import NO_WEIGHT, Block, CellBuffers, cell_kernel

_SCATTER, _PRECISION, _STEP, _REST, _DIRECTION, _IMAGE, _TRIAL, _SPARE = range(8)
_ROUNDS, _CONJUGATE_STEPS, _HALVINGS = 4, 25, 20


def work_size(p: int, n_components: int) -> int:
    return (_SPARE * n_components + 2) * p * p


@helper
def _stack(cell: CellBuffers, count: int, which: int) -> Any:
    """One of the (components, p, p) arrays in `scratch`. The last has just two matrices."""
    s = header(cell.spec)
    size = s.p * s.p
    return view(
        cell.scratch, s.work + which * count * size, (2 if which == _SPARE else count) * size
    )


@helper
def _rows(cell: CellBuffers, k: int) -> float:
    s = header(cell.spec)
    q = padded_order(s.p)
    return cell.stats[k * s.n_levels * q * q + s.p * q + s.p] + NO_WEIGHT


@routine
def _project(cell: CellBuffers, count: int, matrices: Any) -> None:
    """Average the entries that are equal. The last constant says whether those are variances."""
    p = header(cell.spec).p
    for at in range(p * p):
        if (at % (p + 1) == 0) == (cell.constants[2 * p] > 0):
            mean = 0.0
            for k in range(count):
                mean += matrices[k * p * p + at] / count
            for k in range(count):
                matrices[k * p * p + at] = mean


@routine
def _objective(cell: CellBuffers, count: int, covariances: Any) -> float:
    """Twice the expected log-likelihood. It leaves the inverses in their stack."""
    p, spare, found = header(cell.spec).p, _stack(cell, count, _SPARE), 0.0
    inverse, scatter = view(spare, p * p, p * p), _stack(cell, count, _SCATTER)
    precision = _stack(cell, count, _PRECISION)
    for k in range(count):
        if not cholesky(view(covariances, k * p * p, p * p), cell.constants, 0.0, p, spare):
            return -math.inf
        invert_lower(spare, p, inverse)
        for a in range(p):
            found += 2 * _rows(cell, k) * math.log(inverse[a * p + a])
            for b in range(p):
                at, entry = (k * p + a) * p + b, 0.0
                for c in range(max(a, b), p):
                    entry += inverse[c * p + a] * inverse[c * p + b]
                precision[at] = entry
                found -= _rows(cell, k) * entry * scatter[at]
    return found


@routine
def _informed(cell: CellBuffers, count: int, matrices: Any, out: Any) -> None:
    """The information applied to `matrices`: rows × precision × matrix × precision, projected."""
    p, half = header(cell.spec).p, _stack(cell, count, _SPARE)
    for k in range(count):
        precision, first = view(_stack(cell, count, _PRECISION), k * p * p, p * p), k * p * p
        for a in range(p):
            for b in range(p):
                half[a * p + b] = _dot(
                    view(precision, a * p, p), view(matrices, first + b * p, p), p
                )
        for a in range(p):
            for b in range(a + 1):
                entry = _rows(cell, k) * _dot(view(half, a * p, p), view(precision, b * p, p), p)
                out[first + a * p + b] = out[first + b * p + a] = entry
    _project(cell, count, out)


@helper
def _dot(one: Any, two: Any, size: int) -> float:
    product = 0.0
    for at in range(size):
        product += one[at] * two[at]
    return product


@routine
def _scoring_step(cell: CellBuffers, count: int, covariances: Any) -> None:
    size = count * header(cell.spec).p ** 2
    step, rest = _stack(cell, count, _STEP), _stack(cell, count, _REST)
    direction, image = _stack(cell, count, _DIRECTION), _stack(cell, count, _IMAGE)
    for at in range(size):
        direction[at] = _stack(cell, count, _SCATTER)[at] - covariances[at]
    _informed(cell, count, direction, rest)
    copy(direction, rest, size)
    fill(step, size, 0.0)
    first = left = _dot(rest, rest, size)
    for _ in range(_CONJUGATE_STEPS):
        if not left > 1e-8 * first:
            break
        _informed(cell, count, direction, image)
        length = left / _dot(direction, image, size)
        for at in range(size):
            step[at] += length * direction[at]
            rest[at] -= length * image[at]
        before, left = left, _dot(rest, rest, size)
        for at in range(size):
            direction[at] = rest[at] + left / before * direction[at]


@cell_kernel
def update(cell: CellBuffers, block: Block) -> int:
    s, count = header(cell.spec), block.n_components
    p, q, size = s.p, padded_order(s.p), count * s.p * s.p
    update_means(cell, block)
    covariances = view(cell.params, count * s.n_levels * (1 + p), size)
    scatter, trial = _stack(cell, count, _SCATTER), _stack(cell, count, _TRIAL)
    for k in range(count):
        for a in range(p):
            for b in range(p):
                entry = cell.stats[(k * s.n_levels * q + max(a, b)) * q + min(a, b)]
                scatter[(k * p + a) * p + b] = entry / _rows(cell, k)
    _project(cell, count, covariances)  # the floor can move a matrix off the pattern
    if not _objective(cell, count, covariances) > -math.inf:
        for k in range(count):
            for at in range(p * p):
                covariance_of(cell, s, count, k)[at] *= at % (p + 1) == 0
    for _ in range(_ROUNDS):
        reached, length = _objective(cell, count, covariances), 1.0
        _scoring_step(cell, count, covariances)
        for _ in range(_HALVINGS):
            for at in range(size):
                trial[at] = covariances[at] + length * _stack(cell, count, _STEP)[at]
            if _objective(cell, count, trial) >= reached:
                copy(covariances, trial, size)
                break
            length *= 0.5
    return 0
