"""Which components are clusters. docs/model.md gives the rules and their reasons."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from multimix.model.matching import adjusted_rand
from multimix.selection.candidates import MOST_TRAITS, Candidate, best
from multimix.selection.valleys import Members, Valley

CLEAR, LIKELY = 3.0, 2.0  # depths of a valley, in standard errors
_RELATED = 0.4  # an adjusted Rand index
_LIKELY_RATIO = 0.7
_LEAST_SHARE = 0.05  # of a cluster that has no clear valley around it
_LEAST_FOUND = 0.75  # of a cluster's weight, in the rows assigned to it
_STRONG, _DECISIVE = 6.0, 10.0  # differences in the criterion (Kass and Raftery 1995)
# The distance below which components count as shape, for two and for more. Components that may
# differ in spread, or only along the traits, are better at mimicking shape.
_NEAR = {
    "means": (1.8, 1.8),
    "spread": (1.8, 2.5),
    "loadings": (1.8, 2.5),
    "cells": (1.8, 2.5),
    "traits": (2.5, np.inf),
}
_TRAIT_RATIO = 7.8  # the 5% point of chi-squared with 3 degrees of freedom
_LEFT_OVER = 0.15  # of what the last component gained


@dataclass(frozen=True, eq=False)
class Grouping:
    candidate: Candidate
    clusters: Sequence[Members]
    basis: str  # "valley", "mixture", "segments" or "none"

    def __len__(self) -> int:
        return len(self.clusters)

    @cached_property
    def cluster_of(self) -> np.ndarray:
        owner = {k: at for at, members in enumerate(self.clusters) for k in members}
        return np.array([owner[k] for k in range(len(owner))])

    @cached_property
    def posterior(self) -> np.ndarray:
        return self.candidate.components.posterior @ np.eye(len(self))[self.cluster_of]

    @cached_property
    def labels(self) -> np.ndarray:
        return self.posterior.argmax(axis=1)

    @cached_property
    def valley(self) -> Valley:
        return self.candidate.components.weakest(self.clusters)

    @cached_property
    def distance(self) -> float:
        return self.candidate.components.nearest(self.clusters)

    @property
    def lies_apart(self) -> bool:
        """Whether its clusters are large enough, and too far apart to count as shape."""
        near = _NEAR[self.candidate.form][len(self) > 2]
        # A wide tail has a distant mean too, but much of its weight lies among the others' rows.
        kept = np.bincount(self.labels, self.posterior.max(axis=1), len(self))
        found = (kept >= _LEAST_FOUND * self.posterior.sum(axis=0)).all()
        return self.is_sizeable and bool(found) and self.distance >= near

    @property
    def is_sizeable(self) -> bool:
        return bool(self.posterior.mean(axis=0).min() >= _LEAST_SHARE)


def by_valleys(candidate: Candidate, depth: float, most: int) -> Grouping:
    return Grouping(candidate, candidate.components.merged(depth, most), "valley")


def unmerged(candidate: Candidate, basis: str) -> Grouping:
    return Grouping(candidate, candidate.components.singles, basis)


def natural(
    fitted: Sequence[Candidate], population: Candidate, most: int, plain: bool = True
) -> Grouping:
    """The finest grouping, of `most` clusters at most, that any one kind of evidence supports.

    Without `plain`, only valleys count.
    """
    leader, mixtures = best(fitted), [c for c in fitted if c.n_components > 1]
    found = [Grouping(leader, [tuple(range(leader.n_components))], "none")]
    if not _rejects_one_population(fitted, population):
        return found[0]
    # A poor fit can hand the middle of one group to another, and so leave a valley behind.
    most = min(most, max(2, leader.n_components))
    found += (by_valleys(candidate, CLEAR, most) for candidate in mixtures)
    for count in range(2, most + 1):
        found += _plain_mixtures(fitted, count)[:1] if plain else []
        if _needs(fitted, count, "means") and _needs(fitted, count, "spread"):
            exact = [c for c in mixtures if c.n_components == count]
            likely = by_valleys(best(exact), LIKELY, most)
            found += [likely] * likely.is_sizeable
    if all(len(grouping) == 1 for grouping in found if grouping.basis == "valley"):
        halved = (by_valleys(c, LIKELY, 2) for c in mixtures if c.score < population.score)
        found += (g for g in halved if g.is_sizeable and g.valley.ratio <= _LIKELY_RATIO)
    finest = [grouping for grouping in found if len(grouping) == max(map(len, found))]
    deepest = max(finest, key=lambda g: (g.candidate.score < population.score, g.valley.depth))
    # A plain mixture places the boundary better, unless the valley lies somewhere else.
    for rival in (grouping for grouping in finest if grouping.basis == "mixture"):
        if deepest.valley.depth < LIKELY or adjusted_rand(rival.labels, deepest.labels) > _RELATED:
            return rival
    return deepest


def _needs(fitted: Sequence[Candidate], count: int, form: str) -> bool:
    """Whether so many components of this form fit better than any fewer."""
    fewer = [
        c for c in fitted if c.n_components == 1 or (c.form == form and c.n_components <= count)
    ]
    return best(fewer).n_components == count


def _rejects_one_population(fitted: Sequence[Candidate], population: Candidate) -> bool:
    """Coarse items can show a valley under one normal trait, so the likelihood must object too."""
    likelihood = population.mixture.record.log_likelihood
    return best(fitted).n_components > 1 or any(
        2 * (c.mixture.record.log_likelihood - likelihood) > _TRAIT_RATIO
        for c in fitted
        if c.form == "traits" and c.n_components == 2
    )


def _plain_mixtures(fitted: Sequence[Candidate], count: int) -> list[Grouping]:
    """Groups without a valley, best first: components that explain nearly all there is to explain.

    They clearly beat any fewer, and more gain little. Shape, in contrast, goes on paying for more
    components. They must also lie apart, and not just differ in spread.
    """
    exact = sorted((c for c in fitted if c.n_components == count), key=lambda c: c.score)
    if not exact or all(candidate.n_components <= count for candidate in fitted):
        return []
    fewer, leader = best([c for c in fitted if c.n_components < count]).score, best(fitted).score
    # Where the traits ran out, components may just stand in for further ones.
    exact = [candidate for candidate in exact if candidate.traits < MOST_TRAITS]
    if count > 2 and not _needs(fitted, count, "spread"):
        return []
    found = []
    for candidate in exact:
        gain, grouping = fewer - candidate.score, unmerged(candidate, "mixture")
        complete = candidate.score - leader <= max(_DECISIVE, _LEFT_OVER * gain)
        if gain > _STRONG and complete and grouping.lies_apart:
            found.append(grouping)
    return found


def with_count(fitted: Sequence[Candidate], count: int) -> Grouping | None:
    """The best grouping into just so many clusters, where that is not the natural number."""
    enough = [candidate for candidate in fitted if candidate.n_components >= count]
    merged = [by_valleys(candidate, 0.0, count) for candidate in enough]
    deepest = max(merged, key=lambda grouping: grouping.valley.depth, default=None)
    if deepest is None or deepest.valley.depth >= LIKELY:
        return deepest
    exact = [candidate for candidate in enough if candidate.n_components == count]
    for candidate in sorted(exact, key=lambda c: c.score):
        plain, close = (
            unmerged(candidate, "mixture"),
            candidate.score < best(exact).score + _DECISIVE,
        )
        if close and _needs(fitted, count, candidate.form) and plain.lies_apart:
            return plain
    # Segments of a continuum. Without traits, the components must share out what many columns
    # have in common, where with traits they would be spent on tails and outliers.
    segments = [unmerged(candidate, "segments") for candidate in exact]
    segments.sort(key=lambda g: (g.distance < 1.0, g.candidate.traits > 0, g.candidate.score))
    return segments[0] if segments else Grouping(deepest.candidate, deepest.clusters, "segments")
