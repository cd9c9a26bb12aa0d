"""Fit many latent mixtures, as densities. Which of their components are clusters comes later."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from multimix.base.seeds import child_seed
from multimix.cells.base import Features
from multimix.cells.latent.starting import leading_axes
from multimix.data.columns import Column
from multimix.data.table import aligned_zeros
from multimix.em import fitting
from multimix.em.engine import Engine, Runs
from multimix.em.fitting import Effort
from multimix.em.partitions import partitions
from multimix.model.matching import adjusted_rand
from multimix.model.mixture import FittedMixture
from multimix.selection.space import Space
from multimix.selection.trials import Trial
from multimix.selection.valleys import Components

MOST_TRAITS = 8
_SHORT_RUN = 12  # passes
_LEAST_VARIANCE = 0.002
_MOST_DOUBTFUL = 6  # columns of codes whose order is put to the criterion


@dataclass(eq=False)
class Candidate:
    trial: Trial
    mixture: FittedMixture
    form: str  # what differs between components: "means", "spread", "loadings" or "traits"
    traits: int
    components: Components

    @property
    def score(self) -> float:
        return self.trial.score

    @property
    def n_components(self) -> int:
        return self.mixture.n_components


def best(candidates: Sequence[Candidate]) -> Candidate:
    return min(candidates, key=lambda candidate: (candidate.trial.health, candidate.score))


class Fitter:
    def __init__(
        self,
        space: Space,
        effort: Effort,
        seed: int,
        advance: Callable[[float], None] | None = None,
    ) -> None:
        self.space, self.effort, self.seed, self.advance = space, effort, seed, advance
        self.scores = space.scores()
        self.fitted: list[Candidate] = []
        self.most_traits = max(0, min(MOST_TRAITS, len(space.latent) - 1, space.n_rows // 15))
        self.population = self._one_population()

    def fit(self, traits: int, form: str, starts: Sequence[np.ndarray]) -> Candidate:
        """The best of some starts, each (rows, components) of probabilities."""
        space, count = self.space, starts[0].shape[1]
        spec = space.latent_spec(count, traits, form)
        engine, starts = space.engine(spec), _distinct(starts)
        runs = Runs(np.array([self._start(engine, posterior) for posterior in starts]), count)
        short = max(3, round(_SHORT_RUN / space.wideness**1.5))
        order, health = fitting.race(engine, space.table, runs, 1, short, self.effort)
        at_best = int(np.sum(runs.objective > runs.objective[order[0]] - 1))
        run = replace(
            fitting.result(runs, order[0], health), n_starts=len(starts), n_starts_at_best=at_best
        )
        trial, mixture = space.record(spec, engine, run, form if count > 1 else "one population")
        candidate = self.candidate(trial, mixture, form, traits)
        self.fitted += [candidate] * trial.usable
        if self.advance:
            self.advance(count)
        return candidate

    def candidate(self, trial: Trial, mixture: FittedMixture, form: str, traits: int) -> Candidate:
        posterior = np.nan_to_num(mixture.responsibilities(self.space.table))
        return Candidate(trial, mixture, form, traits, Components(self.scores, posterior))

    @cached_property
    def _features(self) -> Features:
        cell = self.space.cell(self.space.latent_spec(1, 0, "means").cells[0], 1)
        return cell.start_features(self.space.table)  # type: ignore[return-value]

    def _start(self, engine: Engine, posterior: np.ndarray) -> np.ndarray:
        params, posterior = engine.start.copy(), 0.999 * posterior + 0.001 / posterior.shape[1]
        latent = bool(self.space.latent)
        others = [0, *range(1 + latent, len(engine.parts))]
        slots = np.concatenate([np.arange(engine.n_slots)[engine.slots[at]] for at in others])
        fitted = params[slots]
        Engine([engine.parts[at] for at in others]).fit_posterior(
            self.space.table, posterior, fitted
        )
        params[slots] = fitted
        for cell in engine.cells[:latent]:
            params[engine.slots[1]] = cell.pack(cell.start_params(self._features, posterior))
        return params

    def _one_population(self) -> Candidate:
        """Add traits while the criterion gains, and let it say which codes have no order."""
        everyone = [np.ones((self.space.n_rows, 1))]
        tried = [self.fit(0, "means", everyone)]
        while len(tried) <= min(self.most_traits, best(tried).traits + 2):
            tried.append(self.fit(len(tried), "means", everyone))
        leader = best(tried)
        for column in self.space.screen.doubtful_order[:_MOST_DOUBTFUL]:
            self._set_margin(column, "nominal")
            rival = self.fit(max(leader.traits, 1), "means", everyone)
            if rival.score < leader.score:
                leader = rival
            else:
                self._set_margin(column, "auto")
        self.scores, self.fitted = self.space.scores(), [leader]
        return leader

    def restore_orders(self) -> bool:
        """Groups can make a scale look unordered to one population, so ask the best mixture too.

        True if a column got its order back. Only one population is then left among the fits.
        """
        leader, fitted, restored = best(self.fitted), list(self.fitted), False
        for column in self.space.screen.doubtful_order if leader.n_components > 1 else ():
            if self.space.margins[column] == "nominal":
                self._set_margin(column, "auto")
                rival = self.fit(leader.traits, leader.form, [leader.components.posterior])
                if rival.trial.beats(leader.trial):
                    leader, restored = rival, True
                else:
                    self._set_margin(column, "nominal")
        if restored:
            self.scores = self.space.scores()
            vars(self).pop("_views", None)
            everyone = [np.ones((self.space.n_rows, 1))]
            fitted = [self.fit(self.population.traits, "means", everyone)]
            self.population = fitted[0]
        self.fitted = fitted
        return restored

    def _set_margin(self, column: Column, margin: str) -> None:
        self.space.margins[column] = margin
        vars(self).pop("_features", None)

    def explore(self, count: int) -> None:
        """Fit every form with this many components. Those with one fewer give some starts."""
        fresh, top = list(self.partitions(count)), self.population.traits
        fewer = [c for c in self.fitted if c.form == "means" and c.n_components < count]
        # The gap between two components can take the place of a trait, so start with one fewer.
        first = max(0, best(fewer).traits - (count == 2))
        # With no trait or one, components follow the main contrasts even where they fit worse.
        tried = {q: self.fit(q, "means", fresh + self._latest(count)) for q in range(min(2, first))}
        tried[first] = self.fit(
            first, "means", fresh + self._latest(count) + self._splits(count, "means")
        )
        for step in (-1, 1):
            while (
                q := best([*tried.values()]).traits + step
            ) not in tried and 0 <= q <= self.most_traits:
                tried[q] = self.fit(q, "means", self._latest(count) or fresh)
        shared = best([*tried.values()])
        if not self.space.latent:
            return
        starts = self._latest(count) + self._splits(count, "spread") + fresh * (count == 2)
        spread = self.fit(shared.traits, "spread", starts or fresh)
        if shared.traits and (count == 2 or spread.score < shared.score):
            self.fit(shared.traits, "loadings", [c.components.posterior for c in (shared, spread)])
        if top:
            self.fit(
                top,
                "traits",
                fresh[:1] + self._latest(count)[:2] + self._splits(count, "traits")[:1],
            )

    def _latest(self, count: int) -> list[np.ndarray]:
        """The posteriors of the best fits so far with this many components."""
        alike = sorted((c for c in self.fitted if c.n_components == count), key=lambda c: c.score)
        return _distinct([candidate.components.posterior for candidate in alike])[:3]

    def _splits(self, count: int, form: str) -> list[np.ndarray]:
        """The best fit with one component fewer, with one of its widest cut along its main axis."""
        smaller = [c for c in self.fitted if c.n_components == count - 1 and c.form == form]
        if not smaller:
            return []
        posterior, points, halved = best(smaller).components.posterior, self.scores.projected, []
        for shares in posterior.T:
            centered = points - (points @ shares / (shares.sum() + 1e-9))[:, None]
            variance, axis = leading_axes(centered * np.sqrt(shares), 1)
            halved.append((variance[0], shares * (axis[:, 0] @ centered > 0)))
        widest = sorted(range(len(halved)), key=lambda k: -halved[k][0])[:3]
        identity = np.eye(count - 1)
        return [
            np.column_stack([posterior - np.outer(halved[k][1], identity[k]), halved[k][1]])
            for k in widest
        ]

    @cached_property
    def _views(self) -> list[np.ndarray]:
        """The scores as they are, half whitened and whitened, padded as the kernels read them."""
        points = self.scores.projected - self.scores.projected.mean(axis=1, keepdims=True)
        variances, axes = leading_axes(points, len(points))
        views = [aligned_zeros(len(points), len(self.space.table.weights)) for _ in range(3)]
        for view, power in zip(views, (0, 0.25, 0.5), strict=True):
            view[:, : points.shape[1]] = (
                (axes / (variances + _LEAST_VARIANCE) ** power) @ axes.T @ points
            )
        return views

    def one_partition(self, count: int, view: int, seed: int) -> np.ndarray:
        """Labels from one run of k-means, in one of the three views."""
        table, seeds = self.space.table, np.random.SeedSequence(seed).generate_state(1)
        return partitions(table, self._views[view], count, seeds, 0)[0, : table.n_rows]

    def partitions(self, count: int) -> Iterator[np.ndarray]:
        """Of `n_init` k-means partitions a view: the tightest, and the best few by Wilks's Λ."""
        table, points = self.space.table, self._views[0][:, : self.space.n_rows]
        seeds = np.random.SeedSequence(child_seed(self.seed, count)).generate_state(
            self.effort.n_init
        )
        found = np.vstack([partitions(table, view, count, seeds, 0) for view in self._views])
        total, tightness, likelihood = points @ points.T, [], []
        ridge = _LEAST_VARIANCE * table.n_rows * np.eye(len(points))
        for labels in found[:, : table.n_rows]:
            members = labels == np.arange(count)[:, None]
            sizes, sums = members.sum(axis=1) + 1e-9, members @ points.T
            within = total - (sums.T / sizes) @ sums
            tightness.append(-np.trace(within))
            likelihood.append(
                sizes @ np.log(sizes) - table.n_rows * np.linalg.slogdet(within + ridge)[1] / 2
            )
        chosen = [found[np.argmax(tightness), : table.n_rows]]
        for labels in found[np.argsort(likelihood)[::-1][:30], : table.n_rows]:
            if len(chosen) < 4 and all(adjusted_rand(labels, other) < 0.7 for other in chosen):
                chosen.append(labels)
        return (np.eye(count)[labels] for labels in chosen)


def _distinct(starts: Sequence[np.ndarray]) -> list[np.ndarray]:
    kept: list[tuple[np.ndarray, np.ndarray]] = []
    for posterior in starts:
        labels = posterior.argmax(axis=1)
        if all(adjusted_rand(labels, other) < 0.9 for other, _ in kept):
            kept.append((labels, posterior))
    return [posterior for _, posterior in kept]
