"""The compiled EM driver: a fused pass over blocks of rows, and accelerated iteration.

It knows cells only through `kernels/protocol.py`. Rows are cut into chunks that depend
on the problem alone, and the chunks' sums are added in order, so no result depends on the
number of threads.
"""

import math
from typing import Any, NamedTuple

from numba import types

from multimix.kernels.buffers import call, copy, fill, helper, round_up, routine, view
from multimix.kernels.caching import kernel
from multimix.kernels.lanes import WIDE, exp, if_equal, if_less, load_wide, log, store, total, wide
from multimix.kernels.protocol import BLOCK, Block, CellBuffers

# A row of the plan per part, and a last row that holds the total sizes.
PREPARE, DENSITY, ACCUMULATE, UPDATE = range(4)
SPEC, CONSTANTS, PARAMS, DERIVED, SCRATCH, STATS, CLOSED_FORM, PLAN_WIDTH = range(4, 12)

# A run is this header, the clusters' sizes, then the best, trial and next parameters.
LOG_LIKELIHOOD, PASSES, STATUS, FLOORED, HEADER = 0, 1, 2, 3, 10
_PHASE, _TRIAL_FLOORED, _CYCLE_START, _STEP, _STEP_LIMIT, _AWAITED = range(4, HEADER)
RUNNING, CONVERGED, FAILED = 0, 1, 2
_ANCHOR, _PLAIN, _EXTRAPOLATED = range(3)

_LABEL_DOUBT = 1e-3  # a start's share for other clusters; a probability of zero never recovers


class Job(NamedTuple):
    plan: Any
    specs: Any
    constants: Any
    derived: Any
    scratch: Any  # the parts' scratch, then `by_cluster`
    values: Any
    codes: Any
    weights: Any
    n_parts: int
    n_clusters: int
    stride: int
    chunk_rows: int
    row_weight: float


_F, _I, _SHORT, _INT = types.float64[::1], types.int64[::1], types.int16[::1], types.int64
_JOB = types.Tuple([_I, _I, _F, _F, _F, _F, _SHORT, _F, _INT, _INT, _INT, types.float64])


@helper
def _whole(array: Any) -> Any:
    return view(array, 0, array.size)


@helper
def _job(raw: Any) -> Job:
    arrays = (_whole(raw[0]), _whole(raw[1]), _whole(raw[2]), _whole(raw[3]), _whole(raw[4]))
    table = (_whole(raw[5]), _whole(raw[6]), _whole(raw[7]))
    return Job(*(arrays + table + (raw[8], raw[9], raw[7].size, raw[10], raw[11])))


@helper
def _size(job: Job, what: int) -> int:
    return job.plan[job.n_parts * PLAN_WIDTH + what]


@helper
def _own(job: Job, part: int, what: int, buffer: Any) -> Any:
    start = job.plan[part * PLAN_WIDTH + what]
    return view(buffer, start, job.plan[(part + 1) * PLAN_WIDTH + what] - start)


@helper
def _by_cluster(job: Job) -> Any:
    return view(job.scratch, _size(job, SCRATCH), round_up(job.n_clusters, 4) * BLOCK)


@helper
def _block(job: Job, start: int, detailed: int) -> Block:
    rows = min(BLOCK, job.stride - start)
    return Block(
        job.values,
        job.codes,
        _by_cluster(job),
        job.stride,
        start,
        rows,
        job.n_clusters,
        detailed,
        job.row_weight,
    )


@routine
def _run(job: Job, step: int, first: int, last: int, params: Any, stats: Any, block: Block) -> int:
    """Call one kernel of each part from `first` to `last`."""
    flags = 0
    for part in range(first, last):
        cell = CellBuffers(
            _own(job, part, SPEC, job.specs),
            _own(job, part, CONSTANTS, job.constants),
            _own(job, part, PARAMS, params),
            _own(job, part, DERIVED, job.derived),
            _own(job, part, SCRATCH, job.scratch),
            _own(job, part, STATS, stats),
        )
        flags |= call(job.plan[part * PLAN_WIDTH + step], (cell, block))
    return flags


@helper
def _run_all(job: Job, step: int, params: Any, stats: Any, block: Block) -> int:
    return _run(job, step, 0, job.n_parts, params, stats, block)


