"""Improve one model's structure, a round of moves at a time, at a fixed number of clusters.

With the responsibilities held fixed, the criterion is a sum over cells, so many candidate cells
are scored in one compiled call and compatible moves are made together. As in EM, a gain there is
a lower bound on the real gain. Moves that just miss are then given a full refit.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from multimix.base.threads import spread
from multimix.em import fitting, starts
from multimix.em.engine import Engine
from multimix.em.fitting import Effort
from multimix.model.mixture import Mixture
from multimix.selection.moves import Move, Proposer
from multimix.selection.space import Space, Spec, Structure
from multimix.selection.trials import Trial

_NEAR_MISSES = 6
_NEAR = 4.0  # in parameters' worth of the criterion
_MOST_ROUNDS = 60
_STARTS_SECONDS = 0.012  # estimated, for one pass of all starts: wide cells get fewer
_BATCH_SECONDS = 0.01  # per pass over a batch of candidate cells


class Change(NamedTuple):
    gain: float
    kind: str
    old: tuple[Spec, ...]
    new: tuple[Spec, ...]


class CellScores:
    """Candidate cells fitted to a model's responsibilities. Lower scores are better."""

    def __init__(self, space: Space, current: Trial, mixture: Mixture, threads: int) -> None:
        self.space, self.threads, self.n_clusters = space, threads, mixture.n_clusters
        self.posterior = mixture.posterior(space.table)
        self.sizes = (
            space.table.weights[: space.table.n_rows] @ self.posterior / space.table.row_weight
        )
        self.allow_floor = self.n_clusters == 1 or current.health == fitting.ON_FLOOR
        slots = mixture.engine.slots
        self.membership = mixture.params[slots[0]]
        self.params = {
            spec: mixture.params[own]
            for spec, own in zip(current.structure, slots[1:], strict=True)
        }
        self.scores: dict[Spec, float] = {}

    def add(self, specs: Iterable[Spec]) -> None:
        batches: list[list[Spec]] = [[]]
        seconds = 0.0
        for spec in dict.fromkeys(spec for spec in specs if spec not in self.scores):
            cell = self.space.cell(spec, self.n_clusters)
            if (
                cell.rows_needed > self.sizes.min() + 0.5
                or len(cell.numeric) >= self.sizes.sum() - 1
            ):
                self.scores[spec] = math.inf if spec not in self.params else 1e300
                continue
            if seconds > _BATCH_SECONDS or len(batches[-1]) == 24:
                batches.append([])
                seconds = 0.0
            batches[-1].append(spec)
            seconds += self.space.table.n_rows * cell.compiled_layout[1].stats * 1e-10
        spread(self._fit, [batch for batch in batches if batch], self.threads)

    def _fit(self, specs: Sequence[Spec]) -> None:
        cells = [self.space.cell(spec, self.n_clusters) for spec in specs]
        engine = Engine(cells)
        params = np.concatenate(
            [self.params.get(s, c.start) for s, c in zip(specs, cells, strict=True)]
        )
        results = engine.fit_posterior(self.space.table, self.posterior, params).tolist()
        for spec, cell, own, (expected, floored) in zip(
            specs, cells, engine.slots, results, strict=True
        ):
            cost = self.space.penalty * (cell.n_parameters + cell.n_transform_parameters)
            score = cost - 2 * (expected + self.space.log_jacobian([spec]))
            usable = math.isfinite(score) and (
                self.allow_floor or not floored or spec in self.params
            )
            self.scores[spec], self.params[spec] = score if usable else math.inf, params[own]

    def change(self, move: Move) -> Change:
        options = ([Spec(group, sharing) for sharing in sharings] for group, sharings in move.new)
        new = tuple(min(specs, key=self.scores.__getitem__) for specs in options)
        gain = sum(map(self.priced, move.old)) - sum(map(self.priced, new))
        return Change(gain, move.kind, move.old, new)

    def priced(self, spec: Spec) -> float:
        """A transform must earn the price of a parameter, or chance would pick it."""
        transforms = sum(member >= self.space.variants.n_original for member in spec.members)
        return self.scores[spec] + self.space.penalty * transforms


