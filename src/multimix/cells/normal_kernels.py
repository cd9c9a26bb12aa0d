"""Kernels for normal cells of several columns, and for location cells.

A location cell has a normal distribution per component and level; a normal cell has one level.
"""

import math
from typing import Any

from multimix.cells.normal_holes import add_conditional_covariances, condition
from multimix.cells.normal_layout import HEAD, covariance_of, header, padded_order, work_size
from multimix.kernels.buffers import fill, helper, round_up, routine, view
from multimix.kernels.lanes import (
    NARROW,
    WIDE,
    WIDE_SUMS,
    add_tile_totals,
    exp,
    if_equal,
    if_less,
    larger,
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
                largest = larger(log_density, largest)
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
            x = load_wide(values_of(block, cell.spec[HEAD + j]), i)
            keys = if_equal(x, x, keys, keys + cell.constants[p + j])
        store(scratch, s.keys + i, keys)
        store(scratch, s.keys + BLOCK + i, keys)
        incomplete += total(keys)
    for normal in range(n_normals):
        deviations = view(scratch, normal * q * BLOCK, q * BLOCK)
        for j in range(p):
            column = values_of(block, cell.spec[HEAD + j])
            mean = cell.params[n_normals + normal * p + j]
            for i in range(0, block.rows, WIDE):
                x = load_wide(column, i)
                store(deviations, j * BLOCK + i, if_equal(x, x, x - mean, 0.0))
        for i in range(0, block.rows, WIDE):
            store(deviations, p * BLOCK + i, wide(1.0))
            store(scratch, s.shares + normal * BLOCK + i, wide(0.0))
    for row in range(block.rows if incomplete else 0):
        if scratch[s.keys + BLOCK + row]:
            condition(cell, block, row)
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
    p, q = s.p, padded_order(s.p)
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
    add_conditional_covariances(cell, block)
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
