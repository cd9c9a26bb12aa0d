"""The latent family's weak priors, and its M-step.

The M-step has no closed form. It is one scoring step: the exact gradient, divided by the
information that the rows would hold if their components and traits were known. A second term lets
means and loadings move along the traits together, which is where plain EM is slowest.
"""

import math
from typing import Any

from multimix.cells.latent.layout import (
    CONSTANT_WIDTH,
    DEGREE,
    DERIVED_WIDTH,
    LEVERAGE,
    LOADING,
    MEAN,
    PRECISION,
    VARIANCE,
    component_stats,
    effect_slopes,
    effects_of,
    header,
    item_row,
    params_of,
    work_start,
)
from multimix.kernels.buffers import copy, fill, helper, routine, view
from multimix.kernels.matrices import cholesky, invert_lower
from multimix.kernels.protocol import Block, CellBuffers, cell_kernel

# Normal priors around zero, by their precisions, on a scale where a column's variance is about 1.
PRECISIONS = {
    "mean": 1 / 9,
    "loading": 1 / 4,
    "trait_mean": 1 / 9,
    "trait_log_variance": 1.0,
    "shape": 1 / 4,
    "effect": 1.0,
}
PRIOR_VARIANCE = 0.05  # each variance has one more row at this value, so it cannot collapse
_MEAN, _LOADING, _TRAIT_MEAN, _TRAIT_LOG_VARIANCE, _SHAPE, _EFFECT = PRECISIONS.values()


@helper
def _squares(values: Any, size: int) -> float:
    squares = 0.0
    for at in range(size):
        squares += values[at] * values[at]
    return squares


@routine
def log_prior(cell: CellBuffers, n_components: int) -> float:
    """A shared parameter counts once."""
    h = header(cell.spec)
    penalty = _SHAPE * _squares(params_of(cell, n_components, 0).shape, h.n_items * DEGREE)
    penalty += _EFFECT * _squares(effects_of(cell, n_components, 0), h.n_items * h.n_adjusters)
    for k in range(n_components):
        theta = params_of(cell, n_components, k)
        penalty += _TRAIT_MEAN * _squares(theta.trait_mean, h.q)
        penalty += _TRAIT_LOG_VARIANCE * theta.trait_log_variance[0] ** 2
        if not (k and h.shared_mean):
            penalty += _MEAN * _squares(theta.mean, h.n_items)
        if not (k and h.shared_loading):
            penalty += _LOADING * _squares(theta.loading, h.n_items * h.q)
        for j in range(0 if k and h.shared_variance else h.n_items):
            ratio = theta.variance[j] / PRIOR_VARIANCE
            penalty += (math.log(ratio) + 1 / ratio - 1) * (item_row(cell.spec, j).n_segments > 2)
    return -0.5 * penalty


@helper
def _clipped(step: float, limit: float) -> float:
    return min(max(step, -limit), limit)


@helper
def _sum(cell: CellBuffers, n_components: int, k: int, shared: int, at: int) -> float:
    """A component's statistic, or the sum of all components' if its parameter is shared."""
    h = header(cell.spec)
    size, found = component_stats(h.n_items, h.q), 0.0
    for other in range(0 if shared else k, n_components if shared else k + 1):
        found += cell.stats[other * size + at]
    return found


@routine
def _information(cell: CellBuffers, n_components: int, k: int, shared: int, at: int) -> float:
    """An item's. With a rare answer, all its parameters move one threshold, so it is raised."""
    leverage = _sum(cell, n_components, k, shared, at + LEVERAGE)
    return _sum(cell, n_components, k, shared, at + PRECISION) + max(leverage, 0.0)


