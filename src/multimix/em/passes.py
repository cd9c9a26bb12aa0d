"""The compiled EM driver: a fused pass over blocks of rows, and accelerated iteration.

It knows cells only through `kernels/protocol.py`. Rows are cut into chunks that depend
on the problem alone, and the chunks' sums are added in order, so no result depends on the
number of threads.
"""

import math
from typing import Any, NamedTuple

from numba import types

from multimix.kernels.buffers import call, copy, fill, helper, round_up, routine, view, whole
from multimix.kernels.caching import kernel
from multimix.kernels.lanes import (
    WIDE,
    exp,
    if_equal,
    if_less,
    larger,
    load_wide,
    log,
    store,
    total,
    wide,
)
from multimix.kernels.protocol import BLOCK, Block, CellBuffers

# A row of the plan per part, and a last row that holds the total sizes. LEFT is the scratch that
# Python may read.
PREPARE, DENSITY, ACCUMULATE, UPDATE = range(4)
SPEC, CONSTANTS, PARAMS, DERIVED, SCRATCH, STATS, LEFT, CLOSED_FORM, PLAN_WIDTH = range(4, 13)

# A run is this header, the components' sizes, then the best, trial and next parameters.
# The objective is the log-likelihood plus the parts' log-priors.
LOG_LIKELIHOOD, OBJECTIVE, PASSES, STATUS, FLOORED, HEADER = 0, 1, 2, 3, 4, 13
_PHASE, _TRIAL_FLOORED, _TRIAL_PRIOR, _CYCLE_START, _STEP, _STEP_LIMIT = range(5, 11)
_AWAITED, _HALVINGS = range(11, HEADER)
_MOST_HALVINGS = 20
RUNNING, CONVERGED, FAILED = 0, 1, 2
_ANCHOR, _PLAIN, _EXTRAPOLATED = range(3)

_LABEL_DOUBT = 1e-3  # a start's share for other components, since EM cannot raise a zero


class Workspace(NamedTuple):
    plan: Any
    specs: Any
    constants: Any
    derived: Any
    scratch: Any  # the parts' scratch, then `by_component`
    values: Any
    codes: Any
    weights: Any
    n_parts: int
    n_components: int
    stride: int
    chunk_rows: int
    row_weight: float


_F, _I, _SHORT, _INT = types.float64[::1], types.int64[::1], types.int16[::1], types.int64
_WORKSPACE = types.Tuple([_I, _I, _F, _F, _F, _F, _SHORT, _F, _INT, _INT, _INT, types.float64])


@helper
def _workspace(raw: Any) -> Workspace:
    arrays = (whole(raw[0]), whole(raw[1]), whole(raw[2]), whole(raw[3]), whole(raw[4]))
    table = (whole(raw[5]), whole(raw[6]), whole(raw[7]))
    return Workspace(*(arrays + table + (raw[8], raw[9], raw[7].size, raw[10], raw[11])))


@helper
def _size(work: Workspace, what: int) -> int:
    return work.plan[work.n_parts * PLAN_WIDTH + what]


@helper
def _part_of(work: Workspace, part: int, what: int, buffer: Any) -> Any:
    start = work.plan[part * PLAN_WIDTH + what]
    return view(buffer, start, work.plan[(part + 1) * PLAN_WIDTH + what] - start)


@helper
def _by_component(work: Workspace) -> Any:
    return view(work.scratch, _size(work, SCRATCH), round_up(work.n_components, 4) * BLOCK)


@helper
def _block(work: Workspace, start: int, detailed: int) -> Block:
    rows = min(BLOCK, work.stride - start)
    return Block(
        work.values,
        work.codes,
        _by_component(work),
        work.stride,
        start,
        rows,
        work.n_components,
        detailed,
        work.row_weight,
    )


@routine
def _run(
    work: Workspace, step: int, first: int, last: int, params: Any, stats: Any, block: Block
) -> int:
    """Call one kernel of each part from `first` to `last`."""
    flags = 0
    for part in range(first, last):
        cell = CellBuffers(
            _part_of(work, part, SPEC, work.specs),
            _part_of(work, part, CONSTANTS, work.constants),
            _part_of(work, part, PARAMS, params),
            _part_of(work, part, DERIVED, work.derived),
            _part_of(work, part, SCRATCH, work.scratch),
            _part_of(work, part, STATS, stats),
        )
        flags |= call(work.plan[part * PLAN_WIDTH + step], (cell, block))
    return flags


