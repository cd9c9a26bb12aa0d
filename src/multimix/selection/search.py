"""Search the number of components, the cells, the transforms and the variables together."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from multimix.base.errors import quoted
from multimix.base.seeds import child_seed
from multimix.cells.base import Sharing
from multimix.data.columns import Variable
from multimix.em import fitting
from multimix.em.fitting import Effort
from multimix.model import caveats
from multimix.model.spec import CellSpec, ModelSpec
from multimix.selection.climbing import Climber
from multimix.selection.space import Space, Variants
from multimix.selection.trials import Trial, best_trial

Cells = tuple[CellSpec, ...]
_POLISHING_ROWS = 50_000


class Budget(NamedTuple):
    """What a candidate gets while the search explores. Finalists are converged on all rows."""

    search_rows: int = 3_000
    search_iter: int = 150


class Search:
    """`explore` each K by itself, in any order or process; then `refine` them together."""

    def __init__(
        self, variants: Variants, effort: Effort, budget: Budget, criterion: str, seed: int
    ) -> None:
        self.variants, self.criterion, self.seed = variants, criterion, seed
        self.space = Space(variants, budget.search_rows, criterion, seed)
        self.effort = replace(effort, max_iter=min(effort.max_iter, budget.search_iter), tol=1e-6)
        self.aside: dict[Hashable, str] = {}  # columns kept out of the clustering, and why
        self.population, self.population_trials = self._one_population()

    def _climber(self, space: Space | None = None) -> Climber:
        (space or self.space).forget_cells()
        return Climber(space or self.space, self.effort, self.aside, thorough=space is None)

    def _singles(self, variables: Iterable[Variable]) -> ModelSpec:
        return self.variants.spec((self.variants.cell((variable,)) for variable in variables), 1)

    def _one_population(self) -> tuple[Trial, list[Trial]]:
        """The best model with K = 1. Columns that would pass for clusters are set aside."""
        while True:
            climber = self._climber()
            best = climber.climb(climber.fit(self._singles(self.variants.originals), 0, "start"))
            mixture = climber.mixtures[best]
            outliers = caveats.gross_outliers(mixture.engine, self.space.table)
            found = {column.name: "it has a gross outlier" for column in outliers}
            for cell, arrays in mixture.cell_arrays():
                if len(floored := cell.floored(arrays)) > 1:
                    found[floored[-1][1].name] = "other columns determine it"
            none_left = len(found | self.aside) == len(self.variants.originals)
            if found.keys() <= self.aside.keys() or none_left:
                return best, climber.trials
            self.aside |= found

    def _with_sharing(
        self, spec: ModelSpec, sharing: Sharing, common: Collection[Hashable] = ()
    ) -> Cells:
        """That sharing wherever a cell offers it. Columns set aside are common to all."""
        common = {*self.aside, *common}
        return tuple(
            self.variants.cell(cell.variables, "all" if cell.names[0] in common else sharing)
            for cell in spec.cells
        )

    @cached_property
    def _scaled_singles(self) -> ModelSpec:
        return self._singles(self.population.spec.variables)

    def _openings(self) -> Iterator[Cells]:
        yield self._with_sharing(self._scaled_singles, "none")
        yield self._with_sharing(self._scaled_singles, "covariance")
        yield self._with_sharing(self.population.spec, "covariance")

    def explore(self, count: int) -> list[Trial]:
        """Every model tried with this many components."""
        if count == 1:
            return self.population_trials
        climber, seed = self._climber(), child_seed(self.seed, count)
        for cells in dict.fromkeys(self._openings()):
            climber.climb(climber.fit(ModelSpec(cells, count), seed, "start"))
        best = best_trial(climber.summits)
        if best.health == fitting.ON_FLOOR:
            # Components collapse on a column's tied values, so try without that column.
            tied = {column.name for _, column in climber.mixtures[best].floored()}
            cells = self._with_sharing(self._scaled_singles, "covariance", tied)
            if any(cell.sharing != "all" for cell in cells):
                start = climber.fit(ModelSpec(cells, count), seed, "start")
                best = best_trial([best, climber.climb(start)])
        self._challenge(climber, best, best.spec, "restart")
        return climber.trials

    def _challenge(self, climber: Climber, holder: Trial, spec: ModelSpec, step: str) -> Trial:
        """Fit a spec from fresh starts, and climb from it if it comes close to the holder."""
        trial = climber.fit(spec, child_seed(self.seed, spec.n_components, step), step)
        close = step != "restart" and trial.score < holder.score + 3 * self.space.penalty
        return (
            best_trial([holder, climber.climb(trial)]) if close or trial.beats(holder) else holder
        )

    def refine(self, explored: dict[int, list[Trial]]) -> tuple[list[Trial], list[Trial]]:
        """The further models tried, and each K's best."""
        best = {
            k: min(tried, key=lambda trial: trial.score) if k == 1 else best_trial(tried)
            for k, tried in explored.items()
        }
        offered: set[ModelSpec] = set()
        trials = self._revisit(best, offered)
        if 1 in best and self.variants.powers and min(best, key=lambda k: best[k].score) > 1:
            trials += self._allow_for_skew(best) + self._revisit(best, offered)
        if self.space.n_rows < min(_POLISHING_ROWS, self.variants.table.n_rows):
            larger = Space(self.variants, _POLISHING_ROWS, self.criterion, self.seed)
            for k, trial in best.items():
                if trial.usable:
                    climber = self._climber(larger)
                    best[k] = climber.climb(climber.fit(trial.spec, trial.params, "more rows"))
                    trials += climber.trials
        return trials, list(best.values())

    def _revisit(self, best: dict[int, Trial], offered: set[ModelSpec]) -> list[Trial]:
        """Offer the leading cells to every other K, until the lead stops changing."""
        trials: list[Trial] = []
        while mixtures := [trial for k, trial in best.items() if k > 1 and trial.usable]:
            leader = min(mixtures, key=lambda trial: trial.score).spec
            offered.add(leader)
            others = [k for k in best if k > 1 and leader.resized(k) not in offered]
            if not others:
                break
            for k in others:
                offered.add(leader.resized(k))
                climber = self._climber()
                best[k] = self._challenge(climber, best[k], leader.resized(k), "revisit K")
                trials += climber.trials
        return trials

    def _allow_for_skew(self, best: dict[int, Trial]) -> list[Trial]:
        """Try one population with a fitted power for each skewed column: skew is not clusters.

        If that takes the lead, the mixtures get the same powers, so that it wins only fairly.
        """
        climber = self._climber()
        powers = {name: v for name, v in self.variants.powers.items() if name not in self.aside}
        singles = self._singles(powers.get(v.name, v) for v in self._scaled_singles.variables)
        unskewed = climber.climb(climber.fit(singles, 0, "fitted powers"))
        best[1], trials = min(best[1], unskewed, key=lambda trial: trial.score), climber.trials
        if unskewed.score <= min(trial.score for trial in best.values()):
            kept = {v.name: v for v in unskewed.spec.variables if v in powers.values()}
            for k in [k for k, trial in best.items() if k > 1 and trial.usable]:
                climber = self._climber()
                rescaled = tuple(
                    cell._replace(variables=tuple(kept.get(v.name, v) for v in cell.variables))
                    for cell in best[k].spec.cells
                )
                for cells in (rescaled, self._with_sharing(singles, "covariance")):
                    seed = child_seed(self.seed, k, "powers")
                    start = climber.fit(ModelSpec(cells, k), seed, "fitted powers")
                    best[k] = best_trial([best[k], climber.climb(start)])
                trials += climber.trials
        return trials

    def notes(self) -> list[str]:
        return [
            f"Column {quoted([name])} was not used to find the clusters, since {why}."
            for name, why in self.aside.items()
        ]