@routine
def _step_vector(cell: CellBuffers, block: Block, k: int, r: int, work: Any, out: Any) -> None:
    """Put in `out` a step for the items' means (r = -1) or their loadings on trait r."""
    h, count, unit = header(cell.spec), block.n_components, block.row_weight
    theta, q, size = params_of(cell, count, k), h.q, component_stats(h.n_items, h.q)
    shared, prior = (h.shared_mean, _MEAN) if r < 0 else (h.shared_loading, _LOADING)
    rows = spread = moment = unit
    for other in range(0 if shared else k, count if shared else k + 1):
        traits, weight = params_of(cell, count, other), cell.stats[(other + 1) * size - 1]
        rows += weight
        variance = math.exp(traits.trait_log_variance[0])
        spread += weight * variance
        moment += weight * (1.0 if r < 0 else variance + traits.trait_mean[r] ** 2)
    fill(work, q, 0.0)
    for j in range(h.n_items):
        at, value = j * (LOADING + q), theta.mean[j] if r < 0 else theta.loading[j * q + r]
        slope = _sum(cell, count, k, shared, at + (MEAN if r < 0 else LOADING + r))
        slope = (slope - unit * prior * value) * (r < 0 or item_row(cell.spec, j).loads)
        information = _information(cell, count, k, shared, at) * moment / rows
        out[j] = slope / (information + unit * prior)
        for c in range(q):
            work[c] += slope * theta.loading[j * q + c]
    along = (spread / rows if r < 0 else 0.5 * spread / moment) / rows
    for j in range(h.n_items):
        for c in range(q):
            out[j] += along * work[c] * theta.loading[j * q + c]
        out[j] = _clipped(out[j], 1.0)


@routine
def _step_shape(cell: CellBuffers, block: Block, j: int, work: Any) -> None:
    h, item, count = header(cell.spec), item_row(cell.spec, j), block.n_components
    size, d, unit = component_stats(h.n_items, h.q), item.degree, block.row_weight
    shape = view(params_of(cell, count, 0).shape, j * DEGREE, DEGREE)
    slopes = view(cell.stats, count * size + j * DEGREE, DEGREE)
    rows = _sum(cell, count, 0, 1, size - 1)
    precision = _sum(cell, count, 0, 1, j * (LOADING + h.q) + PRECISION)
    information, factor = view(work, 0, d * d), view(work, DEGREE**2, d * d)
    fill(information, d * d, 0.0)
    for s in range(1, item.n_segments):
        share, before = (
            cell.constants[item.constants + s * CONSTANT_WIDTH],
            cell.constants[item.constants + (s - 1) * CONSTANT_WIDTH],
        )
        table = view(cell.derived, item.derived + s * DERIVED_WIDTH + 2, 2 * DEGREE)
        for a in range(d):
            for b in range(d):
                information[a * d + b] += precision * 0.5 * (share + before) * table[a] * table[b]
                if s < item.n_segments - 1:
                    information[a * d + b] += rows * share * table[DEGREE + a] * table[DEGREE + b]
    for a in range(d):
        information[a * d + a] += unit * _SHAPE
        slopes[a] -= unit * _SHAPE * shape[a]
    if cholesky(information, information, 0.0, d, factor):
        invert_lower(factor, d, information)
        for a in range(d):
            step = 0.0
            for c in range(a, d):
                for b in range(c + 1):
                    step += information[c * d + a] * information[c * d + b] * slopes[b]
            shape[a] += _clipped(step, 0.5)


@routine
def _step_effects(cell: CellBuffers, block: Block, t: int, work: Any) -> None:
    """As for a shared mean, since the adjusters' terms are whitened."""
    h, count, unit = header(cell.spec), block.n_components, block.row_weight
    effects, slopes, q = effects_of(cell, count, 0), effect_slopes(cell, count), h.q
    loading = params_of(cell, count, 0).loading
    rows = unit + _sum(cell, count, 0, 1, component_stats(h.n_items, q) - 1)
    fill(work, q, 0.0)
    for j in range(h.n_items):
        at = j * h.n_adjusters + t
        slopes[at] -= unit * _EFFECT * effects[at]
        for c in range(q):
            work[c] += slopes[at] * loading[j * q + c]
    for j in range(h.n_items):
        at = j * h.n_adjusters + t
        step = slopes[at] / (_information(cell, count, 0, 1, j * (LOADING + q)) + unit * _EFFECT)
        for c in range(q * h.shared_loading):
            step += work[c] * loading[j * q + c] / rows
        effects[at] += _clipped(step, 0.5)


