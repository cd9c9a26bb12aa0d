"""Fit models that the user gave, and choose among them by a criterion."""

import math
from collections.abc import Sequence
from dataclasses import replace

from multimix.base.errors import FitError, quoted
from multimix.data.table import Table
from multimix.em import fitting
from multimix.em.fitting import Effort
from multimix.model import caveats
from multimix.model.fit import fit_spec, merged_by_overlap
from multimix.model.mixture import FittedMixture
from multimix.model.spec import ModelSpec
from multimix.selection.choice import Choice, Fitted, table_of
from multimix.selection.trials import Trial

_CLOSE = 6.0  # a smaller difference in the criterion is not strong evidence


class GivenModels:
    def __init__(self, table: Table, effort: Effort, criterion: str, seed: int, extra: int) -> None:
        """Each spec has `extra` components beyond its clusters."""
        self.table, self.compact, self.extra = table, table.compact(), extra
        self.effort, self.criterion, self.seed = effort, criterion, seed

    def fit(self, spec: ModelSpec) -> Trial:
        count = spec.n_components - self.extra
        try:
            mixture, table = fit_spec(spec, self.compact, self.effort, self.seed)
        except FitError as error:
            row = {"n_components": count, "cells": spec.describe(self.table.schema)}
            return Trial(spec, row | {"status": str(error), "step": "given"})
        mixture = merged_by_overlap(mixture, table, count) if self.extra else mixture
        return Trial.of(mixture, table, self.criterion, "given", self.table.n_rows)

    def _restored(self, trial: Trial) -> Fitted:
        engine = trial.spec.engine(self.table.schema)
        table = engine.arranged(self.compact)
        run = fitting.refit(engine, table, trial.params, replace(self.effort, max_iter=1))
        history = ("n_iter", "converged", "n_starts", "n_starts_at_best")
        run = replace(run, **{name: trial.row[name] for name in history})
        mixture = merged_by_overlap(
            FittedMixture.of(trial.spec, engine, table, run), table, trial.n_clusters
        )
        return Fitted(mixture, table if table.survey.allows_merging else self.table)

    def choose(self, trials: Sequence[Trial]) -> Choice:
        winner = self._winner(trials)
        best, tried = self._restored(winner), table_of(trials, trials, winner)
        numeric, rows = best.mixture.schema.numeric, self.compact
        if transformed := [c for c in numeric if c.transform and c.kind == "measured"]:
            # Published figures are usually for the transformed columns, without the Jacobian.
            scaling = sum(
                rows.weighted_sum(~rows.missing(c)) * math.log(c.scale) for c in transformed
            )
            jacobian = rows.log_jacobian(transformed) + scaling
            tried["log_likelihood_transformed"] = tried.log_likelihood - jacobian
            tried["bic_transformed"] = tried.bic + 2 * jacobian / rows.survey.effect
        return Choice(best, tried, self._notes(winner, trials))

    def _winner(self, trials: Sequence[Trial]) -> Trial:
        usable = [trial for trial in trials if trial.usable]
        identified = [trial for trial in usable if trial.row["status"] != "not identified"]
        largest = max((trial.n_clusters for trial in usable), default=0)
        if largest <= 1 < max(trial.n_clusters for trial in trials):
            # With an outlier to blame, "no clusters" would be the wrong answer.
            engine = trials[0].spec.engine(self.table.schema)
            if advice := caveats.outlier_advice(engine, self.table):
                raise FitError(f"No model with several clusters could be fitted. {advice[0]}")
        if not usable:
            raise FitError(f"No model could be fitted: {trials[0].row['status']}")
        return min(identified or usable, key=lambda trial: round(trial.score, 2))

    def _notes(self, winner: Trial, trials: Sequence[Trial]) -> list[str]:
        k, counts, notes = winner.n_clusters, sorted({t.n_clusters for t in trials}), []
        if k == 1 and len(counts) > 1:
            notes.append("No clusters were found: one population describes these data best.")
        elif len(counts) > 1 and k in (counts[0], counts[-1]):
            notes.append(
                f"K = {k} is at the edge of the range tried. Widen the range to be sure of it."
            )
        rivals = [trial for trial in trials if trial.usable and trial is not winner]
        second = min(rivals, key=lambda trial: trial.score, default=None)
        if second is not None and abs(gap := second.score - winner.score) < _CLOSE:
            notes.append(
                f"A model with K = {second.n_clusters} is a close runner-up, "
                f"{gap:.1f} behind in {self.criterion.upper()}."
            )
        differing = [n for cell in winner.spec.cells if cell.sharing != "all" for n in cell.names]
        if k > 1 and len(differing) == 1 < len(winner.spec.variables):
            notes.append(
                f"Only {quoted(differing)} differs between the clusters, "
                "so they may just describe its shape."
            )
        return notes
