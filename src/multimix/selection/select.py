"""Carry each K's best model to convergence on all rows, and choose among them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from multimix.base.criteria import CRITERIA
from multimix.base.errors import FitError, quoted
from multimix.data.columns import Variable
from multimix.data.table import Table
from multimix.data.training import reencoded
from multimix.em import fitting
from multimix.em.fitting import Effort
from multimix.model import caveats
from multimix.model.fit import fit_spec
from multimix.model.mixture import FittedMixture
from multimix.model.spec import ModelSpec
from multimix.selection.search import Search
from multimix.selection.trials import Trial

_STAND_INS = 8
_CLOSE = 6.0  # a smaller difference in the criterion is not strong evidence
_COLUMNS = [
    *("n_components", "cells", "log_likelihood", "n_parameters", *CRITERIA),
    *(
        "relative_entropy",
        "smallest_cluster",
        "converged",
        "n_iter",
        "n_starts",
        "n_starts_at_best",
    ),
    *("status", "step", "rows", "search_score", "accepted", "finalist", "chosen"),
]


class Choice(NamedTuple):
    mixture: FittedMixture
    rows: Table  # the training rows, on the mixture's scales
    tried: pd.DataFrame
    notes: list[str]


class Selector:
    def __init__(
        self, table: Table, effort: Effort, criterion: str, seed: int, search: Search | None
    ) -> None:
        self.table, self.effort, self.criterion = table, effort, criterion
        self.seed, self.search = seed, search
        self._encoded: tuple[set[Variable], Table, Table] | None = None

    def explore(self, specs: Sequence[ModelSpec]) -> list[Trial]:
        """The models tried with these specs' number of components: a search's, or else they."""
        count = specs[0].n_components
        if self.search is not None and count <= self.search.space.table.n_rows:
            return self.search.explore(count)
        return [self._given(spec) for spec in specs]

    def _tables(self, spec: ModelSpec) -> tuple[Table, Table]:
        """All rows on a spec's scales: as they came, and with equal rows merged."""
        wanted, table = set(spec.variables), self.table
        if self._encoded is None or self._encoded[0] != wanted:
            if self.search is not None and wanted != table.schema.variables.keys():
                variants = self.search.variants
                table = reencoded(table, variants.source, variants.schema_for(spec))
            self._encoded = wanted, table, table.compact()
        return self._encoded[1:]

    def _trial(self, mixture: FittedMixture, table: Table, step: str) -> Trial:
        return Trial.of(mixture, table, self.criterion, step, self.table.n_rows)

    def _given(self, spec: ModelSpec) -> Trial:
        try:
            mixture, table = fit_spec(spec, self._tables(spec)[1], self.effort, self.seed)
        except FitError as error:
            row = {"n_components": spec.n_components, "cells": spec.describe(self.table.schema)}
            return Trial(spec, row | {"status": str(error), "step": "given"})
        return self._trial(mixture, table, "given")

    def _continued(self, trial: Trial, converge: bool) -> tuple[FittedMixture, Table]:
        """A trial's mixture on all rows: carried on to convergence, or just as it is."""
        table = self._tables(trial.spec)[1]
        engine = trial.spec.engine(table.schema)
        table = engine.arranged(table)
        effort = self.effort if converge else replace(self.effort, max_iter=1)
        run = fitting.refit(engine, table, trial.params, effort)
        run = replace(
            run,
            n_iter=trial.row["n_iter"] + converge * run.n_iter,
            converged=run.converged if converge else trial.row["converged"],
            n_starts=trial.row["n_starts"],
            n_starts_at_best=trial.row["n_starts_at_best"],
        )
        return FittedMixture.of(trial.spec, engine, table, run), table

    def _refined(
        self, search: Search, explored: dict[int, list[Trial]]
    ) -> tuple[list[Trial], list[Trial]]:
        """Every model that the search tried, and for each K its best, converged on all rows."""
        searched = {k: tried for k, tried in explored.items() if tried[0].row["step"] != "given"}
        further, summits = search.refine(searched) if searched else ([], [])
        trials, finalists = [*(t for tried in explored.values() for t in tried), *further], []
        for summit in summits:
            # A component can empty on the way to convergence. Then the next best model stands in.
            others = sorted(searched[summit.n_components], key=lambda t: (t.health, t.score))
            final = summit
            for trial in (t for t in [summit, *others[:_STAND_INS]] if t.usable):
                final = self._trial(*self._continued(trial, converge=True), "converge")
                trials.append(final)
                if final.usable:
                    break
            finalists.append(final)
        final_score = {trial.n_components: trial.score for trial in finalists}
        for trial in trials:
            collapsed = (
                trial.health == fitting.ON_FLOOR and trial.score < final_score[trial.n_components]
            )
            if collapsed or trial.row.get("rows") != self.table.n_rows:
                trial.withdraw()
            trial.row["search_score"] = trial.score if trial.usable and not collapsed else math.nan
        return trials, finalists

    def conclude(self, explored: dict[int, list[Trial]]) -> Choice:
        explored = dict(sorted(explored.items()))
        trials = finalists = [trial for tried in explored.values() for trial in tried]
        if self.search is not None:
            trials, finalists = self._refined(self.search, explored)
        winner = self._winner(finalists, trials)
        mixture, rows = self._continued(winner, converge=False)
        for trial in trials:
            trial.row |= {"finalist": trial in finalists, "chosen": trial is winner}
            trial.row.setdefault("accepted", False)
        tried = pd.DataFrame([trial.row for trial in trials], columns=_COLUMNS)
        numeric = mixture.schema.numeric
        if any(column.transform for column in numeric) and self.search is None:
            # Published figures are usually for the transformed columns, without the Jacobian.
            rescaling = sum(
                rows.weighted_sum(~rows.missing(c)) * math.log(c.scale) for c in numeric
            )
            jacobian = rows.log_jacobian(numeric) + rescaling
            tried["log_likelihood_transformed"] = tried.log_likelihood - jacobian
            tried["bic_transformed"] = tried.bic + 2 * jacobian
        rows = rows if rows.survey.allows_merging else self._tables(winner.spec)[0]
        return Choice(mixture.canonical(), rows, tried, self._notes(winner, finalists, [*explored]))

    def _winner(self, finalists: Sequence[Trial], trials: Sequence[Trial]) -> Trial:
        usable = [trial for trial in finalists if trial.usable]
        identified = [trial for trial in usable if trial.row["status"] != "not identified"]
        largest = max((trial.n_components for trial in usable), default=0)
        if largest <= 1 < max(trial.n_components for trial in trials):
            # With an outlier to blame, "no clusters" would be the wrong answer.
            engine = trials[0].spec.engine(self._tables(trials[0].spec)[0].schema)
            if advice := caveats.outlier_advice(engine, self._tables(trials[0].spec)[0]):
                raise FitError(f"No model with several clusters could be fitted. {advice[0]}")
        if not usable:
            raise FitError(f"No model could be fitted: {(finalists or trials)[0].row['status']}")
        return min(identified or usable, key=lambda trial: round(trial.score, 2))

    def _notes(self, winner: Trial, finalists: Sequence[Trial], counts: list[int]) -> list[str]:
        k, name = winner.n_components, self.criterion.upper()
        notes = [] if self.search is None else self.search.notes()
        if k == 1 and len(counts) > 1:
            notes.insert(0, "No clusters were found: one population describes these data best.")
        elif len(counts) > 1 and k in (counts[0], counts[-1]):
            notes.append(
                f"K = {k} is at the edge of the range tried. Widen the range to be sure of it."
            )
        rivals = [trial for trial in finalists if trial.usable and trial is not winner]
        second = min(rivals, key=lambda trial: trial.score, default=None)
        if second is not None and abs(gap := second.score - winner.score) < _CLOSE:
            notes.append(
                f"A model with K = {second.n_components} is a close runner-up, "
                f"{gap:.1f} behind in {name}."
            )
        differing = [
            name for cell in winner.spec.cells if cell.sharing != "all" for name in cell.names
        ]
        if k > 1 and len(differing) == 1 < len(winner.spec.variables):
            notes.append(
                f"Only {quoted(differing)} differs between the clusters, "
                "so they may just describe its shape."
            )
        return notes
