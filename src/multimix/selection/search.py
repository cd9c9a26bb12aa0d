"""Search the number of clusters, the cells, the transforms and the variables together."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from multimix.base.errors import quoted
from multimix.base.seeds import child_seed
from multimix.cells.base import Sharing
from multimix.em import fitting
from multimix.model import verdicts
from multimix.model.estimator import Multimix
from multimix.model.training import Training
from multimix.selection.climbing import Climber
from multimix.selection.space import Space, Spec, Structure, Variants
from multimix.selection.trials import Trial, best_of

_EXPLORING_ROWS = 3_000
_POLISHING_ROWS = 50_000


class Search:
    """`explore` each K on its own, in any order or process; then `refine` them together."""

    def __init__(self, training: Training, base: Multimix, criterion: str, seed: int) -> None:
        self.variants, self.criterion, self.seed = Variants(training, base), criterion, seed
        self.space = Space(self.variants, _EXPLORING_ROWS, criterion, seed)
        full = base.effort()
        self.effort = replace(
            full, n_init=max(1, full.n_init // 2), max_iter=min(full.max_iter, 150), tol=1e-6
        )
        self.aside: dict[int, str] = {}  # columns kept out of the clustering, and why
        self.population, self.population_trials = self._one_population()

    def _climber(self, space: Space | None = None) -> Climber:
        (space or self.space).forget_cells()
        return Climber(space or self.space, self.effort, self.aside, thorough=space is None)

    def _singles(self, members: Sequence[int], sharing: Sharing = "none") -> Structure:
        return self.variants.structure(Spec((member,), sharing) for member in members)

    def _one_population(self) -> tuple[Trial, list[Trial]]:
        """The best model with K = 1. Columns that would pass for clusters are set aside."""
        while True:
            climber = self._climber()
            singles = self._singles(range(self.variants.n_original))
            best = climber.climb(climber.fit(singles, 1, 0, "start"))
            mixture = climber.mixture(best)
            reasons = dict.fromkeys(
                verdicts.gross_outliers(mixture.engine, self.space.table), "it has a gross outlier"
            )
            for cell, own in mixture.cell_arrays():
                if len(floored := cell.floored(own)) > 1:
                    reasons[floored[-1][1]] = "other columns determine it"
            found = {
                self.variants.origin[self.variants.columns.index(c)]: why
                for c, why in reasons.items()
            }
            if (
                found.keys() <= self.aside.keys()
                or len(found | self.aside) == self.variants.n_original
            ):
                return best, climber.trials
            self.aside |= found

    def _with_sharing(
        self, structure: Structure, sharing: Sharing, common: Collection[int] = ()
    ) -> Structure:
        """That sharing wherever a cell offers it. Columns set aside are common to all clusters."""
        specs = []
        for spec in structure:
            aside = self.variants.origin[spec.members[0]] in {*self.aside, *common}
            offered = sharing in self.space.cell(spec, 1).sharings
            specs.append(Spec(spec.members, "all" if aside else sharing if offered else "none"))
        return tuple(specs)

    @cached_property
    def _scaled_singles(self) -> Structure:
        return self._singles([m for spec in self.population.structure for m in spec.members])

    def _openings(self) -> Iterator[Structure]:
        yield self._with_sharing(self._scaled_singles, "none")
        yield self._with_sharing(self._scaled_singles, "covariance")
        yield self._with_sharing(self.population.structure, "covariance")

    def explore(self, n_clusters: int) -> list[Trial]:
        """Every model tried with this many clusters."""
        if n_clusters == 1:
            return self.population_trials
        climber, seed = self._climber(), child_seed(self.seed, n_clusters)
        for structure in dict.fromkeys(self._openings()):
            climber.climb(climber.fit(structure, n_clusters, seed, "start"))
        best = best_of(climber.summits)
        if best.health == fitting.ON_FLOOR:
            # A column with a few tied values lures a cluster to each. See what the others say.
            tied = {column for _, column in climber.mixture(best).floored()}
            members = (m for spec in best.structure for m in spec.members)
            lures = {self.variants.origin[m] for m in members if self.variants.columns[m] in tied}
            structure = self._with_sharing(self._scaled_singles, "covariance", lures)
            if any(spec.sharing != "all" for spec in structure):
                best = best_of(
                    [best, climber.climb(climber.fit(structure, n_clusters, seed, "start"))]
                )
        self._challenge(climber, best, best.structure, "restart")
        return climber.trials

    def _challenge(self, climber: Climber, holder: Trial, structure: Structure, step: str) -> Trial:
        """Fit a structure from fresh starts, and climb from it if it comes close to the holder."""
        seed = child_seed(self.seed, holder.n_clusters, step)
        trial = climber.fit(structure, holder.n_clusters, seed, step)
        close = step != "restart" and trial.score < holder.score + 3 * self.space.penalty
        return best_of([holder, climber.climb(trial)]) if close or trial.beats(holder) else holder

    def refine(self, explored: dict[int, list[Trial]]) -> tuple[list[Trial], list[Trial]]:
        """The further models tried, and each K's best."""
        best = {
            k: min(own, key=lambda t: t.score) if k == 1 else best_of(own)
            for k, own in explored.items()
        }
        offered: set[tuple[int, Structure]] = set()
        trials = self._revisit(best, offered)
        if 1 in best and self.variants.powers and min(best, key=lambda k: best[k].score) > 1:
            trials += self._allow_for_skew(best) + self._revisit(best, offered)
        if self.space.n_rows < self.variants.training.table.n_rows:
            larger = Space(self.variants, _POLISHING_ROWS, self.criterion, self.seed)
            for k, trial in best.items():
                if trial.usable:
                    climber = self._climber(larger)
                    best[k] = climber.climb(
                        climber.fit(trial.structure, k, trial.params, "more rows")
                    )
                    trials += climber.trials
        return trials, list(best.values())

    def _revisit(self, best: dict[int, Trial], offered: set[tuple[int, Structure]]) -> list[Trial]:
        """Offer the leading structure to every other K, until the lead stops changing."""
        trials: list[Trial] = []
        while mixtures := [trial for k, trial in best.items() if k > 1 and trial.usable]:
            leader = min(mixtures, key=lambda trial: trial.score)
            offered.add((leader.n_clusters, leader.structure))
            others = [k for k in best if k > 1 and (k, leader.structure) not in offered]
            if not others:
                break
            for k in others:
                offered.add((k, leader.structure))
                climber = self._climber()
                best[k] = self._challenge(climber, best[k], leader.structure, "revisit K")
                trials += climber.trials
        return trials

    def _allow_for_skew(self, best: dict[int, Trial]) -> list[Trial]:
        """Try one population with a fitted power for each skewed column: skew is not clusters.

        If that takes the lead, the mixtures get the same powers, so that it wins only fairly.
        """
        origin, climber = self.variants.origin, self._climber()
        powers = {at: power for at, power in self.variants.powers.items() if at not in self.aside}
        singles = self._singles(
            [powers.get(origin[m], m) for spec in self._scaled_singles for m in spec.members]
        )
        unskewed = climber.climb(climber.fit(singles, 1, 0, "fitted powers"))
        best[1], trials = min(best[1], unskewed, key=lambda trial: trial.score), climber.trials
        if unskewed.score <= min(trial.score for trial in best.values()):
            kept = {
                origin[m]: m
                for spec in unskewed.structure
                for m in spec.members
                if m in powers.values()
            }
            for k in [k for k, trial in best.items() if k > 1 and trial.usable]:
                climber = self._climber()
                specs = (
                    Spec(tuple(kept.get(origin[m], m) for m in s.members), s.sharing)
                    for s in best[k].structure
                )
                for structure in (tuple(specs), self._with_sharing(singles, "covariance")):
                    start = climber.fit(
                        structure, k, child_seed(self.seed, k, "powers"), "fitted powers"
                    )
                    best[k] = best_of([best[k], climber.climb(start)])
                trials += climber.trials
        return trials

    def notes(self) -> list[str]:
        return [
            f"Column {quoted([self.variants.columns[at].name])} was not used to find the "
            f"clusters, since {why}."
            for at, why in self.aside.items()
        ]