@routine
def _expect(job: Job, params: Any, stats: Any, block: Block, row_likelihoods: Any) -> float:
    """Leave weighted responsibilities in the block, and return its log-likelihood."""
    out, likelihood = block.by_cluster, wide(0.0)
    fill(out, job.n_clusters * BLOCK, 0.0)
    _run_all(job, DENSITY, params, stats, block)
    for i in range(0, block.rows, WIDE):
        largest, mass = load_wide(out, i), wide(0.0)
        for at in range(BLOCK + i, job.n_clusters * BLOCK, BLOCK):
            largest = if_less(largest, load_wide(out, at), load_wide(out, at), largest)
        for at in range(i, job.n_clusters * BLOCK, BLOCK):
            gap = load_wide(out, at) - largest
            odds = if_less(gap, -200.0, 0.0, exp(gap))  # subnormal numbers are slow
            store(out, at, odds)
            mass += odds
        weight, own = load_wide(job.weights, block.start + i), largest + log(mass) + mass * 0.0
        store(row_likelihoods, i, own)
        likelihood += weight * own
        share = weight / mass
        for at in range(i, job.n_clusters * BLOCK, BLOCK):
            store(out, at, load_wide(out, at) * share)
    return total(likelihood)


@helper
def _spare(job: Job) -> Any:
    return view(job.scratch, _size(job, SCRATCH) + round_up(job.n_clusters, 4) * BLOCK, BLOCK)


