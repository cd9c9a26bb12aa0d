"""Lay a list of parts out in flat buffers, and drive the compiled passes over a table."""

import threading
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, cast

import numpy as np

from multimix.base.threads import spread
from multimix.cells.base import Arrays, Cell, Part
from multimix.data.table import Table, aligned_zeros
from multimix.em import passes
from multimix.kernels.protocol import BLOCK

# Estimated seconds. They decide only how work is shared among threads.
_WORTH_A_THREAD = 2e-4
_BETWEEN_INTERRUPTS = 0.05  # well under a second, since missing values can cost ten times more
_MOST_CHUNKS = 64
_NOTHING = np.empty(0)
_NO_LABELS = np.empty(0, dtype=np.int16)


class Runs:
    """The states of several EM runs, one per row, as `passes` keeps them."""

    def __init__(self, starts: np.ndarray, n_components: int) -> None:
        first, size = passes.HEADER + n_components, starts.shape[1]
        self.states = np.zeros((len(starts), first + 3 * size))
        self.states[:, first + size : first + 2 * size] = starts
        self.params = self.states[:, first : first + size]
        self.trials = self.states[:, first + size : first + 2 * size]
        self.sizes = self.states[:, passes.HEADER : first]
        self.log_likelihood = self.states[:, passes.LOG_LIKELIHOOD]
        self.objective = self.states[:, passes.OBJECTIVE]
        self.passes = self.states[:, passes.PASSES]
        self.status = self.states[:, passes.STATUS]
        self.floored = self.states[:, passes.FLOORED]

    def unfinished(self, among: np.ndarray, limit: int) -> np.ndarray:
        return among[(self.status[among] == passes.RUNNING) & (self.passes[among] < limit)]