@helper
def _run_all(work: Workspace, step: int, params: Any, stats: Any, block: Block) -> int:
    return _run(work, step, 0, work.n_parts, params, stats, block)


@helper
def _prepare(work: Workspace, first: int, last: int, params: Any, stats: Any) -> tuple[int, float]:
    """Whether any of these parts is on a floor, and the sum of their log-priors."""
    empty = _block(work, work.stride, 0)
    empty.by_component[0] = 0.0
    floored = _run(work, PREPARE, first, last, params, stats, empty)
    return floored, empty.by_component[0]


@routine
def _expect(work: Workspace, params: Any, stats: Any, block: Block, row_likelihoods: Any) -> float:
    """Leave weighted responsibilities in the block, and return its log-likelihood."""
    out, likelihood = block.by_component, wide(0.0)
    fill(out, work.n_components * BLOCK, 0.0)
    _run_all(work, DENSITY, params, stats, block)
    for i in range(0, block.rows, WIDE):
        largest, mass = load_wide(out, i), wide(0.0)
        for at in range(BLOCK + i, work.n_components * BLOCK, BLOCK):
            largest = larger(load_wide(out, at), largest)
        for at in range(i, work.n_components * BLOCK, BLOCK):
            gap = load_wide(out, at) - largest
            odds = if_less(gap, -200.0, 0.0, exp(gap))  # subnormal numbers are slow
            store(out, at, odds)
            mass += odds
        weight, by_row = load_wide(work.weights, block.start + i), largest + log(mass) + mass * 0.0
        store(row_likelihoods, i, by_row)
        likelihood += weight * by_row
        share = weight / mass
        for at in range(i, work.n_components * BLOCK, BLOCK):
            store(out, at, load_wide(out, at) * share)
    return total(likelihood)


@helper
def _spare(work: Workspace) -> Any:
    return view(work.scratch, _size(work, SCRATCH) + round_up(work.n_components, 4) * BLOCK, BLOCK)


