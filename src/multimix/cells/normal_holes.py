"""Missing values in a normal cell.

They are replaced by their conditional means, which leaves the Mahalanobis distance of the observed
part unchanged. So complete and incomplete rows share one loop.
"""

import math
from typing import Any

from multimix.cells.normal_blocks import factor, four_dots, invert, solve
from multimix.cells.normal_layout import HEAD, header, padded_order, work_size
from multimix.kernels.buffers import copy, helper, round_up, routine, view
from multimix.kernels.lanes import (
    NARROW,
    WIDE,
    any_equal,
    if_equal,
    load_like,
    load_narrow,
    narrow,
    store,
    total,
    wide,
)
from multimix.kernels.protocol import (
    BLOCK,
    Block,
    CellBuffers,
    values_of,
)

_NEGLIGIBLE = 1e-14  # a pattern's weight in a component, in rows


@helper
def _list_missing(cell: CellBuffers, block: Block, row: int, columns: Any) -> int:
    m = 0
    for j in range(header(cell.spec).p):
        x = values_of(block, cell.spec[HEAD + j])[row]
        columns[m] = j
        m += x != x
    return m


@routine
def _sweep(cell: CellBuffers, block: Block, row: int, inverted: bool) -> int:
    """Take the precision matrix's block for the columns missing in `row`, all components at once.

    Leaves in `work`: the missing columns; the block's factor or, if `inverted`, the conditional
    covariance, (m, m, components); and the change in log-density. Returns m.
    """
    s = header(cell.spec)
    p, width = s.p, round_up(block.n_components, NARROW)
    work = view(cell.scratch, s.work, work_size(p, block.n_components))
    m = _list_missing(cell, block, row, work)
    swept = view(work, p, (m * m + 1) * width)
    for lane in range(0, width, NARROW):
        for a in range(m):
            for b in range(a + 1):
                at = s.precision + (int(work[a]) * p + int(work[b])) * width + lane
                store(swept, (a * m + b) * width + lane, load_narrow(cell.derived, at))
        own = view(swept, lane, (m * m + 1) * width - lane)
        store(own, m * m * width, factor(own, m, width) + 0.5 * m * math.log(2 * math.pi))
        if inverted:
            invert(own, m, width, view(work, p + (p * p + 1) * width, m * m * NARROW))
    return m


@routine
def _claim(cell: CellBuffers, block: Block, row: int) -> tuple[int, float]:
    """Mark the rows with `row`'s pattern as done. Returns their vectors' end, and their count."""
    pending = view(cell.scratch, header(cell.spec).keys + BLOCK, BLOCK)
    key, end, count = pending[row], row, narrow(0.0)
    for i in range(row - row % NARROW, block.rows, NARROW):
        keys = load_narrow(pending, i)
        if any_equal(keys, key):
            end, count = i + NARROW, count + if_equal(keys, key, 1.0, 0.0)
            store(pending, i, if_equal(keys, key, 0.0, keys))
    return end, total(count)


@helper
def _put(target: Any, at: int, keys: Any, key: float, value: Any) -> None:
    store(target, at, if_equal(keys, key, value, load_like(keys, target, at)))


@helper
def _condition_vector(
    cell: CellBuffers, block: Block, i: int, key: float, m: int, zero: Any
) -> None:
    """Put in the conditional means for the rows with this key, in a vector as wide as `zero`."""
    s, scratch = header(cell.spec), cell.scratch
    p, q, width = s.p, padded_order(s.p), round_up(block.n_components, NARROW)
    work, keys = (
        view(scratch, s.work, work_size(p, block.n_components)),
        load_like(zero, scratch, s.keys + i),
    )
    swept, pull = view(work, p, (m * m + 1) * width), view(work, p + (p * p + 1) * width, m * WIDE)
    for k in range(block.n_components if any_equal(keys, key) else 0):
        for normal in range(k * s.n_levels, (k + 1) * s.n_levels):
            deviations = view(scratch, normal * q * BLOCK, q * BLOCK)
            for a in range(0, m, 2):  # two at a time, so that neither sum waits for itself
                b = min(a + 1, m - 1)
                one, two = (
                    s.precision + int(work[a]) * p * width + k,
                    s.precision + int(work[b]) * p * width + k,
                )
                first, second = zero, zero
                for j in range(p):  # missing deviations are still zero
                    d = load_like(zero, deviations, j * BLOCK + i)
                    first -= d * cell.derived[one + j * width]
                    second -= d * cell.derived[two + j * width]
                store(pull, a * WIDE, first)
                store(pull, b * WIDE, second)
            for a in range(m):
                mean = zero
                for b in range(m):
                    mean += (
                        load_like(zero, pull, b * WIDE)
                        * swept[(max(a, b) * m + min(a, b)) * width + k]
                    )
                _put(deviations, int(work[a]) * BLOCK + i, keys, key, mean)
            _put(scratch, s.shares + normal * BLOCK + i, keys, key, swept[m * m * width + k])
        for a in range(m if block.detailed else 0):
            at = s.variances + (k * p + int(work[a])) * BLOCK + i
            _put(scratch, at, keys, key, swept[(a * m + a) * width + k])