class Engine:
    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = tuple(parts)
        self.n_components = parts[0].n_components
        rows, at = [], [0] * 7
        layouts = [part.compiled_layout for part in parts]
        for part, (addresses, layout) in zip(parts, layouts, strict=True):
            rows.append([*addresses, *at, part.closed_form])
            lines = [-(-size // 8) * 8 for size in layout[2:5]]
            sizes = [len(layout.spec), len(layout.constants), len(part.start), *lines]
            sizes.append(layout.scratch - layout.private)
            at = [start + size for start, size in zip(at, sizes, strict=True)]
        self._plan = np.array([*rows, [0, 0, 0, 0, *at, 0]], dtype=np.int64)
        _, _, self.n_slots, self._n_derived, self._n_scratch, self._n_stats, self._n_left = at
        self._inputs = (
            self._plan.ravel(),
            np.fromiter(chain.from_iterable(layout.spec for _, layout in layouts), np.int64),
            np.fromiter(chain.from_iterable(layout.constants for _, layout in layouts), float),
        )
        self._row_cost = 20 * self.n_components + sum(
            part.cost * (end - start)
            for part, (start, end) in zip(
                parts, pairwise(self._plan[:, passes.STATS].tolist()), strict=True
            )
        )
        self._buffers = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.parts,)

    @property
    def cells(self) -> tuple[Cell, ...]:
        """The parts after the membership model."""
        return cast(tuple[Cell, ...], self.parts[1:])

    @property
    def saturated(self) -> bool:
        return all(cell.saturated for cell in self.cells)

    @cached_property
    def rows_needed(self) -> int:
        """The fewest rows that a component can have."""
        return max(1, *(cell.rows_needed for cell in self.cells)) if self.n_components > 1 else 0

    def arranged(self, table: Table) -> Table:
        """The table sorted so that rows which share a sweep in the widest cells share a block."""
        cells = sorted(self.cells, key=lambda cell: -len(cell.numeric))
        columns = [
            c
            for cell in cells
            if len(cell.columns) > 1
            for c in cell.numeric
            if c.kind == "measured"
        ]
        return table.grouped(columns) if columns else table

    @cached_property
    def start(self) -> np.ndarray:
        return np.concatenate([part.start for part in self.parts])

    @cached_property
    def _positive(self) -> np.ndarray:
        return np.concatenate([part.positive for part in self.parts])

    @cached_property
    def slots(self) -> list[slice]:
        """Where each part's parameters are."""
        return self._slices(passes.PARAMS)

    def _slices(self, what: int) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self._plan[:, what].tolist())]

    def unpack(self, params: np.ndarray) -> list[Arrays]:
        return [
            part.unpack(params[where]) for part, where in zip(self.parts, self.slots, strict=True)
        ]

    def pack(self, arrays: Sequence[Arrays]) -> np.ndarray:
        pairs = zip(self.parts, arrays, strict=True)
        return np.concatenate([part.pack(named) for part, named in pairs])

    def pass_seconds(self, table: Table) -> float:
        return table.n_rows * self._row_cost * 1e-10

    def _chunk_rows(self, table: Table) -> int:
        room = (table.values.size + table.codes.size // 4) // (4 * self._n_stats)
        count = min(_MOST_CHUNKS, max(room, 2), int(self.pass_seconds(table) / 1e-4))
        return -(-len(table.weights) // (BLOCK * max(1, count - count % 2))) * BLOCK

    def _workspace(
        self, table: Table, chunk_rows: int = 0, derived: np.ndarray | None = None
    ) -> Any:
        """What every compiled entry takes first, with this thread's buffers."""
        buffers = self._buffers
        if not hasattr(buffers, "derived"):
            by_component = (-(-self.n_components // 4) * 4 + 1) * BLOCK
            (whole,) = aligned_zeros(1, self._n_derived + self._n_scratch + by_component)
            buffers.derived, buffers.scratch = whole[: self._n_derived], whole[self._n_derived :]
        return (
            *self._inputs,
            buffers.derived if derived is None else derived,
            buffers.scratch,
            table.values.ravel(),
            table.codes.ravel(),
            table.weights,
            len(self.parts),
            self.n_components,
            chunk_rows,
            table.row_weight,
        )

    def _sums(self, n_chunks: int = 1) -> np.ndarray:
        return np.empty(n_chunks * (self._n_stats + 8))

    def shares(self, count: int, seconds: float, threads: int) -> list[tuple[int, int]]:
        """Cut `count` items into ranges: one per thread, or more to stay interruptible."""
        threads = threads if seconds > _WORTH_A_THREAD else 1
        pieces = min(count, threads * (1 + int(seconds / _BETWEEN_INTERRUPTS)))
        return list(pairwise(count * piece // pieces for piece in range(pieces + 1)))

    def _sum_chunks(self, table: Table, params: np.ndarray, sums: np.ndarray, threads: int) -> None:
        """A pass at parameters that this thread has prepared."""
        chunk_rows, derived = self._chunk_rows(table), self._buffers.derived
        step = len(self.shares(len(sums) // (self._n_stats + 8), self.pass_seconds(table), threads))

        def share(first: int) -> None:
            # Threads take alternate chunks, since rows with many holes lie together and cost more.
            passes.sum_chunks(
                self._workspace(table, chunk_rows, derived), params, sums, first, step
            )

        spread(share, range(step), threads)

    def advance(
        self, table: Table, runs: Runs, chosen: np.ndarray, limit: int, tol: float, threads: int
    ) -> None:
        """Carry the chosen runs on until they converge or have made `limit` passes.

        while some run is unfinished:
            if a pass is long, or runs are too few to fill the threads:
                take one run to its end, with each pass's chunks of rows spread over the threads
            else:
                spread the runs over the threads, each for as many passes as keep Ctrl-C prompt

        Both ways make the same passes and add the same sums in the same order.
        """
        chunk_rows, seconds = self._chunk_rows(table), self.pass_seconds(table)
        n_chunks, tolerance = -(-len(table.weights) // chunk_rows), tol * table.total_weight
        states, positive = runs.states.ravel(), self._positive

        def iterate(group: np.ndarray, sums: np.ndarray, budget: int) -> None:
            work = self._workspace(table, chunk_rows)
            passes.iterate(work, states, group, sums, positive, limit, budget, tolerance)

        while len(active := runs.unfinished(chosen, limit)):
            few = len(active) < threads or len(active) % threads == 1
            if seconds > _BETWEEN_INTERRUPTS or (few and seconds > 3 * _WORTH_A_THREAD):
                one, sums = active[:1], self._sums(n_chunks)
                iterate(one, sums, 0)
                while len(runs.unfinished(one, limit)):
                    self._sum_chunks(table, runs.trials[one[0]], sums, threads)
                    iterate(one, sums, 0)
            else:
                expected = seconds * min(limit, 30)
                budget = int(_BETWEEN_INTERRUPTS / (seconds + 1e-5)) + 1
                ranges = self.shares(len(active), expected * len(active), threads)
                groups = [active[first:last] for first, last in ranges]
                if threads > 1 and expected > 2 * _WORTH_A_THREAD:
                    groups = list(active[:, None])
                spread(lambda g, b=budget: iterate(g, self._sums(n_chunks), b), groups, threads)  # type: ignore[misc]

    def fit_labels(self, table: Table, labels: np.ndarray) -> np.ndarray:
        """Starting parameters for each row of `labels`, (starts, padded rows)."""
        starts, work = np.tile(self.start, len(labels)), self._workspace(table)
        for cell, where in zip(self.cells, self.slots[1:], strict=True):
            features = cell.start_features(table)
            for start, partition in zip(starts.reshape(len(labels), -1), labels, strict=True):
                if features is not None:
                    members = np.eye(self.n_components)[partition] * table.weights[:, None]
                    start[where] = cell.pack(cell.start_params(features, members[: table.n_rows]))
        complete = table.codes.min(initial=0) == 0 and not np.isnan(table.values.min(initial=0))
        updates = 1 if complete else 3  # with missing values, one M-step is not exact
        passes.fit_given(
            work, starts, self._sums(), labels.ravel(), _NOTHING, _NOTHING, updates, 0.0
        )
        return starts.reshape(len(labels), -1)

    def fit_posterior(
        self, table: Table, posterior: np.ndarray, params: np.ndarray, limit: int = 12
    ) -> np.ndarray:
        """Fit each part to fixed responsibilities, in place, from `params`.

        Returns (parts, 2): its expected log-likelihood, and whether it is on the floor.
        """
        shares = np.zeros((self.n_components, len(table.weights)))
        shares[:, : table.n_rows] = posterior.T
        scores = np.empty((len(self.parts), 2))
        work, sums = self._workspace(table), self._sums()
        passes.fit_given(
            work, params, sums, _NO_LABELS, shares.ravel(), scores.ravel(), limit, 0.05
        )
        return scores

    def _score(self, table: Table, params: np.ndarray, threads: int, *outputs: np.ndarray) -> None:
        params, sums, stride = params.copy(), self._sums(), len(table.weights)
        seconds = self.pass_seconds(table)
        alone = seconds < _WORTH_A_THREAD
        passes.score_rows(self._workspace(table), params, sums, *outputs, 0, stride * alone, True)
        if not alone:
            derived = self._buffers.derived

            def score(blocks: tuple[int, int]) -> None:
                rows = blocks[0] * BLOCK, min(blocks[1] * BLOCK, stride)
                passes.score_rows(
                    self._workspace(table, 0, derived), params, sums, *outputs, *rows, False
                )

            spread(score, self.shares(-(-stride // BLOCK), seconds, threads), threads)

    def row_log_likelihoods(self, table: Table, params: np.ndarray, threads: int = 1) -> np.ndarray:
        likelihoods = np.empty(len(table.weights))
        self._score(table, params, threads, likelihoods, _NOTHING, _NOTHING)
        return likelihoods[: table.n_rows]

    def weighted_posterior(self, table: Table, params: np.ndarray, threads: int = 1) -> np.ndarray:
        """(rows, components); each row sums to its weight."""
        posterior = np.empty((len(table.weights), self.n_components))
        self._score(table, params, threads, _NOTHING, posterior.ravel(), _NOTHING)
        return posterior[: table.n_rows]

    def posterior(self, table: Table, params: np.ndarray, threads: int = 1) -> np.ndarray:
        """(rows, components); each row sums to one."""
        unweighted = (table.weights[: table.n_rows] == 1).all()
        table = table if unweighted else table.reweighted(np.ones(1))
        return self.weighted_posterior(table, params, threads)

    def scratches(self, table: Table, params: np.ndarray) -> list[np.ndarray]:
        """What each part's density kernel leaves behind, (blocks, its readable scratch)."""
        kept = np.empty((-(-len(table.weights) // BLOCK), self._n_left))
        self._score(table, params, 1, _NOTHING, _NOTHING, kept.ravel())
        return [kept[:, where] for where in self._slices(passes.LEFT)]

    def gradient(self, table: Table, params: np.ndarray, threads: int = 1) -> np.ndarray:
        """The objective's derivative in each slot, by Fisher's identity."""
        params, sums = params.copy(), self._sums(-(-len(table.weights) // self._chunk_rows(table)))
        passes.score_rows(self._workspace(table), params, sums, *[_NOTHING] * 3, 0, 0, True)
        self._sum_chunks(table, params, sums, threads)
        stats = sums.reshape(-1, self._n_stats + 8)[:, : self._n_stats].sum(axis=0)
        slopes = []
        for part, named, where in zip(
            self.parts, self.unpack(params), self._slices(passes.STATS), strict=True
        ):
            slope = part.gradient(named, stats[where])
            for name, from_prior in part.prior_gradient(named, table.row_weight).items():
                slope[name] = slope[name] + from_prior
            slopes.append(slope)
        return self.pack(slopes)