@helper
def _rescaled(variance: float, log_slope: float, rows: float) -> float:
    """EM's step for a variance, from the derivative in its logarithm."""
    return variance * min(max(1 + 2 * log_slope / rows, 0.2), 5.0)


@routine
def _step_traits(cell: CellBuffers, block: Block, r: int) -> None:
    """Step the components' means on trait r, or with r = q their log-variances.

    The steps sum to zero: a change in all components is the job of the items' parameters.
    """
    h, count, unit = header(cell.spec), block.n_components, block.row_weight
    size, of_mean = component_stats(h.n_items, h.q), r < h.q
    prior, free_steps, reach = _TRAIT_MEAN if of_mean else _TRAIT_LOG_VARIANCE, 0.0, 0.0
    for stage in range(2):
        for k in range(count):
            theta, sums = (
                params_of(cell, count, k),
                view(cell.stats, (k + 1) * size - h.q - 2, h.q + 2),
            )
            value = view(theta.trait_mean, r, 1) if of_mean else theta.trait_log_variance
            variance, information = math.exp(theta.trait_log_variance[0]), unit * (prior + 1)
            for c in range(r if of_mean else 0, r + 1 if of_mean else h.q):
                measured = 0.0  # the items' precision about the trait, over that of its prior
                for j in range(h.n_items):
                    precision = cell.stats[k * size + j * (LOADING + h.q) + PRECISION]
                    measured += variance * precision * theta.loading[j * h.q + c] ** 2
                seen = measured / (measured + sums[h.q + 1] + unit)
                information += sums[h.q + 1] * (seen / variance if of_mean else 0.5 * seen)
            step = _clipped((sums[r] - unit * prior * value[0]) / information, 1.0)
            if stage:
                value[0] += step - free_steps / (reach * information)
            else:
                free_steps, reach = free_steps + step, reach + 1 / information


@cell_kernel
def update(cell: CellBuffers, block: Block) -> int:
    h, count, unit = header(cell.spec), block.n_components, block.row_weight
    p, q = h.n_items, h.q
    start = work_start(p, q, count)
    work, steps = view(cell.scratch, start, 64 + q), view(cell.scratch, start + 64 + q, (q + 1) * p)
    for j in range(p):
        if item_row(cell.spec, j).degree:
            _step_shape(cell, block, j, work)
    for t in range(h.n_adjusters):
        _step_effects(cell, block, t, work)
    first = params_of(cell, count, 0)
    for k in range(count):
        theta = params_of(cell, count, k)
        for r in range(-1, q):
            out = view(steps, (r + 1) * p, p)
            if k and (h.shared_mean if r < 0 else h.shared_loading):
                fill(out, p, 0.0)
            else:
                _step_vector(cell, block, k, r, work, out)
        for j in range(p):
            theta.mean[j] += steps[j]
            for r in range(q):
                theta.loading[j * q + r] += steps[(r + 1) * p + j]
            if item_row(cell.spec, j).n_segments > 2 and not (k and h.shared_variance):
                at, variance = j * (LOADING + q), theta.variance[j]
                slope = variance * _sum(cell, count, k, h.shared_variance, at + VARIANCE)
                slope += 0.5 * unit * (PRIOR_VARIANCE / variance - 1)
                rows = variance * _information(cell, count, k, h.shared_variance, at)
                theta.variance[j] = _rescaled(variance, slope, rows + 2 * unit)
    for r in range(0 if h.free_trait_mean else q, q + h.free_trait_log_variance):
        _step_traits(cell, block, r)
    for k in range(count):
        theta = params_of(cell, count, k)
        copy(theta.shape, first.shape, p * DEGREE)
        copy(effects_of(cell, count, k), effects_of(cell, count, 0), p * h.n_adjusters)
        copy(theta.mean, first.mean, p * h.shared_mean)
        copy(theta.variance, first.variance, p * h.shared_variance)
        copy(theta.loading, first.loading, p * q * h.shared_loading)
    return 0