@routine
def _condition_alone(cell: CellBuffers, block: Block, row: int) -> None:
    """For a row with a pattern of its own, the lanes are components, and nothing is inverted."""
    s, m, count = header(cell.spec), _sweep(cell, block, row, False), block.n_components
    p, q, width = s.p, padded_order(s.p), round_up(count, NARROW)
    work = view(cell.scratch, s.work, work_size(p, count))
    seen = view(work, p + (p * p + 1) * width, p * NARROW)
    pull = view(work, p + (p * p + 1) * width + p * NARROW, (m + 3) * NARROW)
    for lane in range(0, width, NARROW):
        precision = view(cell.derived, s.precision + lane, p * p * width - lane)
        factored = view(work, p + lane, (m * m + 1) * width - lane)
        for level in range(s.n_levels):
            for k in range(NARROW):
                at = (min(lane + k, count - 1) * s.n_levels + level) * q * BLOCK + row
                for j in range(p):
                    seen[j * NARROW + k] = cell.scratch[at + j * BLOCK]
            for a in range(0, m, 4):
                starts = (
                    int(work[a]) * p * width,
                    int(work[min(a + 1, m - 1)]) * p * width,
                    int(work[min(a + 2, m - 1)]) * p * width,
                    int(work[min(a + 3, m - 1)]) * p * width,
                )
                sums = four_dots(seen, NARROW, precision, starts, width, 0, p)
                for r in range(4):
                    store(pull, (a + r) * NARROW, sums[r])
            solve(factored, m, width, pull)
            for k in range(min(NARROW, count - lane)):
                normal = (lane + k) * s.n_levels + level
                for a in range(m):
                    cell.scratch[(normal * q + int(work[a])) * BLOCK + row] = -pull[a * NARROW + k]
                cell.scratch[s.shares + normal * BLOCK + row] = factored[m * m * width + k]


@routine
def condition(cell: CellBuffers, block: Block, row: int) -> None:
    """Deal with all rows that have `row`'s pattern."""
    key = cell.scratch[header(cell.spec).keys + row]
    end, count = _claim(cell, block, row)
    if count == 1 and not block.detailed:
        _condition_alone(cell, block, row)
        return
    m, i = _sweep(cell, block, row, True), row - row % NARROW
    while i + WIDE <= end:
        _condition_vector(cell, block, i, key, m, wide(0.0))
        i += WIDE
    while i < end:
        _condition_vector(cell, block, i, key, m, narrow(0.0))
        i += NARROW


@routine
def _add_inverses(cell: CellBuffers, block: Block, jobs: Any, n_jobs: int, m: int) -> None:
    """A lane for each job: a component, a weight, and m missing columns."""
    s = header(cell.spec)
    p, q, width = s.p, padded_order(s.p), round_up(block.n_components, NARROW)
    first = s.work + (p + 2) * NARROW
    matrix = view(cell.scratch, first, m * m * NARROW)
    for lane in range(NARROW):
        job = view(jobs, min(lane, n_jobs - 1) * (p + 2), p + 2)
        for a in range(m):
            at = s.precision + int(job[2 + a]) * p * width + int(job[0])
            for b in range(a + 1):
                matrix[(a * m + b) * NARROW + lane] = cell.derived[at + int(job[2 + b]) * width]
    factor(matrix, m, NARROW)
    invert(matrix, m, NARROW, view(cell.scratch, first + m * m * NARROW, m * m * NARROW))
    for lane in range(n_jobs):
        job = view(jobs, lane * (p + 2), p + 2)
        for a in range(m):
            at, weight = (int(job[0]) * s.n_levels * q + int(job[2 + a])) * q, job[1]
            for b in range(a + 1):
                cell.stats[at + int(job[2 + b])] += weight * matrix[(a * m + b) * NARROW + lane]


@routine
def add_conditional_covariances(cell: CellBuffers, block: Block) -> None:
    """For each pattern, in the components that hold its rows. In a wide cell that is mostly one.

    Factoring again is cheaper than storing a factor for each pattern.
    """
    s, scratch = header(cell.spec), cell.scratch
    jobs, n_jobs, m = view(scratch, s.work, (s.p + 2) * NARROW), 0, 0
    columns = view(scratch, s.variances, s.p)  # free, since no pass asks for variances
    copy(view(scratch, s.keys + BLOCK, BLOCK), view(scratch, s.keys, BLOCK), block.rows)
    for row in range(block.rows):
        key = scratch[s.keys + BLOCK + row]
        if not key:
            continue
        end, n_missing = _claim(cell, block, row)[0], _list_missing(cell, block, row, columns)
        for k in range(block.n_components):
            weights = narrow(0.0)
            for i in range(row - row % NARROW, end, NARROW):
                row_weights = load_narrow(block.by_component, k * BLOCK + i)
                weights += if_equal(load_narrow(scratch, s.keys + i), key, row_weights, 0.0)
            if total(weights) > _NEGLIGIBLE * block.row_weight:
                if n_jobs == NARROW or (n_jobs and n_missing != m):
                    _add_inverses(cell, block, jobs, n_jobs, m)
                    n_jobs = 0
                job = view(jobs, n_jobs * (s.p + 2), s.p + 2)
                job[0], job[1], n_jobs, m = k, total(weights), n_jobs + 1, n_missing
                copy(view(job, 2, m), columns, m)
    if n_jobs:
        _add_inverses(cell, block, jobs, n_jobs, m)
