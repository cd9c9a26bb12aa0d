"""Kernels for normal cells of several columns, and for location cells.

A location cell has a normal distribution per component and level; a normal cell has one level.
Missing values are replaced by their conditional means, which leaves the Mahalanobis
distance of the observed part unchanged, so complete and incomplete rows share one loop.

params: probability (K, M), mean (K, M, p), covariance (K, p, p)
stats:  (K, M, q, q), the lower triangle of sums of outer products of (x - mean, 1)
"""

import math
from typing import Any, NamedTuple

from multimix.cells.normal_blocks import factor, four_dots, invert, solve
from multimix.kernels.buffers import copy, fill, helper, round_up, routine, view
from multimix.kernels.lanes import (
    NARROW,
    WIDE,
    WIDE_SUMS,
    add_tile_totals,
    any_equal,
    exp,
    if_equal,
    if_less,
    load_like,
    load_narrow,
    load_tile,
    load_wide,
    log,
    narrow,
    store,
    total,
    wide,
)
from multimix.kernels.matrices import cholesky, floor_eigenvalues, floor_workspace, invert_lower
from multimix.kernels.protocol import (
    BLOCK,
    NO_WEIGHT,
    Block,
    CellBuffers,
    cell_kernel,
    codes_of,
    normalize,
    pool_over_components,
    values_of,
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


_HEAD = len(Header._fields)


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
    return max(floor_workspace(p), p + (p * p + 1) * width + p * max(WIDE, p * NARROW), BLOCK)


@helper
def covariance_of(cell: CellBuffers, s: Header, n_components: int, k: int) -> Any:
    return view(cell.params, n_components * s.n_levels * (1 + s.p) + k * s.p * s.p, s.p * s.p)


@cell_kernel
def prepare(cell: CellBuffers, block: Block) -> int:
    s, n_components = header(cell.spec), block.n_components
    p, width, floored = s.p, round_up(n_components, NARROW), 0
    work = view(cell.scratch, s.work, floor_workspace(p))
    for k in range(n_components):
        covariance = covariance_of(cell, s, n_components, k)
        if floor_eigenvalues(covariance, cell.constants, p, s.eigensolver, work):
            floored = 1
        peak = -0.5 * p * math.log(2 * math.pi)
        if not cholesky(covariance, cell.constants, 0.0, p, work):
            peak = math.nan  # the driver drops a step whose likelihood is not a number
        inverse = view(cell.derived, k * (p + 1) * p, p * p)
        invert_lower(work, p, inverse)
        for a in range(p):
            peak += math.log(inverse[a * p + a])
        probability = view(cell.params, k * s.n_levels, s.n_levels)
        normalize(probability, s.n_levels)
        for level in range(s.n_levels):
            cell.derived[s.peaks + k * s.n_levels + level] = peak + math.log(probability[level])
        for a in range(p):
            fill(work, a + 1, 0.0)
            for c in range(a, p):
                for b in range(a + 1):
                    work[b] += inverse[c * p + a] * inverse[c * p + b]
            for b in range(a + 1):
                # The last component also fills the spare lanes, to keep them finite.
                for lane in range(k, width if k == n_components - 1 else k + 1):
                    cell.derived[s.precision + (a * p + b) * width + lane] = work[b]
                    cell.derived[s.precision + (b * p + a) * width + lane] = work[b]
    return floored


@routine
def _sweep(cell: CellBuffers, block: Block, row: int, inverted: bool) -> int:
    """Take the precision matrix's block for the columns missing in `row`, all components at once.

    Leaves in `work`: the missing columns; the block's factor or, if `inverted`, the conditional
    covariance, (m, m, components); and the change in log-density. Returns m.
    """
    s = header(cell.spec)
    p, width, m = s.p, round_up(block.n_components, NARROW), 0
    work = view(cell.scratch, s.work, work_size(p, block.n_components))
    for j in range(p):
        x = values_of(block, cell.spec[_HEAD + j])[row]
        work[m] = j
        m += x != x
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
def _condition(cell: CellBuffers, block: Block, row: int) -> None:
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


@helper
def _distance(inverse: Any, deviations: Any, p: int, i: int) -> Any:
    """The squared Mahalanobis distance of a vector of rows, two whitened coordinates at a time."""
    distance = wide(0.0)
    for a in range(0, p, 2):
        first, second = wide(0.0), wide(0.0)
        for j in range(min(a + 2, p)):
            d = load_wide(deviations, j * BLOCK + i)
            first += d * inverse[a * p + j]
            second += d * inverse[(a + 1) * p + j]
        distance += first * first + second * second
    return distance


@routine
def _sum_over_levels(cell: CellBuffers, block: Block) -> None:
    """Add each component's density, and turn `shares` into the levels' shares of it."""
    s, out = header(cell.spec), block.by_component
    codes = codes_of(block, s.level_position)
    for k in range(block.n_components):
        shares = view(cell.scratch, s.shares + k * s.n_levels * BLOCK, s.n_levels * BLOCK)
        for i in range(0, block.rows, NARROW):
            code, largest, mass = load_narrow(codes, i), narrow(-1e300), narrow(0.0)
            for level in range(s.n_levels):
                log_density = load_narrow(shares, level * BLOCK + i)
                log_density = if_less(
                    code, 0.0, log_density, if_equal(code, level, log_density, -1e300)
                )
                store(shares, level * BLOCK + i, log_density)
                largest = if_less(largest, log_density, log_density, largest)
            for at in range(i, s.n_levels * BLOCK, BLOCK):
                gap = load_narrow(shares, at) - largest
                odds = if_less(gap, -200.0, 0.0, exp(gap))
                store(shares, at, odds)
                mass += odds
            inverse = 1.0 / mass
            for at in range(i, s.n_levels * BLOCK, BLOCK):
                store(shares, at, load_narrow(shares, at) * inverse)
            store(out, k * BLOCK + i, load_narrow(out, k * BLOCK + i) + largest + log(mass))


@cell_kernel
def density(cell: CellBuffers, block: Block) -> int:
    s, scratch, out = header(cell.spec), cell.scratch, block.by_component
    p, q, n_normals = s.p, padded_order(s.p), block.n_components * s.n_levels
    incomplete = 0.0
    for i in range(0, block.rows, WIDE):
        keys = wide(0.0)
        for j in range(p):
            x = load_wide(values_of(block, cell.spec[_HEAD + j]), i)
            keys = if_equal(x, x, keys, keys + cell.constants[p + j])
        store(scratch, s.keys + i, keys)
        store(scratch, s.keys + BLOCK + i, keys)
        incomplete += total(keys)
    for normal in range(n_normals):
        deviations = view(scratch, normal * q * BLOCK, q * BLOCK)
        for j in range(p):
            column = values_of(block, cell.spec[_HEAD + j])
            mean = cell.params[n_normals + normal * p + j]
            for i in range(0, block.rows, WIDE):
                x = load_wide(column, i)
                store(deviations, j * BLOCK + i, if_equal(x, x, x - mean, 0.0))
        for i in range(0, block.rows, WIDE):
            store(deviations, p * BLOCK + i, wide(1.0))
            store(scratch, s.shares + normal * BLOCK + i, wide(0.0))
    for row in range(block.rows if incomplete else 0):
        if scratch[s.keys + BLOCK + row]:
            _condition(cell, block, row)
    for normal in range(n_normals):
        deviations = view(scratch, normal * q * BLOCK, q * BLOCK)
        inverse = view(cell.derived, normal // s.n_levels * (p + 1) * p, (p + 1) * p)
        for i in range(0, block.rows, WIDE):
            at = normal * BLOCK + i
            log_density = cell.derived[s.peaks + normal] - 0.5 * _distance(
                inverse, deviations, p, i
            )
            log_density += load_wide(scratch, s.shares + at)
            if s.n_levels == 1:
                store(out, at, load_wide(out, at) + log_density)
            else:
                store(scratch, s.shares + at, log_density)
    if s.n_levels > 1:
        _sum_over_levels(cell, block)
    return 0


@routine
def _add_outer_products(deviations: Any, weights: Any, rows: int, p: int, sums: Any) -> None:
    order, q = p + 1, padded_order(p)
    for a in range(0, order, WIDE_SUMS):
        for b in range(0, a + 1, 4):
            s0, s1, s2, s3 = wide(0.0), wide(0.0), wide(0.0), wide(0.0)
            for i in range(0, rows, NARROW):
                tile, weight = load_tile(deviations, b * BLOCK + i, BLOCK), load_narrow(weights, i)
                s0 += tile * (load_narrow(deviations, a * BLOCK + i) * weight)
                s1 += tile * (load_narrow(deviations, (a + 1) * BLOCK + i) * weight)
                if WIDE_SUMS == 4:
                    s2 += tile * (load_narrow(deviations, (a + 2) * BLOCK + i) * weight)
                    s3 += tile * (load_narrow(deviations, (a + 3) * BLOCK + i) * weight)
            add_tile_totals(sums, a * q + b, s0)
            add_tile_totals(sums, (a + 1) * q + b, s1)
            if WIDE_SUMS == 4:
                add_tile_totals(sums, (a + 2) * q + b, s2)
                add_tile_totals(sums, (a + 3) * q + b, s3)


@cell_kernel
def accumulate(cell: CellBuffers, block: Block) -> int:
    s, scratch, n_components = header(cell.spec), cell.scratch, block.n_components
    p, q, width = s.p, padded_order(s.p), round_up(n_components, NARROW)
    work = view(scratch, s.work, work_size(p, n_components))
    for normal in range(n_components * s.n_levels):
        weights = view(block.by_component, normal // s.n_levels * BLOCK, BLOCK)
        if s.n_levels > 1:
            for i in range(0, block.rows, WIDE):
                share = load_wide(scratch, s.shares + normal * BLOCK + i)
                store(work, i, share * load_wide(weights, i))
            weights = view(work, 0, BLOCK)
        deviations = view(scratch, normal * q * BLOCK, q * BLOCK)
        sums = view(cell.stats, normal * q * q, q * q)
        _add_outer_products(deviations, weights, block.rows, p, sums)
    # The conditional covariances. Sweeping again is cheaper than storing one per pattern.
    copy(view(scratch, s.keys + BLOCK, BLOCK), view(scratch, s.keys, BLOCK), block.rows)
    for row in range(block.rows):
        key = scratch[s.keys + BLOCK + row]
        if key:
            end, m = _claim(cell, block, row)[0], _sweep(cell, block, row, True)
            for k in range(n_components):
                weights = narrow(0.0)
                for i in range(row - row % NARROW, end, NARROW):
                    row_weights = load_narrow(block.by_component, k * BLOCK + i)
                    weights += if_equal(load_narrow(scratch, s.keys + i), key, row_weights, 0.0)
                weight = total(weights)
                for a in range(m if weight else 0):
                    at = (k * s.n_levels * q + int(work[a])) * q
                    for b in range(a + 1):
                        cell.stats[at + int(work[b])] += weight * work[p + (a * m + b) * width + k]
    return 0


@routine
def update_means(cell: CellBuffers, block: Block) -> None:
    """And the levels' probabilities. Each component's first sums become its scatter about them."""
    s, stats, n_components = header(cell.spec), cell.stats, block.n_components
    p, q, n_levels = s.p, padded_order(s.p), s.n_levels
    per_component = n_levels * q * q
    if s.shared_mean:
        pool_over_components(stats, n_components, per_component, per_component)
    for k in range(n_components):
        # Each level's sums are centered on its new mean and gathered in the first level's.
        scatter = view(stats, k * per_component, q * q)
        for normal in range(k * n_levels, (k + 1) * n_levels):
            sums = view(stats, normal * q * q, q * q)
            count, later = sums[p * q + p], normal > k * n_levels
            cell.params[normal] = count + NO_WEIGHT
            for a in range(p):
                shift = sums[p * q + a] / count if count > NO_WEIGHT else 0.0
                cell.params[n_components * n_levels + normal * p + a] += shift
                for b in range(a + 1):
                    scatter[a * q + b] += later * sums[a * q + b] - shift * sums[p * q + b]
            scatter[p * q + p] += later * count
        normalize(view(cell.params, k * n_levels, n_levels), n_levels)


@cell_kernel
def update(cell: CellBuffers, block: Block) -> int:
    s, stats, n_components = header(cell.spec), cell.stats, block.n_components
    p, q = s.p, padded_order(s.p)
    per_component = s.n_levels * q * q
    update_means(cell, block)
    if s.shared_covariance:
        pool_over_components(stats, n_components, per_component, q * q)
    for k in range(n_components):
        scatter, covariance = (
            view(stats, k * per_component, q * q),
            covariance_of(cell, s, n_components, k),
        )
        if scatter[p * q + p] > NO_WEIGHT:
            for a in range(p):
                for b in range(a + 1):
                    covariance[a * p + b] = scatter[a * q + b] / scatter[p * q + p]
                    covariance[b * p + a] = covariance[a * p + b]
    return 0
