"""Improve one model's structure, a round of moves at a time, at a fixed number of clusters.

With the responsibilities held fixed, the criterion is a sum over cells, so many candidate cells
are scored in one compiled call and compatible moves are made together. As in EM, a gain there is
a lower bound on the real gain. Moves that just miss are then given a full refit.
"""

import math
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from multimix.base.threads import spread
from multimix.data.columns import Variable
from multimix.em import fitting, starts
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
        self.allow_floor = self.n_components == 1 or mixture.record.health == fitting.ON_FLOOR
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
            [self.space.variants.cell(group, sharing) for sharing in sharings]
            for group, sharings in move.new
        )
        new = tuple(min(specs, key=self.scores.__getitem__) for specs in options)
        gain = sum(map(self.priced, move.old)) - sum(map(self.priced, new))
        return Change(gain, move.kind, move.old, new)

    def priced(self, spec: CellSpec) -> float:
        """A transform is charged as one parameter, or chance would pick it."""
        transforms = sum(map(self.space.variants.is_rescaled, spec.variables))
        return self.scores[spec] + self.space.penalty * transforms


@dataclass
class Climber:
    space: Space
    effort: Effort
    frozen: Collection[Hashable] = ()
    thorough: bool = True
    trials: list[Trial] = field(default_factory=list)
    summits: list[Trial] = field(default_factory=list)  # where each climb ended
    mixtures: dict[Trial, FittedMixture] = field(default_factory=dict)

    def fit(self, spec: ModelSpec, start: np.ndarray | int, step: str) -> Trial:
        """From parameters, or from fresh starts if `start` is a seed."""
        space, engine = self.space, self.space.engine(spec)
        if isinstance(start, int):
            run = starts.fit_from_starts(engine, space.table, start, self.effort)
        else:
            run = fitting.refit(engine, space.table, start, self.effort)
        mixture = FittedMixture.of(spec, engine, space.table, run)
        self.trials.append(Trial.of(mixture, space.table, space.criterion, step, space.n_rows))
        self.mixtures[self.trials[-1]] = mixture
        return self.trials[-1]

    def climb(self, current: Trial) -> Trial:
        tried = {current.spec}
        for _ in range(_MOST_ROUNDS if current.usable else 0):
            current.row["accepted"] = True
            if any(
                s.spec == current.spec and abs(s.score - current.score) < 0.1 for s in self.summits
            ):
                break
            better = self._round(current, tried)
            if better is None:
                break
            current = better
        self.summits.append(current)
        return current

    def _round(self, current: Trial, tried: set[ModelSpec]) -> Trial | None:
        mixture, variants = self.mixtures[current], self.space.variants
        scores = CellScores(self.space, mixture, self.effort.threads)
        proposer = Proposer(self.space, mixture, self.frozen)
        moves = proposer.moves(self._rescales(proposer.members, scores))
        wanted = (
            variants.cell(group, s)
            for move in moves
            for group, sharings in move.new
            for s in sharings
        )
        scores.add([*current.spec.cells, *wanted])
        changes = sorted(map(scores.change, moves), key=lambda change: -change.gain)
        gaining = [change for change in changes if change.gain > 0.01]
        attempts = [_compatible(gaining), *([change] for change in gaining[:3])] if gaining else []
        if self.thorough and current.n_components > 1:
            near = (c for c in changes if -_NEAR * self.space.penalty < c.gain <= 0.01)
            attempts += [[change] for change in near if change.kind != "transform"][:_NEAR_MISSES]
        for attempt in attempts:
            gone = {cell for change in attempt for cell in change.old}
            kept = [cell for cell in current.spec.cells if cell not in gone]
            added = [cell for change in attempt for cell in change.new]
            spec = variants.spec(kept + added, current.n_components)
            if spec in tried or all(cell.sharing == "all" for cell in spec.cells):
                continue
            tried.add(spec)
            start = np.concatenate([scores.membership, *(scores.params[c] for c in spec.cells)])
            trial = self.fit(spec, start, ", ".join(dict.fromkeys(c.kind for c in attempt)))
            if trial.beats(current) or (current.n_components == 1 and trial.score < current.score):
                return trial
        return None

    def _rescales(
        self, members: Sequence[Variable], scores: CellScores
    ) -> dict[Variable, list[Variable]]:
        """For each column, the other scales on which it would fit better in a cell by itself."""
        variants = self.space.variants
        offers = {m: variants.scales[m.name] for m in members}
        offers = {m: scales for m, scales in offers.items() if len(scales) > 1 and m in scales}
        scores.add(variants.cell((other,)) for scales in offers.values() for other in scales)
        ranked = {
            m: sorted(scales, key=lambda other: scores.priced(variants.cell((other,))))
            for m, scales in offers.items()
        }
        return {member: scales[: scales.index(member)] for member, scales in ranked.items()}


def _compatible(changes: Sequence[Change]) -> list[Change]:
    """Greedily, the best changes that touch different cells."""
    chosen: list[Change] = []
    touched: set[CellSpec] = set()
    for change in changes:
        if touched.isdisjoint(change.old):
            chosen.append(change)
            touched.update(change.old)
    return chosen
