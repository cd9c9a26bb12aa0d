"""Factor, solve and invert small matrices, one for each lane of a narrow vector.

Entry (a, b) of an m × m matrix is at `(a * m + b) * step`. Sums are dot products, four at a time,
so that they stay in registers and none waits for itself.
"""

from typing import Any

from multimix.kernels.buffers import helper, routine, view
from multimix.kernels.lanes import NARROW, load_narrow, log, narrow, sqrt, store


@helper
def four_dots(
    one: Any, step: int, rows: Any, starts: tuple[int, ...], row_step: int, first: int, last: int
) -> tuple[Any, ...]:
    """Of `one` with the four rows that begin at `starts`, over the entries `first` to `last`."""
    s0 = s1 = s2 = s3 = narrow(0.0)
    for at in range(first, last):
        shared, offset = load_narrow(one, at * step), at * row_step
        s0 += shared * load_narrow(rows, starts[0] + offset)
        s1 += shared * load_narrow(rows, starts[1] + offset)
        s2 += shared * load_narrow(rows, starts[2] + offset)
        s3 += shared * load_narrow(rows, starts[3] + offset)
    return s0, s1, s2, s3


@helper
def _four_rows(first: int, last: int, length: int) -> tuple[int, ...]:
    """Where they begin. Past the `last` row, it is repeated."""
    return (
        first * length,
        min(first + 1, last) * length,
        min(first + 2, last) * length,
        min(first + 3, last) * length,
    )


@helper
def _row(matrix: Any, a: int, m: int, step: int) -> Any:
    return view(matrix, a * m * step, (m - 1) * step + NARROW)


@routine
def factor(matrix: Any, m: int, step: int) -> Any:
    """Cholesky's factor in place, with reciprocals on the diagonal; returns their logs' sum."""
    logs, product, scale = narrow(0.0), narrow(1.0), narrow(1.0)
    for c in range(m):
        for a in range(c, m, 4):
            rows = _four_rows(a, m - 1, m * step)
            sums = four_dots(_row(matrix, c, m, step), step, matrix, rows, step, 0, c)
            rests = (
                load_narrow(matrix, rows[0] + c * step) - sums[0],
                load_narrow(matrix, rows[1] + c * step) - sums[1],
                load_narrow(matrix, rows[2] + c * step) - sums[2],
                load_narrow(matrix, rows[3] + c * step) - sums[3],
            )
            if a == c:
                scale = sqrt(rests[0]) * (1.0 / rests[0])  # neither waits for the other
            for r in range(4):
                store(matrix, rows[r] + c * step, rests[r] * scale)
        store(matrix, (c * m + c) * step, scale)
        product *= scale
        if c % 16 == 15 or c == m - 1:
            logs, product = logs + log(product), narrow(1.0)
    return logs


@routine
def solve(factored: Any, m: int, step: int, vector: Any) -> None:
    """In place, on m narrow vectors."""
    for c in range(m):
        known = load_narrow(vector, c * NARROW) * load_narrow(factored, (c * m + c) * step)
        store(vector, c * NARROW, known)
        for a in range(c + 1, m):
            taken = known * load_narrow(factored, (a * m + c) * step)
            store(vector, a * NARROW, load_narrow(vector, a * NARROW) - taken)
    for c in range(m - 1, -1, -1):
        known = load_narrow(vector, c * NARROW) * load_narrow(factored, (c * m + c) * step)
        store(vector, c * NARROW, known)
        for a in range(c):
            taken = known * load_narrow(factored, (c * m + a) * step)
            store(vector, a * NARROW, load_narrow(vector, a * NARROW) - taken)


@routine
def invert(factored: Any, m: int, step: int, work: Any) -> None:
    """Put the inverse's lower triangle in the factor's place. `work` has m × m narrow vectors."""
    for a in range(m):  # `work` gets the transpose of the factor's inverse
        scale = load_narrow(factored, (a * m + a) * step)
        for c in range(0, a, 4):
            rows = _four_rows(c, a - 1, m * NARROW)
            sums = four_dots(_row(factored, a, m, step), step, work, rows, NARROW, c, a)
            for r in range(4):
                store(work, rows[r] + a * NARROW, sums[r] * scale * -1.0)
        store(work, (a * m + a) * NARROW, scale)
        for c in range(a - a % 4, a):
            store(work, (a * m + c) * NARROW, narrow(0.0))
    for a in range(m):
        for b in range(0, a + 1, 4):
            rows = _four_rows(b, a, m * NARROW)
            sums = four_dots(_row(work, a, m, NARROW), NARROW, work, rows, NARROW, a, m)
            for r in range(4):
                store(factored, (a * m + min(b + r, a)) * step, sums[r])
