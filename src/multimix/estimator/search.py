"""`select_model`: compare numbers of clusters and partitions, given or searched."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import pandas as pd

from multimix.base import limits
from multimix.base.arguments import require_count
from multimix.base.classic import NAMED_CELLS
from multimix.base.criteria import CRITERIA
from multimix.base.errors import DataError, FitError, quoted
from multimix.base.progress import spread_with_progress
from multimix.base.seeds import as_seed
from multimix.data.grading import graded
from multimix.data.source import Source
from multimix.estimator.display import paragraphs
from multimix.estimator.enumeration import enumerate_models
from multimix.estimator.mixture import Multimix
from multimix.estimator.settings import keywords_for, named_scales, spec_for, table_for
from multimix.inference.models import effort_of
from multimix.model import caveats, profiles
from multimix.model.matching import adjusted_rand
from multimix.model.mixture import FittedMixture
from multimix.model.spec import ModelSpec
from multimix.selection import finishing
from multimix.selection.choice import Fitted
from multimix.selection.given import GivenModels
from multimix.selection.search import Budget, Search
from multimix.selection.space import Space
from multimix.selection.trials import Trial
from multimix.selection.verdict import UNRELATED, Verdict, verdict_of

_SEARCHED = ("common", "shared_covariance", "cell_options", "extra_components")
_ALIKE = 0.4  # an adjusted Rand index


@dataclass(frozen=True, repr=False)
class Selection:
    """The outcome of `select_model`."""

    best_: Multimix
    table_: pd.DataFrame  # a row per model tried, in the order tried
    notes_: list[str]  # what a reader should know about the choice
    criterion: str
    wild_: pd.DataFrame  # `row`, `column` and `value` of what was too far out to be used
    verdict: Verdict | Callable[[], Verdict]  # for given cells, it is worked out when first read
    runner_up_: Multimix | None = None  # a quite different clustering with about as much support

    @cached_property
    def assessment_(self) -> Verdict:
        return self.verdict if isinstance(self.verdict, Verdict) else self.verdict()

    @property
    def verdict_(self) -> str:
        """What the rows hold: "separate groups", "overlapping groups" or "one population"."""
        return self.assessment_.kind

    @property
    def evidence_(self) -> str:
        return self.assessment_.evidence

    @property
    def segments_(self) -> bool:
        """Whether the clusters of `best_` are segments, which cut through what the rows hold."""
        return self.assessment_.segments

    @cached_property
    def separation_(self) -> pd.Series:
        """Columns ranked by how much they tell of the cluster, from 0 to 1."""
        return profiles.separation(self.best_.mixture_)

    @property
    def _lines(self) -> list[str]:
        shares = ", ".join(f"{weight:.0%}" for weight in self.best_.weights_)
        parts = "segment(s)" if self.segments_ else "cluster(s)"
        return [
            f"The rows form {self.assessment_.headline}.",
            self.evidence_,
            f"best_ has {self.best_.n_components} {parts}: {shares}.",
            *self.notes_,
        ]

    def __repr__(self) -> str:
        return "\n".join(self._lines)

    def _repr_html_(self) -> str:
        return paragraphs(self._lines[0], self._lines[1:]) + str(self.best_._repr_html_())

    def model(self, n_components: int) -> Multimix:
        """The chosen cells fitted with this many clusters, as `enumerate_models` has them."""
        if n_components == self.best_.n_components:
            return self.best_
        if not (models := enumerate_models(self.best_, [n_components]).models_):
            raise FitError(f"With {n_components} clusters, every start left one with too few rows.")
        return models[n_components]


def select_model(
    X: Any,
    n_components: Iterable[int] | int = range(1, 7),
    *,
    cells: Any = "search",
    criterion: str = "bic",
    sample_weight: Any = None,
    covariates: Any = None,
    strata: Any = None,
    psu: Any = None,
    real: Collection[object] | bool = (),
    **options: Any,
) -> Selection:
    """Find the clusters that the rows hold, or choose among given models.

    With `cells="search"`, K is the number of real groups, or the nearest that `n_components`
    allows. The search explores with at most `search_rows` rows and `search_iter` passes a start.

    Otherwise `cells` is one partition as `Multimix` takes it, or a list of them, and the lowest
    `criterion` wins: "bic", "aic", "icl", "sabic" or "caic". A model that cannot be fitted gets a
    row that says why. Other `options`, such as `categorical` and `random_state`, go to `Multimix`.

    Values that look like missing codes, such as -99, are refused. `real` lists those that are real
    values, or is True for all.
    """
    search = ModelSearch(
        X, n_components, cells, criterion, sample_weight, covariates, strata, psu, **options
    )
    if real is not True:
        search.source.refuse_missing_codes(real or ())
    found = search.conclude(search.fit_given(search.counts))
    for model in filter(None, (found.best_, found.runner_up_)):
        model._labels = model._quietly_predicted(X, covariates)
    return found


def _partitions(cells: Any) -> list[Any]:
    """A list of partitions, from one or several."""
    if isinstance(cells, Mapping):
        return list(cells.values())
    if cells is None or isinstance(cells, str):
        return [cells]

    def is_partition(item: Any) -> bool:
        if item is None or isinstance(item, str):
            return item in (None, *NAMED_CELLS)
        return isinstance(item, list | tuple) and all(
            isinstance(group, list | tuple) for group in item
        )

    return list(cells) if len(cells) and all(map(is_partition, cells)) else [cells]


class ModelSearch:
    """`select_model` in two steps, so that the workflow can share given models among jobs."""

    def __init__(
        self,
        X: Any,
        n_components: Any,
        cells: Any,
        criterion: str,
        sample_weight: Any = None,
        covariates: Any = None,
        strata: Any = None,
        psu: Any = None,
        **options: Any,
    ) -> None:
        self.criterion = str(criterion).lower()
        if self.criterion not in CRITERIA:
            raise DataError(f"criterion must be one of {quoted(CRITERIA)}, not {criterion!r}.")
        counts = [n_components] if isinstance(n_components, Integral) else n_components
        self.counts = sorted({require_count("n_components", count) for count in counts})
        if not self.counts:
            raise DataError("n_components is empty.")
        limits.within(limits.MAX_COMPONENTS, self.counts[-1], "clusters")
        asked = (key for key in Budget._fields if key in options)
        self.budget = Budget(**{key: require_count(key, options.pop(key)) for key in asked})
        self.seed = options["random_state"] = as_seed(options.get("random_state"))
        template = Multimix(**options)
        self.settings, self.effort = template.get_params(), effort_of(template)
        self.searching = isinstance(cells, str) and cells == "search"
        self.partitions = [] if self.searching else _partitions(cells)
        if self.searching and (given := [key for key in _SEARCHED if self.settings[key]]):
            raise DataError(f"The search chooses {quoted(given)} itself.")
        source = Source(X, template.n_jobs)
        self.source = source.without_sparse_numbers() if self.searching else source
        self.table = table_for(
            self.settings, self.source, self.partitions, sample_weight, covariates, strata, psu
        )
        # Refuse wrong names and values now, whether or not a given model would meet them.
        singles = self._spec(None, 1)
        caveats.require_fittable(singles.engine(self.table.schema), self.table)

    def _spec(self, cells: Any, n_components: int) -> ModelSpec:
        changed = {"cells": cells, "n_components": n_components}
        return spec_for(self.settings | changed, self.table.schema)

    @cached_property
    def _given(self) -> GivenModels:
        extra = self.settings["extra_components"]
        return GivenModels(self.table, self.effort, self.criterion, self.seed, extra)

    def fit_given(self, counts: Sequence[int]) -> list[Trial]:
        specs = [self._spec(cells, count) for count in counts for cells in self.partitions]
        return spread_with_progress("fitting", self._given.fit, specs, 1) if specs else []

    def conclude(self, trials: Sequence[Trial]) -> Selection:
        """`trials` are those of `fit_given`, in any order of K."""
        verdict: Verdict | Callable[[], Verdict]
        if self.searching:
            space, search = self._search(self.counts)
            choice = finishing.finish(space, search, self.effort)
            verdict = verdict_of(search) if search else UNRELATED
            verdict = verdict._replace(segments=choice.best.mixture.n_clusters > verdict.n_groups)
        else:
            choice = self._given.choose(sorted(trials, key=lambda trial: trial.n_clusters))
            verdict = partial(self._verdict_on, choice.best.mixture)
        best = self._estimator(choice.best)
        wild = finishing.wild_values(space.whole if self.searching else self.table, self.source)
        notes = choice.notes + finishing.wild_notes(wild) + best.caveats_
        runner_up = choice.runner_up and self._estimator(choice.runner_up)
        return Selection(best, choice.tried, notes, self.criterion, wild, verdict, runner_up)

    def _search(self, counts: Sequence[int]) -> tuple[Space, Search | None]:
        whole = graded(self.table, self.source, self.table.schema.named, keep_plain=True)
        families = {n: f for n, f in (self.settings["families"] or {}).items() if f != "latent"}
        families = families if whole.schema.adjusters is None else {}
        scales = named_scales(self.settings)
        space = Space(
            whole, families, scales, self.budget.search_rows, self.criterion, counts[0] > 1
        )
        if not space.related and counts[0] > 1:
            raise FitError(f"No column varies, so there are no {counts[0]} clusters.")
        return space, Search(
            space, counts, self.effort, self.budget, self.seed
        ) if space.related else None

    def _verdict_on(self, mixture: FittedMixture) -> Verdict:
        """For a given model: what the default search finds, and whether the model finds it too."""
        space, search = self._search([1, self.counts[-1]])
        if search is None:
            return UNRELATED._replace(segments=mixture.n_clusters > 1)
        verdict, rows = verdict_of(search), self.table.rows.searchsorted(space.table.rows)
        labels = mixture.probabilities(self.table.take(rows)).argmax(axis=1)
        alike = adjusted_rand(labels, search.natural.labels) > _ALIKE
        k = mixture.n_clusters
        return verdict._replace(segments=k > verdict.n_groups or (k > 1 and not alike))

    def _estimator(self, fitted: Fitted) -> Multimix:
        mixture, count = fitted.mixture, fitted.mixture.n_clusters
        if self.searching:
            keywords = keywords_for(mixture)
        else:
            cells = next(c for c in self.partitions if self._spec(c, count) == mixture.spec)
            keywords = {"n_components": count, "cells": cells}
        return Multimix(**self.settings | keywords)._take_fit(*fitted)