@dataclass
class Climber:
    space: Space
    effort: Effort
    frozen: Collection[int] = ()
    thorough: bool = True
    trials: list[Trial] = field(default_factory=list)
    summits: list[Trial] = field(default_factory=list)

    def fit(
        self, structure: Structure, n_clusters: int, start: np.ndarray | int, step: str
    ) -> Trial:
        """From parameters, or from fresh starts if `start` is a seed."""
        engine, table = self.space.engine(structure, n_clusters), self.space.table
        if isinstance(start, int):
            affordable = max(4, int(_STARTS_SECONDS / engine.pass_seconds(table)))
            effort = replace(self.effort, n_init=min(self.effort.n_init, affordable))
            fit = starts.fit_from_starts(engine, table, start, effort)
        else:
            fit = fitting.refit(engine, table, start, self.effort)
        self.trials.append(self.space.trial(fit, structure, step))
        return self.trials[-1]

    def mixture(self, trial: Trial) -> Mixture:
        engine = self.space.engine(trial.structure, trial.n_clusters)
        sizes = engine.weighted_posterior(self.space.table, trial.params).sum(axis=0)
        return Mixture(engine, trial.params, sizes)

    def climb(self, current: Trial) -> Trial:
        tried = {current.structure}
        for _ in range(_MOST_ROUNDS if current.usable else 0):
            current.row["accepted"] = True
            if any(
                s.structure == current.structure and abs(s.score - current.score) < 0.1
                for s in self.summits
            ):
                break
            better = self._round(current, tried)
            if better is None:
                break
            current = better
        self.summits.append(current)
        return current

    def _round(self, current: Trial, tried: set[Structure]) -> Trial | None:
        mixture = self.mixture(current)
        scores = CellScores(self.space, current, mixture, self.effort.threads)
        proposer = Proposer(self.space, current.structure, mixture, self.frozen)
        moves = proposer.moves(self._rescales(proposer.members, scores))
        wanted = (
            Spec(group, s) for move in moves for group, sharings in move.new for s in sharings
        )
        scores.add([*current.structure, *wanted])
        changes = sorted(map(scores.change, moves), key=lambda change: -change.gain)
        gaining = [change for change in changes if change.gain > 0.01]
        attempts = [_compatible(gaining), *([change] for change in gaining[:3])] if gaining else []
        if self.thorough and current.n_clusters > 1:
            near = (c for c in changes if -_NEAR * self.space.penalty < c.gain <= 0.01)
            attempts += [[change] for change in near if change.kind != "transform"][:_NEAR_MISSES]
        for attempt in attempts:
            gone = {spec for change in attempt for spec in change.old}
            specs = [s for s in current.structure if s not in gone] + [
                s for c in attempt for s in c.new
            ]
            structure = self.space.variants.structure(specs)
            if structure in tried or all(spec.sharing == "all" for spec in structure):
                continue
            tried.add(structure)
            start = np.concatenate(
                [scores.membership, *(scores.params[spec] for spec in structure)]
            )
            kinds = ", ".join(dict.fromkeys(change.kind for change in attempt))
            trial = self.fit(structure, current.n_clusters, start, kinds)
            if trial.beats(current) or (current.n_clusters == 1 and trial.score < current.score):
                return trial
        return None

    def _rescales(self, members: Sequence[int], scores: CellScores) -> dict[int, list[int]]:
        """For each column, the other scales on which it would fit better in a cell of its own."""
        variants = self.space.variants
        offers = {
            m: own
            for m in members
            if len(own := variants.scales[variants.origin[m]]) > 1 and m in own
        }
        scores.add(Spec((other,), "none") for own in offers.values() for other in own)
        ranked = {
            m: sorted(own, key=lambda v: scores.priced(Spec((v,), "none")))
            for m, own in offers.items()
        }
        return {member: own[: own.index(member)] for member, own in ranked.items()}


def _compatible(changes: Sequence[Change]) -> list[Change]:
    """Greedily, the best changes that touch different cells."""
    chosen: list[Change] = []
    touched: set[Spec] = set()
    for change in changes:
        if touched.isdisjoint(change.old):
            chosen.append(change)
            touched.update(change.old)
    return chosen
