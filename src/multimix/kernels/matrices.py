"""Small symmetric matrices inside kernels, row-major in flat buffers."""

import math
from functools import cache
from typing import Any

from numba import types
from numba.extending import get_cython_function_address, intrinsic

from multimix.kernels.buffers import call, helper, routine, view

RELATIVE_FLOOR = 1e-9  # of a variance itself: below it, float64 cannot invert the matrix


@cache
def eigensolver_address() -> int:
    return get_cython_function_address("scipy.linalg.cython_lapack", "dsyev")


@helper
def floor_workspace(p: int) -> int:
    return p * p + 5 * p + 8


@routine
def cholesky(matrix: Any, less_diagonal: Any, times: float, p: int, factor: Any) -> bool:
    """Factor `matrix - times * diag(less_diagonal)`. False if it is not positive definite."""
    for a in range(p):
        for b in range(a + 1):
            rest = matrix[a * p + b]
            for c in range(b):
                rest -= factor[a * p + c] * factor[b * p + c]
            if b < a:
                factor[a * p + b] = rest / factor[b * p + b]
            else:
                rest -= times * less_diagonal[a]
                if not rest > 0.0:
                    return False
                factor[a * p + a] = math.sqrt(rest)
    return True


@routine
def invert_lower(factor: Any, p: int, inverse: Any) -> None:
    for a in range(p):
        row = view(inverse, a * p, p)
        for b in range(p):
            row[b] = 0.0
        row[a] = 1.0
        for c in range(a):
            multiple = factor[a * p + c]
            for b in range(c + 1):
                row[b] -= multiple * inverse[c * p + b]
        for b in range(a + 1):
            row[b] /= factor[a * p + a]


@intrinsic
def _pointer(_: Any, buffer: Any) -> Any:
    """The start of a buffer, as a pointer to the 32-bit integers that LAPACK counts in."""
    result = types.CPointer(types.int32)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = args[0]
        if isinstance(buffer, types.Array):
            start = context.make_array(buffer)(context, builder, start).data
        return builder.bitcast(start, context.get_value_type(result))

    return result(buffer), emit


@helper
def _word(work: Any, at: int, value: int) -> Any:
    word = _pointer(view(work, at, 1))
    word[0] = value
    return word


@routine
def floor_eigenvalues(matrix: Any, least: Any, p: int, eigensolver: int, work: Any) -> bool:
    """Raise to 1 the eigenvalues of `matrix` in units of its floors. True if any was that low."""
    floors = view(work, p * p + 4 * p + 8, p)
    for a in range(p):
        floors[a] = max(least[a], RELATIVE_FLOOR * matrix[a * p + a])
    if cholesky(matrix, floors, 1.0 + 1e-6, p, work):
        return False
    for a in range(p):
        for b in range(p):
            work[a * p + b] = matrix[a * p + b] / math.sqrt(floors[a] * floors[b])
    eigenvalues, words = view(work, p * p, p), p * p + 4 * p
    order = _word(work, words, p)
    job, triangle = _word(work, words + 1, 86), _word(work, words + 2, 76)  # "V" and "L"
    spare, spare_size = _pointer(view(work, p * p + p, 3 * p)), _word(work, words + 3, 3 * p)
    vectors, roots, status = _pointer(work), _pointer(eigenvalues), _word(work, words + 4, 0)
    call(eigensolver, (job, triangle, order, vectors, order, roots, spare, spare_size, status))
    for c in range(p):
        lift = 1.0 - eigenvalues[c]
        if lift > 0.0:
            for a in range(p):
                for b in range(p):
                    unit = math.sqrt(floors[a] * floors[b])
                    matrix[a * p + b] += lift * unit * (work[c * p + a] * work[c * p + b])
    return True
