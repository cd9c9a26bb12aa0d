"""Changes to a structure that are worth scoring, ranked cheaply by within-cluster association."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from multimix.cells.base import Sharing
from multimix.cells.registry import family_named
from multimix.data.columns import Variable
from multimix.model.association import Residuals
from multimix.model.mixture import FittedMixture
from multimix.model.spec import CellSpec
from multimix.selection.space import Group, Space

_SMALL_CELL = 8  # columns; up to here every split of a cell is scored
_PARTNERS = 3  # merges and transfers proposed per cell
_LENIENCE = 0.4  # a merge is scored if its statistic reaches this share of its cost


class Move(NamedTuple):
    """Replace some cells by new ones, each under the best of the sharings listed for it."""

    kind: str
    old: tuple[CellSpec, ...]
    new: tuple[tuple[Group, tuple[Sharing, ...]], ...]


class Proposer:
    def __init__(self, space: Space, mixture: FittedMixture) -> None:
        self.space, self.n_components = space, mixture.n_components
        self.specs = list(mixture.spec.cells)
        self.home = {member: spec for spec in self.specs for member in spec.variables}
        self.members = list(self.home)
        self.place = {member: at for at, member in enumerate(self.members)}
        self.residuals = Residuals(mixture, space.table)

    def moves(self) -> list[Move]:
        self.pair_evidence, self.pair_cost = self._evidence([(m,) for m in self.members])
        self.pair_gain = self.pair_evidence - self.pair_cost
        moves = [*self._merges(), *self._transfers(), *self._regroupings()]
        for spec in self.specs:
            moves += self._splits(spec)
            for sharing in self._sharings(spec.variables):
                if sharing != spec.sharing:
                    moves.append(Move("share", (spec,), ((spec.variables, (sharing,)),)))
        return list(dict.fromkeys(moves))

    def _sharings(self, group: Group) -> tuple[Sharing, ...]:
        if self.n_components == 1:
            return ("none",)
        return family_named(self.space.classic_cell(group).family).sharings

    def _move(
        self, kind: str, old: Sequence[CellSpec], groups: Sequence[Sequence[Variable]]
    ) -> Iterator[Move]:
        ordered = [self.space.group(group) for group in groups if group]
        if all(self.space.can_hold(group) for group in ordered):
            new = []
            for group in ordered:
                sharings = self._sharings(group)
                if len(group) > _SMALL_CELL:
                    sharings = (
                        max((self.home[m] for m in group), key=lambda s: len(s.variables)).sharing,
                    )
                    if kind == "regroup" and self.n_components > 1:
                        sharings = ("none", "covariance", "all")
                new.append((group, sharings))
            yield Move(kind, tuple(old), tuple(new))

    def _evidence(self, groups: Sequence[Group]) -> tuple[np.ndarray, np.ndarray]:
        """For each pair of groups, the statistic and the cost of the cheaper way to join them."""
        columns = self.space.columns
        scores = self.residuals.scores([[columns[m] for m in group] for group in groups])
        numeric = np.array([self.space.all_numeric(group) for group in groups])
        common = np.array([self.home[group[0]].sharing == "all" for group in groups])
        separate_cost, pooled_cost = (
            self.space.penalty * df for df in (scores.separate_df, scores.pooled_df)
        )
        pool = np.outer(numeric, numeric) | np.outer(common, common)
        pool &= scores.pooled - pooled_cost > scores.separate - separate_cost
        evidence = np.where(pool, scores.pooled, scores.separate)
        np.fill_diagonal(evidence, 0)
        return evidence, np.where(pool, pooled_cost, separate_cost)

    def _merges(self) -> Iterator[Move]:
        used: Counter[CellSpec] = Counter()
        for a, b in _promising(*self._evidence([spec.variables for spec in self.specs])):
            pair = self.specs[a], self.specs[b]
            if max(used[pair[0]], used[pair[1]]) < _PARTNERS:
                for move in self._move("merge", pair, [pair[0].variables + pair[1].variables]):
                    used.update(pair)
                    yield move

    def _transfers(self) -> Iterator[Move]:
        """A column leaves its cell for another, or two columns leave theirs to pair up."""
        used: Counter[CellSpec] = Counter()
        for a, b in _promising(self.pair_evidence, self.pair_cost):
            columns = self.members[a], self.members[b]
            pair = self.home[columns[0]], self.home[columns[1]]
            if pair[0] is pair[1] or max(used[pair[0]], used[pair[1]]) >= _PARTNERS:
                continue
            rests = [[m for m in spec.variables if m not in columns] for spec in pair]
            used.update(pair if any(rests) else ())
            for side in (0, 1):
                if rests[side]:
                    joined = [columns[side], *pair[1 - side].variables]
                    yield from self._move("transfer", pair, [rests[side], joined])
            if all(rests):
                yield from self._move("transfer", pair, [*rests, columns])

    def _agglomerated(self, groups: list[list[Variable]]) -> list[list[Variable]]:
        """Join groups while the gains of the pairs of columns between them add up to a gain."""
        belongs = np.zeros((len(groups), len(self.members)))
        for at, group in enumerate(groups):
            belongs[at, [self.place[member] for member in group]] = 1
        gain = belongs @ self.pair_gain @ belongs.T
        np.fill_diagonal(gain, -np.inf)
        while gain.max() > 0:
            a, b = np.unravel_index(gain.argmax(), gain.shape)
            if self.space.can_hold(groups[a] + groups[b]):
                groups[a], groups[b] = groups[a] + groups[b], []
                gain[a] = gain[:, a] = gain[a] + gain[b]
                gain[b] = gain[:, b] = -np.inf
            gain[a, b] = gain[b, a] = -np.inf
        return [group for group in groups if group]

    def _regroupings(self) -> Iterator[Move]:
        """Many merges in one step, so that a wide cell does not take a round per column."""
        for group in self._agglomerated([list(spec.variables) for spec in self.specs]):
            old = list(dict.fromkeys(self.home[member] for member in group))
            if len(old) > 2:
                yield from self._move("regroup", old, [group])

    def _splits(self, spec: CellSpec) -> Iterator[Move]:
        if len(spec.variables) == 1:
            return
        places = [self.place[member] for member in spec.variables]
        attachment = (self.pair_gain[np.ix_(places, places)] * (1 - np.eye(len(places)))).sum(
            axis=1
        )
        loosest = np.argsort(attachment, kind="stable")
        for at in loosest if len(places) <= _SMALL_CELL else loosest[:2]:
            leaving = spec.variables[at]
            yield from self._move(
                "split", [spec], [[leaving], [m for m in spec.variables if m != leaving]]
            )
        if len(places) > 2 and len(parts := self._agglomerated([[m] for m in spec.variables])) > 1:
            yield from self._move("split", [spec], parts)


def _promising(evidence: np.ndarray, cost: np.ndarray) -> list[tuple[int, int]]:
    pairs = np.argwhere(np.triu(evidence > _LENIENCE * cost, 1))
    return pairs[np.argsort((cost - evidence)[tuple(pairs.T)], kind="stable")].tolist()
