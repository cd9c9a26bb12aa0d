"""`select_model`: compare numbers of clusters and partitions, given or searched."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import pandas as pd

from multimix.base import limits
from multimix.base.arguments import require_count
from multimix.base.criteria import CRITERIA
from multimix.base.errors import DataError, quoted
from multimix.base.seeds import as_seed
from multimix.data.source import Source
from multimix.estimator.mixture import Multimix
from multimix.estimator.settings import keywords_for, spec_for, table_for
from multimix.inference.models import effort_of
from multimix.model import caveats, profiles
from multimix.model.spec import ModelSpec
from multimix.selection.search import Budget, Search
from multimix.selection.select import Selector
from multimix.selection.space import Variants
from multimix.selection.trials import Trial


@dataclass(frozen=True)
class Selection:
    """The outcome of `select_model`. All but `best_`, which saves itself, is plain data."""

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
    `criterion` is "bic", "aic", "icl", "sabic" or "caic". The search explores with at most
    `search_rows` rows and `search_iter` passes a start. Other `options`, such as
    `categorical` and `random_state`, go to `Multimix`. A model that cannot be fitted gets a
    row that says why.
    """
    search = ModelSearch(X, cells, criterion, sample_weight, covariates, **options)
    counts = [n_components] if isinstance(n_components, Integral) else n_components
    counts = sorted({require_count("n_components", count) for count in counts})  # type: ignore[union-attr]
    if not counts:
        raise DataError("n_components is empty.")
    limits.within(limits.MAX_COMPONENTS, counts[-1], "clusters")
    return search.conclude({count: search.explore(count) for count in counts})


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


class ModelSearch:
    """`select_model` in two steps, so that the workflow can give each K a job."""

    def __init__(
        self,
        X: Any,
        cells: Any,
        criterion: str,
        sample_weight: Any = None,
        covariates: Any = None,
        **options: Any,
    ) -> None:
        if (name := str(criterion).lower()) not in CRITERIA:
            raise DataError(f"criterion must be one of {quoted(CRITERIA)}, not {criterion!r}.")
        asked = {
            key: require_count(key, options.pop(key)) for key in Budget._fields if key in options
        }
        seed = options["random_state"] = as_seed(options.get("random_state"))
        template = Multimix(**options)
        self.settings, self.partitions = template.get_params(), _partitions(cells)
        source, effort, search = Source(X, template.n_jobs), effort_of(template), None
        self.table = table_for(self.settings, source, sample_weight, covariates)
        if isinstance(cells, str) and cells == "search":
            if template.common or template.shared_covariance:
                raise DataError("The search chooses `common` and `shared_covariance` itself.")
            self.partitions, singles = [None], self._spec(None, 1)
            caveats.require_fittable(singles.engine(self.table.schema), self.table)
            variants = Variants(source, self.table, singles, template.transforms or ())
            search = Search(variants, effort, Budget(**asked), name, seed)
        self.selector = Selector(self.table, effort, name, seed, search)

    def _spec(self, cells: Any, n_components: int) -> ModelSpec:
        changed = {"cells": cells, "n_components": n_components}
        return spec_for(self.settings | changed, self.table.schema)

    def explore(self, n_components: int) -> list[Trial]:
        specs = [self._spec(cells, n_components) for cells in self.partitions]
        return self.selector.explore(specs)

    def conclude(self, explored: dict[int, list[Trial]]) -> Selection:
        choice = self.selector.conclude(explored)
        spec = choice.mixture.spec
        if self.selector.search is None:
            cells = next(c for c in self.partitions if self._spec(c, spec.n_components) == spec)
            keywords = {"n_components": spec.n_components, "cells": cells}
        else:
            keywords = keywords_for(spec, choice.mixture.schema, self.settings)
        best = Multimix(**self.settings | keywords)._take_fit(choice.mixture, choice.rows)
        return Selection(best, choice.tried, choice.notes + best.caveats_, self.selector.criterion)
