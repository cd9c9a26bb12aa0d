"""Search Hunt and Jorgensen's cells, a round of moves at a time, at a fixed number of clusters.

With the responsibilities held fixed, the criterion is a sum over cells, so many candidate cells
are scored in one compiled call and compatible moves are made together. As in EM, a gain there is
a lower bound on the real gain. Moves that just miss are then given a full refit.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from multimix.base.threads import spread
from multimix.em import fitting
from multimix.em.engine import Engine
from multimix.em.fitting import Effort
from multimix.model.mixture import FittedMixture
from multimix.model.spec import CellSpec, ModelSpec
from multimix.selection.moves import Move, Proposer
from multimix.selection.space import Space
from multimix.selection.trials import Trial

_NEAR_MISSES = 6
_NEAR = 4.0  # in parameters' worth of the criterion
_MOST_ROUNDS = 60
_BATCH_VALUES = 10**8  # rows × statistics in one call; it only shares work among threads


class Change(NamedTuple):
    gain: float
    kind: str
    old: tuple[CellSpec, ...]
    new: tuple[CellSpec, ...]


class CellScores:
    """Candidate cells fitted to a model's responsibilities. Lower scores are better."""

    def __init__(self, space: Space, mixture: FittedMixture, threads: int) -> None:
        self.space, self.threads, self.n_components = space, threads, mixture.n_components
        self.posterior = mixture.responsibilities(space.table)
        self.sizes = (
            space.table.weights[: space.table.n_rows] @ self.posterior / space.table.row_weight
        )
        self.allow_floor = mixture.record.health == fitting.ON_FLOOR
        slots = mixture.engine.slots
        self.membership = mixture.params[slots[0]]
        self.params = {
            spec: mixture.params[where]
            for spec, where in zip(mixture.spec.cells, slots[1:], strict=True)
        }
        self.scores: dict[CellSpec, float] = {}

    def add(self, specs: Iterable[CellSpec]) -> None:
        batches: list[list[CellSpec]] = [[]]
        values = 0
        for spec in dict.fromkeys(spec for spec in specs if spec not in self.scores):
            cell = self.space.cell(spec, self.n_components)
            if (
                cell.rows_needed > self.sizes.min() + 0.5
                or len(cell.numeric) >= self.sizes.sum() - 1
            ):
                self.scores[spec] = math.inf if spec not in self.params else 1e300
                continue
            if values > _BATCH_VALUES or len(batches[-1]) == 24:
                batches.append([])
                values = 0
            batches[-1].append(spec)
            values += self.space.table.n_rows * cell.compiled_layout[1].stats
        spread(self._fit, [batch for batch in batches if batch], self.threads)

    def _fit(self, specs: Sequence[CellSpec]) -> None:
        cells = [self.space.cell(spec, self.n_components) for spec in specs]
        engine = Engine(cells)
        params = np.concatenate(
            [self.params.get(s, c.start) for s, c in zip(specs, cells, strict=True)]
        )
        results = engine.fit_posterior(self.space.table, self.posterior, params).tolist()
        for spec, cell, where, (expected, floored) in zip(
            specs, cells, engine.slots, results, strict=True
        ):
            cost = self.space.penalty * (cell.n_parameters + cell.n_transform_parameters)
            score = cost - 2 * (expected + self.space.table.log_jacobian(cell.columns))
            usable = math.isfinite(score) and (
                self.allow_floor or not floored or spec in self.params
            )
            self.scores[spec], self.params[spec] = score if usable else math.inf, params[where]

    def change(self, move: Move) -> Change:
        options = (
            [self.space.classic_cell(group, sharing) for sharing in sharings]
            for group, sharings in move.new
        )
        new = tuple(min(specs, key=self.scores.__getitem__) for specs in options)
        gain = sum(map(self.scores.__getitem__, move.old)) - sum(map(self.scores.__getitem__, new))
        return Change(gain, move.kind, move.old, new)


def climb(space: Space, posterior: np.ndarray, effort: Effort) -> tuple[Trial, FittedMixture]:
    """From each column in a cell by itself, with the components of `posterior`."""
    singles = (space.classic_cell((space.classic_variable(c),)) for c in space.related)
    spec = space.classic_spec(singles, posterior.shape[1])
    start = space.engine(spec).start.copy()
    space.engine(spec).fit_posterior(space.table, posterior, start)
    current, tried = _fit(space, spec, start, effort, "single cells"), {spec}
    for _ in range(_MOST_ROUNDS if current[0].usable else 0):
        if (better := _round(space, *current, effort, tried)) is None:
            break
        current = better
    return current


def _fit(
    space: Space, spec: ModelSpec, start: np.ndarray, effort: Effort, step: str
) -> tuple[Trial, FittedMixture]:
    engine = space.engine(spec)
    return space.record(spec, engine, fitting.refit(engine, space.table, start, effort), step)


def _round(
    space: Space, current: Trial, mixture: FittedMixture, effort: Effort, tried: set[ModelSpec]
) -> tuple[Trial, FittedMixture] | None:
    scores, moves = CellScores(space, mixture, effort.threads), Proposer(space, mixture).moves()
    wanted = (
        space.classic_cell(group, s)
        for move in moves
        for group, sharings in move.new
        for s in sharings
    )
    scores.add([*current.spec.cells, *wanted])
    changes = sorted(map(scores.change, moves), key=lambda change: -change.gain)
    gaining = [change for change in changes if change.gain > 0.01]
    attempts = [_compatible(gaining), *([change] for change in gaining[:3])] if gaining else []
    if current.n_components > 1:
        attempts += [[c] for c in changes if -_NEAR * space.penalty < c.gain <= 0.01][:_NEAR_MISSES]
    for attempt in attempts:
        gone = {cell for change in attempt for cell in change.old}
        kept = [cell for cell in current.spec.cells if cell not in gone]
        added = [cell for change in attempt for cell in change.new]
        spec = space.classic_spec(kept + added, current.n_components)
        if spec in tried or all(cell.sharing == "all" for cell in spec.cells):
            continue
        tried.add(spec)
        start = np.concatenate([scores.membership, *(scores.params[cell] for cell in spec.cells)])
        found = _fit(space, spec, start, effort, ", ".join(dict.fromkeys(c.kind for c in attempt)))
        if found[0].beats(current):
            return found
    return None


def _compatible(changes: Sequence[Change]) -> list[Change]:
    """Greedily, the best changes that touch different cells."""
    chosen: list[Change] = []
    touched: set[CellSpec] = set()
    for change in changes:
        if touched.isdisjoint(change.old):
            chosen.append(change)
            touched.update(change.old)
    return chosen
