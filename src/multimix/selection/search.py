"""The default search: screen the columns, fit densities, find the clusters, choose their model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from multimix.base import progress
from multimix.base.errors import FitError
from multimix.em.fitting import HEALTHY, Effort
from multimix.model.matching import adjusted_rand
from multimix.selection import decision
from multimix.selection.candidates import Candidate, Fitter, best
from multimix.selection.climbing import climb
from multimix.selection.decision import Grouping
from multimix.selection.space import Space
from multimix.selection.valleys import Valley

_SAME, _DIFFERENT = 0.85, 0.5  # adjusted Rand indices
_CLOSE = 6.0  # a smaller difference in the criterion is not strong evidence
_TOLERANCE = 3e-5  # per row, while exploring
_USUAL_MOST = 6
_FITS_A_SIZE = 8
_MOST_SPARE = 4  # components beyond the clusters that have clear valleys
_MOST_CLASSIC_COLUMNS = 40


class Budget(NamedTuple):
    """What a candidate gets while the search explores. The winner is converged on all rows."""

    search_rows: int = 3_000
    search_iter: int = 80


class Search:
    def __init__(
        self, space: Space, counts: Sequence[int], effort: Effort, budget: Budget, seed: int
    ) -> None:
        self.space, self.counts = space, counts
        self.effort = replace(
            effort,
            max_iter=min(effort.max_iter, budget.search_iter),
            tol=_TOLERANCE * space.wideness**2.5,
        )
        self.most = max(_USUAL_MOST, counts[-1])
        # A fit takes time in proportion to its components. Most searches end well before the last.
        with progress.task("searching", _FITS_A_SIZE * sum(range(self.most + 2))) as advance:
            self.fitter = Fitter(space, self.effort, seed, advance)
            self._explore()
            if self.fitter.restore_orders():
                self._explore()
        self._climbed: list[np.ndarray] = []
        evidence = self.fitter.fitted, self.fitter.population, self.most
        self.natural = decision.natural(*evidence)
        if self.natural.basis == "mixture":
            # Components without a valley may only stand for a dependence that a classic cell holds.
            self._climb(decision.natural(*evidence, plain=False))
            self.natural = decision.natural(*evidence)

    def _explore(self) -> None:
        """Add components while they bring another clear valley, or a better fit.

        Components that only describe shape could go on for ever, so few of those are added.
        """
        fitted, n_clear = self.fitter.fitted, 1
        for count in range(2, min(self.most + 1, self.space.n_rows // 5) + 1):
            self.fitter.explore(count)
            fresh = [candidate for candidate in fitted if candidate.n_components == count]
            clear = max((len(c.components.merged(decision.CLEAR)) for c in fresh), default=0)
            leader = decision.unmerged(best(fitted), "mixture")
            fits_better = len(leader) == count and (
                count < n_clear + _MOST_SPARE or leader.lies_apart
            )
            if clear <= n_clear and not fits_better and count > 2:
                break
            n_clear = max(n_clear, clear)

    @cached_property
    def deepest_split(self) -> Valley:
        """The deepest valley that any fit shows between two parts of the rows."""
        mixtures = (c for c in self.fitter.fitted if c.n_components > 1)
        return max(
            (decision.by_valleys(c, 0.0, 2).valley for c in mixtures), default=Valley(0.0, 1.0)
        )

    @cached_property
    def chosen(self) -> Grouping:
        """The natural grouping, or the nearest that `counts` allows, under its best model."""
        count = max((k for k in self.counts if k <= len(self.natural)), default=self.counts[0])
        return self._best_model(self.natural if count == len(self.natural) else self._forced(count))

    def _forced(self, count: int) -> Grouping:
        fitted = self.fitter.fitted
        if count == 1:
            return Grouping(best(fitted), [tuple(range(best(fitted).n_components))], "none")
        if count <= self.space.n_rows and all(c.n_components != count for c in fitted):
            self.fitter.explore(count)
        if (found := decision.with_count(fitted, count)) is None:
            raise FitError(f"With {count} clusters, every start left one with too few rows.")
        return found

    def _best_model(self, grouping: Grouping) -> Grouping:
        """Of the models that assign the rows alike, the one with the lowest criterion."""
        fitter, count = self.fitter, len(grouping)
        if count > 1:
            traits = self._shared_traits(self.most + 1)
            for q, form in dict.fromkeys([(traits, "means"), (traits, "spread")]):
                fitter.fit(q, form, [grouping.posterior])
            if grouping.candidate.traits < traits and grouping.candidate.n_components > count:
                fitter.fit(traits, "spread", [grouping.candidate.components.posterior])
        self._climb(grouping)
        candidates = list(fitter.fitted)
        # Covariates' odds ratios are between components, so there each must be a cluster.
        whole_only = bool(self.space.table.schema.n_terms)
        candidates.sort(
            key=lambda c: (whole_only and c.n_components != count, c.trial.health, c.score)
        )
        for candidate in candidates:
            if candidate is grouping.candidate:
                break
            if (alike := _grouped_like(candidate, grouping)) is not None:
                return alike
        return grouping

    def _shared_traits(self, most_components: int) -> int:
        shared = (c for c in self.fitter.fitted if c.form == "means")
        return best([c for c in shared if c.n_components <= most_components]).traits

    def _climb(self, grouping: Grouping) -> None:
        """Add the best classic cells for these clusters to the candidates."""
        done = any(adjusted_rand(grouping.labels, labels) > _SAME for labels in self._climbed)
        if done or not self._suits_classic_cells():
            return
        self._climbed.append(grouping.labels)
        trial, mixture = climb(self.space, grouping.posterior, self.effort)
        if trial.health == HEALTHY:
            self.fitter.fitted.append(self.fitter.candidate(trial, mixture, "cells", 0))

    def _suits_classic_cells(self) -> bool:
        """They cannot link a tied column to any other, nor be adjusted, and are slow when wide."""
        space = self.space
        if space.whole.schema.adjusters is not None:
            return False
        tied = [c for c in space.latent if not (c.has_levels or space.is_untied(c))]
        return len(space.related) <= _MOST_CLASSIC_COLUMNS and len(tied) <= len(space.related) / 2

    @cached_property
    def runner_up(self) -> Grouping | None:
        """A quite different clustering with about as much support, if there is one."""
        chosen = self.chosen
        if len(chosen) == 1:
            return None
        # A fit keeps only its best start, so give the quite different starts fits of their own.
        for start in self.fitter.partitions(len(chosen)):
            if adjusted_rand(start.argmax(axis=1), chosen.labels) < _DIFFERENT:
                self.fitter.fit(self._shared_traits(len(chosen)), "means", [start])
        rivals = [
            rival
            for candidate in self.fitter.fitted
            if candidate.n_components >= len(chosen)
            and len(rival := decision.by_valleys(candidate, 0.0, len(chosen))) > 1
            and adjusted_rand(rival.labels, chosen.labels) < _DIFFERENT
        ]
        deep = max(decision.CLEAR, 0.8 * chosen.valley.depth)
        close = [
            rival
            for rival in rivals
            if rival.valley.depth >= deep
            or (
                abs(rival.candidate.score - chosen.candidate.score) < _CLOSE
                and rival.distance >= 0.8 * chosen.distance
            )
        ]
        return min(close, key=lambda rival: rival.candidate.score, default=None)


def _grouped_like(candidate: Candidate, grouping: Grouping) -> Grouping | None:
    """With each component in the cluster that has most of its rows, if the clusters then agree."""
    owner = (candidate.components.posterior.T @ grouping.posterior).argmax(axis=1)
    clusters = [tuple(np.flatnonzero(owner == at).tolist()) for at in range(len(grouping))]
    alike = Grouping(candidate, clusters, grouping.basis)
    return (
        alike if all(clusters) and adjusted_rand(alike.labels, grouping.labels) >= _SAME else None
    )