@routine
def _sum_chunks(job: Job, params: Any, sums: Any, first: int, step: int) -> None:
    """Each chunk's row of `sums` gets its statistics, then its log-likelihood."""
    size = _size(job, STATS)
    for chunk in range(first, (job.stride + job.chunk_rows - 1) // job.chunk_rows, step):
        stats = view(sums, chunk * (size + 8), size + 8)
        fill(stats, size + 1, 0.0)
        for start in range(
            chunk * job.chunk_rows, min((chunk + 1) * job.chunk_rows, job.stride), BLOCK
        ):
            block = _block(job, start, 0)
            stats[size] += _expect(job, params, stats, block, _spare(job))
            _run_all(job, ACCUMULATE, params, stats, block)


@kernel(_JOB, _F, _F, _INT, _INT)
def sum_chunks(raw: Any, params: Any, sums: Any, first: int, step: int) -> None:
    _sum_chunks(_job(raw), _whole(params), _whole(sums), first, step)


@kernel(_JOB, _F, _F, _F, _F, _F, _INT, _INT, types.boolean)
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
    job, theta, stats = _job(raw), _whole(params), _whole(sums)
    if prepare:
        _run_all(job, PREPARE, theta, stats, _block(job, job.stride, 0))
    for start in range(first, last, BLOCK):
        block = _block(job, start, min(scratches.size, 1))
        out = view(likelihoods, start, block.rows) if likelihoods.size else _spare(job)
        _expect(job, theta, stats, block, out)
        for i in range(block.rows if posterior.size else 0):
            row = view(posterior, (start + i) * job.n_clusters, job.n_clusters)
            for k in range(job.n_clusters):
                row[k] = block.by_cluster[k * BLOCK + i]
        if scratches.size:
            size = _size(job, SCRATCH)
            copy(view(scratches, start // BLOCK * size, size), job.scratch, size)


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
def _advance(job: Job, run: Any, stats: Any, positive: Any, tolerance: float) -> None:
    """Take in a pass at the trial parameters, and set the next trial."""
    size, likelihood = _size(job, PARAMS), stats[_size(job, STATS)]
    best = view(run, HEADER + job.n_clusters, size)
    trial = view(run, HEADER + job.n_clusters + size, size)
    following = view(run, HEADER + job.n_clusters + 2 * size, size)
    gain = likelihood - run[LOG_LIKELIHOOD]
    run[PASSES] += 1
    if run[_PHASE] == _EXTRAPOLATED:
        if not gain >= 0:
            copy(trial, following, size)
            run[_PHASE] = _ANCHOR
            run[_STEP_LIMIT] = max(2.0, min(run[_STEP], run[_STEP_LIMIT]) / 2)
            return
        if run[_STEP] >= run[_STEP_LIMIT]:
            run[_STEP_LIMIT] *= 4
    elif not math.isfinite(likelihood):
        run[STATUS] = FAILED
        return
    run[LOG_LIKELIHOOD], run[FLOORED] = likelihood, run[_TRIAL_FLOORED]
    copy(view(run, HEADER, job.n_clusters), stats, job.n_clusters)
    copy(following, trial, size)
    _run_all(job, UPDATE, following, stats, _block(job, job.stride, 0))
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
    if tolerance > 0 and max(to_come, likelihood - run[_CYCLE_START]) < tolerance:
        run[STATUS] = CONVERGED
    run[_CYCLE_START], run[_STEP] = likelihood, step
    _extrapolate(run, best, trial, following, positive, size)


@kernel(_JOB, _F, _I, _F, _F, _INT, _INT, types.float64)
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
    job, stats = _job(raw), _whole(sums)
    size, row = _size(job, PARAMS), _size(job, STATS) + 8
    length, n_chunks, external = HEADER + job.n_clusters + 3 * size, sums.size // row, budget == 0
    for at in range(chosen.size):
        run = view(runs, chosen[at] * length, length)
        trial = view(run, length - 2 * size, size)
        if run[PASSES] == 0:
            run[LOG_LIKELIHOOD] = run[_CYCLE_START] = -math.inf
            run[_STEP_LIMIT] = 4.0
        while run[STATUS] == RUNNING and run[PASSES] < limit and (external or budget > 0):
            if not run[_AWAITED]:
                empty = _block(job, job.stride, 0)
                run[_TRIAL_FLOORED] = _run_all(job, PREPARE, trial, stats, empty)
                if external:
                    run[_AWAITED] = 1
                    return
                _sum_chunks(job, trial, stats, 0, 1)
                budget -= 1
            run[_AWAITED] = 0
            for chunk in range(1, n_chunks):
                for i in range(row - 7):
                    stats[i] += stats[chunk * row + i]
            _advance(job, run, stats, _whole(positive), tolerance)


@routine
def _given_pass(
    job: Job, part: int, params: Any, stats: Any, labels: Any, shares: Any, soft: bool
) -> float:
    """One part's expected log-likelihood and statistics under fixed responsibilities."""
    expected, doubt = wide(0.0), _LABEL_DOUBT / job.n_clusters
    for start in range(0, job.stride, BLOCK):
        block = _block(job, start, 0)
        out = block.by_cluster
        fill(out, job.n_clusters * BLOCK, 0.0)
        _run(job, DENSITY, part, part + 1, params, stats, block)
        for k in range(job.n_clusters):
            for i in range(0, block.rows, WIDE):
                if soft:
                    share = load_wide(shares, k * job.stride + start + i)
                else:
                    share = (
                        if_equal(load_wide(labels, start + i), k, 1.0 - _LABEL_DOUBT, 0.0) + doubt
                    )
                share *= load_wide(job.weights, start + i)
                expected += share * load_wide(out, k * BLOCK + i)
                store(out, k * BLOCK + i, share)
        _run(job, ACCUMULATE, part, part + 1, params, stats, block)
    return total(expected)


@kernel(_JOB, _F, _F, _SHORT, _F, _F, _INT, types.float64)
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
    job, stats = _job(raw), _whole(sums)
    size, empty = _size(job, PARAMS), _block(job, job.stride, 0)
    soft = shares.size > 0
    for which in range(params.size // size):
        theta = view(params, which * size, size)
        own_labels = _whole(labels) if soft else view(labels, which * job.stride, job.stride)
        for part in range(job.n_parts):
            updates = 1 if job.plan[part * PLAN_WIDTH + CLOSED_FORM] else limit
            last, n_stats = (
                -math.inf,
                job.plan[(part + 1) * PLAN_WIDTH + STATS] - job.plan[part * PLAN_WIDTH + STATS],
            )
            for done in range(updates + min(scores.size, 1)):
                floored = _run(job, PREPARE, part, part + 1, theta, stats, empty)
                fill(_own(job, part, STATS, stats), n_stats, 0.0)
                expected = _given_pass(job, part, theta, stats, own_labels, _whole(shares), soft)
                if scores.size:
                    scores[2 * part], scores[2 * part + 1] = expected, floored
                if done == updates or expected - last < tolerance:
                    break
                last = expected
                _run(job, UPDATE, part, part + 1, theta, stats, empty)
