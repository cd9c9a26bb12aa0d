"""`select_model`: compare numbers of clusters and partitions, given or searched."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import pandas as pd
from sklearn.base import clone

from multimix.base import limits
from multimix.base.arguments import require_count
from multimix.base.errors import DataError, FitError, quoted
from multimix.base.seeds import as_seed
from multimix.em import fitting
from multimix.model import criteria, profiles, verdicts
from multimix.model.estimator import Multimix
from multimix.selection.search import Search
from multimix.selection.trials import Trial, describe

_STAND_INS = 8
_CLOSE = 6.0  # a smaller difference in the criterion is not strong evidence
_COLUMNS = [
    *("n_components", "cells", "log_likelihood", "n_parameters", *criteria.CRITERIA),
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


@dataclass(frozen=True)
class Selection:
    """The outcome of `select_model`."""

    best_: Multimix
    table_: pd.DataFrame  # a row per model tried, in the order tried
    notes_: list[str]  # what a reader should know about the choice
    criterion: str

    @property
    def separation_(self) -> pd.Series:
        """Columns ranked by how much they tell of the cluster, from 0 to 1."""
        return profiles.separation(self.best_.mixture_)


def select_model(
    X: Any,
    n_components: Iterable[int] | int = range(1, 7),
    *,
    cells: Any = "search",
    criterion: str = "bic",
    sample_weight: Any = None,
    covariates: Any = None,
    **options: Any,
) -> Selection:
    """Fit many models and keep the one with the lowest `criterion`.

    `cells` is "search", one partition as `Multimix` takes it, or a list of partitions.
    `criterion` is "bic", "aic", "icl", "sabic" or "caic". Other `options`, such as
    `categorical` and `random_state`, go to `Multimix`. A model that cannot be fitted gets a
    row that says why.
    """
    selector = Selector(X, cells, criterion, sample_weight, covariates, **options)
    counts = [n_components] if isinstance(n_components, Integral) else n_components
    counts = sorted({require_count("n_components", count) for count in counts})  # type: ignore[union-attr]
    if not counts:
        raise DataError("n_components is empty.")
    limits.within(limits.MAX_COMPONENTS, counts[-1], "clusters")
    return selector.conclude({count: selector.explore(count) for count in counts})


def _partitions(cells: Any) -> list[Any]:
    """A list of partitions, from one or several."""
    if isinstance(cells, Mapping):
        return list(cells.values())
    if cells is None or isinstance(cells, str):
        return [cells]

    def is_partition(item: Any) -> bool:
        if item is None or isinstance(item, str):
            return item in (None, "full", "independent")
        return isinstance(item, list | tuple) and all(
            isinstance(group, list | tuple) for group in item
        )

    return list(cells) if len(cells) and all(map(is_partition, cells)) else [cells]


class Selector:
    """`select_model` in two steps, so that the workflow can give each K a job of its own."""

    def __init__(
        self,
        X: Any,
        cells: Any,
        criterion: str,
        sample_weight: Any = None,
        covariates: Any = None,
        **options: Any,
    ) -> None:
        self.criterion = str(criterion).lower()
        if self.criterion not in criteria.CRITERIA:
            raise DataError(
                f"criterion must be one of {quoted(criteria.CRITERIA)}, not {criterion!r}."
            )
        self.data = X, sample_weight, covariates
        options["random_state"] = as_seed(options.get("random_state"))
        self.base = Multimix(**options)
        self.training = self.base.prepare(*self.data)
        self.search, self.partitions = None, _partitions(cells)
        if isinstance(cells, str) and cells == "search":
            if self.base.common or self.base.shared_covariance:
                raise DataError("The search chooses `common` and `shared_covariance` itself.")
            self.partitions = [None]
            verdicts.require_fittable(self.base.engine_for(self.training), self.training.table)
            self.search = Search(self.training, self.base, self.criterion, self.base.random_state)

    def explore(self, n_clusters: int) -> list[Trial]:
        if self.search is not None and n_clusters <= self.search.space.table.n_rows:
            return self.search.explore(n_clusters)
        return [self._given({"n_components": n_clusters, "cells": own}) for own in self.partitions]

    def _given(self, settings: dict[str, Any]) -> Trial:
        model, training = clone(self.base).set_params(**settings), self.training
        engine, table = model.engine_for(training), training.compact()
        try:
            fit = model.solve(engine, table)
        except FitError as error:
            row = {"n_components": engine.n_clusters, "cells": describe(fitting.cells_of(engine))}
            return Trial(row | {"status": str(error), "step": "given"})
        trial = Trial.of(
            fit, table, training.log_jacobian, self.criterion, "given", training.table.n_rows
        )
        return replace(trial, settings=settings)

    def _finished(self, trial: Trial, step: str, adopt: bool) -> tuple[Trial, Multimix]:
        """Carry a trial on to convergence on all rows."""
        model = clone(self.base).set_params(**trial.settings)
        training = (
            self.training if model.transforms == self.base.transforms else model.prepare(*self.data)
        )
        engine, table, effort = model.engine_for(training), training.compact(), model.effort()
        fitting.group_patterns(engine, table)
        if not adopt and engine.pass_seconds(table) > 1e-3:  # a loser's last digits are dear
            effort = replace(effort, max_iter=min(effort.max_iter, 60))
        done = adopt and (trial.row["converged"] or self.search is None)
        fit = fitting.refit(
            engine, table, trial.params, replace(effort, max_iter=1) if done else effort
        )
        fit = replace(
            fit,
            n_iter=trial.row["n_iter"] + (0 if done else fit.n_iter),
            converged=trial.row["converged"] if done else fit.converged,
            n_starts=trial.row["n_starts"],
            n_starts_at_best=trial.row["n_starts_at_best"],
        )
        result = Trial.of(
            fit, table, training.log_jacobian, self.criterion, step, training.table.n_rows
        )
        if adopt:
            model.adopt(fit, training, table)
        return replace(result, settings=trial.settings), model

    def _refined(
        self, search: Search, explored: dict[int, list[Trial]]
    ) -> tuple[list[Trial], list[Trial]]:
        """Every model that the search tried, and for each K its best, converged on all rows."""
        searched = {k: own for k, own in explored.items() if own[0].structure}
        further, summits = search.refine(searched) if searched else ([], [])
        trials, finalists = [*(t for own in explored.values() for t in own), *further], []
        for summit in summits:
            # A cluster can wither on the way to convergence. Then the next best model stands in.
            others = sorted(searched[summit.n_clusters], key=lambda t: (t.health, t.score))
            final = summit
            for trial in (own for own in [summit, *others[:_STAND_INS]] if own.usable):
                trial.settings = search.variants.settings(trial.structure, trial.n_clusters)
                final = self._finished(trial, "converge", adopt=False)[0]
                trials.append(final)
                if final.usable:
                    break
            finalists.append(final)
        final_score = {trial.n_clusters: trial.score for trial in finalists}
        for trial in trials:
            collapsed = (
                trial.health == fitting.ON_FLOOR and trial.score < final_score[trial.n_clusters]
            )
            if collapsed or trial.row.get("rows") != self.training.table.n_rows:
                trial.withdraw()
            trial.row["search_score"] = trial.score if trial.usable and not collapsed else math.nan
        return trials, finalists

    def conclude(self, explored: dict[int, list[Trial]]) -> Selection:
        explored = dict(sorted(explored.items()))
        trials = finalists = [trial for own in explored.values() for trial in own]
        if self.search is not None:
            trials, finalists = self._refined(self.search, explored)
        winner = self._winner(finalists, trials)
        final, model = self._finished(winner, winner.row["step"], adopt=True)
        winner.row |= final.row
        for trial in trials:
            trial.row |= {"finalist": trial in finalists, "chosen": trial is winner}
            trial.row.setdefault("accepted", False)
        table = pd.DataFrame([trial.row for trial in trials], columns=_COLUMNS)
        if any(column.transform for column in model.schema_.numeric) and self.search is None:
            # Published figures are usually for the transformed columns, without the Jacobian.
            own = self.training.table
            slopes = (
                column.transform_log_slope(own[column]) for column in self.training.schema.numeric
            )
            jacobian = sum(map(own.weighted_sum, slopes))
            table["log_likelihood_transformed"] = table.log_likelihood - jacobian
            table["bic_transformed"] = table.bic + 2 * jacobian
        return Selection(
            model, table, self._notes(model, winner, finalists, list(explored)), self.criterion
        )

    def _winner(self, finalists: Sequence[Trial], trials: Sequence[Trial]) -> Trial:
        usable = [trial for trial in finalists if trial.usable]
        identified = [trial for trial in usable if trial.row["status"] != "not identified"]
        largest = max((trial.n_clusters for trial in usable), default=0)
        if largest <= 1 < max(trial.n_clusters for trial in trials):
            # With an outlier to blame, "no clusters" would be the wrong answer.
            engine = self.base.engine_for(self.training)
            if advice := verdicts.outlier_advice(engine, self.training.table):
                raise FitError(f"No model with several clusters could be fitted. {advice[0]}")
        if not usable:
            raise FitError(f"No model could be fitted: {(finalists or trials)[0].row['status']}")
        return min(identified or usable, key=lambda trial: round(trial.score, 2))

    def _notes(
        self, model: Multimix, winner: Trial, finalists: Sequence[Trial], counts: list[int]
    ) -> list[str]:
        k, name = winner.n_clusters, self.criterion.upper()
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
                f"A model with K = {second.n_clusters} is a close runner-up, "
                f"{gap:.1f} behind in {name}."
            )
        telling = [
            c.name for cell in model.mixture_.cells if cell.sharing != "all" for c in cell.columns
        ]
        if k > 1 and len(telling) == 1 < len(model.mixture_.columns):
            notes.append(
                f"Only {quoted(telling)} differs between the clusters, "
                "so they may just describe its shape."
            )
        return notes + model.caveats_