@routine
def _sum_chunks(work: Workspace, params: Any, sums: Any, first: int, step: int) -> None:
    """Each chunk's row of `sums` gets its statistics, then its log-likelihood."""
    size = _size(work, STATS)
    for chunk in range(first, (work.stride + work.chunk_rows - 1) // work.chunk_rows, step):
        stats = view(sums, chunk * (size + 8), size + 8)
        fill(stats, size + 1, 0.0)
        for start in range(
            chunk * work.chunk_rows, min((chunk + 1) * work.chunk_rows, work.stride), BLOCK
        ):
            block = _block(work, start, 0)
            stats[size] += _expect(work, params, stats, block, _spare(work))
            _run_all(work, ACCUMULATE, params, stats, block)


@kernel(_WORKSPACE, _F, _F, _INT, _INT)
def sum_chunks(raw: Any, params: Any, sums: Any, first: int, step: int) -> None:
    _sum_chunks(_workspace(raw), whole(params), whole(sums), first, step)


@kernel(_WORKSPACE, _F, _F, _F, _F, _F, _INT, _INT, types.boolean)
def score_rows(
    raw: Any,
    params: Any,
    sums: Any,
    likelihoods: Any,
    posterior: Any,
    scratches: Any,
    first: int,
    last: int,
    prepare: bool,
) -> None:
    """For rows `first` to `last`, fill those of the three outputs that are not empty."""
    work, theta, stats = _workspace(raw), whole(params), whole(sums)
    if prepare:
        _prepare(work, 0, work.n_parts, theta, stats)
    for start in range(first, last, BLOCK):
        block = _block(work, start, min(scratches.size, 1))
        out = view(likelihoods, start, block.rows) if likelihoods.size else _spare(work)
        _expect(work, theta, stats, block, out)
        for i in range(block.rows if posterior.size else 0):
            row = view(posterior, (start + i) * work.n_components, work.n_components)
            for k in range(work.n_components):
                row[k] = block.by_component[k * BLOCK + i]
        for part in range(work.n_parts if scratches.size else 0):
            size = _size(work, LEFT)
            left = _part_of(work, part, LEFT, view(scratches, start // BLOCK * size, size))
            count = work.plan[(part + 1) * PLAN_WIDTH + LEFT] - work.plan[part * PLAN_WIDTH + LEFT]
            copy(left, _part_of(work, part, SCRATCH, work.scratch), count)


@routine
def _extrapolate(run: Any, best: Any, trial: Any, following: Any, positive: Any, size: int) -> None:
    """SQUAREM (Varadhan and Roland 2008) from three successive EM iterates."""
    step = min(run[_STEP], run[_STEP_LIMIT])
    run[_PHASE] = _EXTRAPOLATED if step > 1.2 else _PLAIN
    for i in range(size):
        a, b, c = best[i], trial[i], following[i]
        best[i], trial[i] = b, c
        if step > 1.2:
            trial[i] = a + 2 * step * (b - a) + step * step * (c - 2 * b + a)
            if positive[i]:  # a value that nears zero too fast takes long to come back
                trial[i] = max(trial[i], 0.1 * c)


@routine
def _advance(work: Workspace, run: Any, stats: Any, positive: Any, tolerance: float) -> None:
    """Take in a pass at the trial parameters, and set the next trial."""
    size, likelihood = _size(work, PARAMS), stats[_size(work, STATS)]
    objective = likelihood + run[_TRIAL_PRIOR]
    best = view(run, HEADER + work.n_components, size)
    trial = view(run, HEADER + work.n_components + size, size)
    following = view(run, HEADER + work.n_components + 2 * size, size)
    gain = objective - run[OBJECTIVE]
    run[PASSES] += 1
    if run[_PHASE] == _EXTRAPOLATED:
        if not gain >= 0:
            copy(trial, following, size)
            run[_PHASE] = _ANCHOR
            run[_STEP_LIMIT] = max(2.0, min(run[_STEP], run[_STEP_LIMIT]) / 2)
            return
        if run[_STEP] >= run[_STEP_LIMIT]:
            run[_STEP_LIMIT] *= 4
    elif run[PASSES] > 1 and not gain > -1e-11 * abs(objective) and run[_HALVINGS] < _MOST_HALVINGS:
        # An M-step without a closed form can overshoot: try half of it.
        for i in range(size):
            trial[i] = 0.5 * (best[i] + trial[i])
        run[_PHASE], run[_HALVINGS] = _ANCHOR, run[_HALVINGS] + 1
        return
    elif not math.isfinite(objective):
        run[STATUS] = FAILED
        return
    run[_HALVINGS] = 0
    run[LOG_LIKELIHOOD], run[OBJECTIVE] = likelihood, objective
    run[FLOORED] = run[_TRIAL_FLOORED]
    copy(view(run, HEADER, work.n_components), stats, work.n_components)
    copy(following, trial, size)
    _run_all(work, UPDATE, following, stats, _block(work, work.stride, 0))
    if run[_PHASE] != _PLAIN:
        copy(best, trial, size)
        copy(trial, following, size)
        run[_PHASE] = _PLAIN if run[_PHASE] == _ANCHOR else _ANCHOR
        return
    speed, bend = 0.0, 1e-300
    for i in range(size):
        speed += (trial[i] - best[i]) ** 2
        bend += (following[i] - 2 * trial[i] + best[i]) ** 2
    step = min(math.sqrt(speed / bend), 1e4)
    # The step estimates 1 / (1 - rate of convergence): how many such gains are still to come.
    to_come = gain * max(step, run[_STEP])
    if tolerance > 0 and max(to_come, objective - run[_CYCLE_START]) < tolerance:
        run[STATUS] = CONVERGED
    run[_CYCLE_START], run[_STEP] = objective, step
    _extrapolate(run, best, trial, following, positive, size)


@kernel(_WORKSPACE, _F, _I, _F, _F, _INT, _INT, types.float64)
def iterate(
    raw: Any,
    runs: Any,
    chosen: Any,
    sums: Any,
    positive: Any,
    limit: int,
    budget: int,
    tolerance: float,
) -> None:
    """Carry the chosen runs on to `limit` passes each, spending at most `budget` in all.

    With no budget the caller makes the pass: this returns with the trial prepared, and the
    next call takes in what `sum_chunks` left in `sums`.
    """
    work, stats = _workspace(raw), whole(sums)
    size, row = _size(work, PARAMS), _size(work, STATS) + 8
    length, n_chunks, external = (
        HEADER + work.n_components + 3 * size,
        sums.size // row,
        budget == 0,
    )
    for at in range(chosen.size):
        run = view(runs, chosen[at] * length, length)
        trial = view(run, length - 2 * size, size)
        if run[PASSES] == 0:
            run[LOG_LIKELIHOOD] = run[OBJECTIVE] = run[_CYCLE_START] = -math.inf
            run[_STEP_LIMIT] = 4.0
        while run[STATUS] == RUNNING and run[PASSES] < limit and (external or budget > 0):
            if not run[_AWAITED]:
                run[_TRIAL_FLOORED], run[_TRIAL_PRIOR] = _prepare(
                    work, 0, work.n_parts, trial, stats
                )
                if external:
                    run[_AWAITED] = 1
                    return
                _sum_chunks(work, trial, stats, 0, 1)
                budget -= 1
            run[_AWAITED] = 0
            for chunk in range(1, n_chunks):
                for i in range(row - 7):
                    stats[i] += stats[chunk * row + i]
            _advance(work, run, stats, whole(positive), tolerance)


@routine
def _given_pass(
    work: Workspace, part: int, params: Any, stats: Any, labels: Any, shares: Any, soft: bool
) -> float:
    """One part's expected log-likelihood and statistics under fixed responsibilities."""
    expected, doubt = wide(0.0), _LABEL_DOUBT / work.n_components
    for start in range(0, work.stride, BLOCK):
        block = _block(work, start, 0)
        out = block.by_component
        fill(out, work.n_components * BLOCK, 0.0)
        _run(work, DENSITY, part, part + 1, params, stats, block)
        for k in range(work.n_components):
            for i in range(0, block.rows, WIDE):
                if soft:
                    share = load_wide(shares, k * work.stride + start + i)
                else:
                    share = (
                        if_equal(load_wide(labels, start + i), k, 1.0 - _LABEL_DOUBT, 0.0) + doubt
                    )
                share *= load_wide(work.weights, start + i)
                expected += share * load_wide(out, k * BLOCK + i)
                store(out, k * BLOCK + i, share)
        _run(work, ACCUMULATE, part, part + 1, params, stats, block)
    return total(expected)


@kernel(_WORKSPACE, _F, _F, _SHORT, _F, _F, _INT, types.float64)
def fit_given(
    raw: Any,
    params: Any,
    sums: Any,
    labels: Any,
    shares: Any,
    scores: Any,
    limit: int,
    tolerance: float,
) -> None:
    """Fit each part on its own to fixed responsibilities: `shares`, or else `labels`.

    `params` may hold several sets of parameters, one per set of labels. If `scores` is not
    empty, it gets each part's expected log-likelihood and whether it is on the floor.
    """
    work, stats = _workspace(raw), whole(sums)
    size, empty = _size(work, PARAMS), _block(work, work.stride, 0)
    soft = shares.size > 0
    for which in range(params.size // size):
        theta = view(params, which * size, size)
        start_labels = whole(labels) if soft else view(labels, which * work.stride, work.stride)
        for part in range(work.n_parts):
            updates = 1 if work.plan[part * PLAN_WIDTH + CLOSED_FORM] else limit
            last, n_stats = (
                -math.inf,
                work.plan[(part + 1) * PLAN_WIDTH + STATS] - work.plan[part * PLAN_WIDTH + STATS],
            )
            for done in range(updates + min(scores.size, 1)):
                floored, prior = _prepare(work, part, part + 1, theta, stats)
                fill(_part_of(work, part, STATS, stats), n_stats, 0.0)
                expected = _given_pass(work, part, theta, stats, start_labels, whole(shares), soft)
                if scores.size:
                    scores[2 * part], scores[2 * part + 1] = expected, floored
                if done == updates or expected + prior - last < tolerance:
                    break
                last = expected + prior
                _run(work, UPDATE, part, part + 1, theta, stats, empty)
