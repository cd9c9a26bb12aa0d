"""The scikit-learn transformer."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.exceptions import NotFittedError

from multimix.base.arguments import as_names, require_count
from multimix.base.errors import DataError, MultimixWarning, quoted, warn
from multimix.base.limits import LEAST_ROWS_SHOWN
from multimix.base.seeds import as_seed
from multimix.data.columns import Numeric
from multimix.data.schema import Schema, require_columns
from multimix.data.source import Source
from multimix.data.table import Table
from multimix.data.training import checked_weights
from multimix.discretize import rules
from multimix.discretize.bins import Bins, Coder
from multimix.discretize.information import joint_cuts, usual_total
from multimix.estimator.base import TableEstimator
from multimix.estimator.mixture import Multimix
from multimix.estimator.search import select_model
from multimix.model.mixture import FittedMixture
from multimix.model.profiles import column_separation

METHODS = ("information", "marginal", "univariate", "quantile", "kmeans")
_PLAIN_BINS = 4  # per column, for quantile and k-means bins when no total is given
_UNIVARIATE_ROWS = 20_000
_WEIGHTED_ROWS = 200_000


def _repeated(weights: np.ndarray | None) -> np.ndarray | None:
    """Row numbers, each repeated in proportion to its weight."""
    if weights is None:
        return None
    most = max(len(weights), _WEIGHTED_ROWS)
    scale = 1.0 if weights.sum() <= most and not (weights % 1).any() else most / weights.sum()
    counts = np.diff((weights.cumsum() * scale).round().astype(int), prepend=0)
    return np.repeat(np.arange(len(weights)), counts)


def _sorted(values: np.ndarray) -> np.ndarray:
    return np.sort(values[np.isfinite(values)])


def _without_ends(ordered: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The cuts are saved, and one among the outermost `rows` would give their values away."""
    few = LEAST_ROWS_SHOWN
    return ordered.clip(rows[few - 1], rows[-few]) if len(rows) > 6 * few else ordered


class MixtureDiscretizer(OneToOneFeatureMixin, TransformerMixin, TableEstimator):
    """Replace continuous columns by codes. Missing stays missing, and other columns pass through.

    Parameters
    ----------
    method : str
        "information": ordered intervals, chosen jointly to keep the most information about the
        whole row. "marginal": the cluster whose marginal density is highest. "univariate": the
        same, from a mixture for each column alone. "quantile" and "kmeans": plain bins.
    total_bins : int or None
        Bins over all continuous columns; None lets the method choose. The marginal and
        univariate rules have one code per component instead.
    model : Multimix or None
        Used as it is if fitted, and fitted if not. With None, `select_model` finds one.
    categorical, continuous, weight_kind, random_state, n_jobs
        As for `Multimix`.

    Attributes
    ----------
    cut_points_ : dict
        Each continuous column's cuts. A value equal to a cut goes to the interval above it.
    ranges_ : DataFrame
        A row per interval: `column`, `code`, `lower`, `upper`. A code can have several.
    fallback_ : dict
        The columns that got quantile bins instead, and why.
    model_ : Multimix or None
    """

    def __init__(
        self,
        method: str = "information",
        *,
        total_bins: int | None = None,
        model: Multimix | None = None,
        categorical: Sequence[Hashable] | None = None,
        continuous: Sequence[Hashable] | None = None,
        weight_kind: str = "frequency",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.total_bins = total_bins
        self.model = model
        self.categorical = categorical
        self.continuous = continuous
        self.weight_kind = weight_kind
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, covariates: Any = None
    ) -> Self:
        """Choose the cuts. `y` is ignored; `covariates` are for a model that has them."""
        if self.method not in METHODS:
            raise DataError(f"method must be one of {quoted(METHODS)}, not {self.method!r}.")
        source, seed = Source(X), as_seed(self.random_state)
        weights = checked_weights(sample_weight, source, self.weight_kind)
        model = self._mixture(X, seed, {"sample_weight": weights, "covariates": covariates})
        rows, kinds = _repeated(weights), (as_names(self.categorical), as_names(self.continuous))
        counted = source if rows is None else source.take(np.unique(rows))
        schema = Schema.infer(counted, *kinds) if model is None else model.schema_
        where, ordered = schema.positions(source, type(self).__name__), {}
        for column in schema.numeric:
            values = source.column(where[column.name]).numbers.astype(float)
            ordered[column] = _sorted(values if rows is None else values[rows])
            if self.method in ("information", "marginal"):
                is_copied = rows is not None and model.weight_kind == "sampling"  # type: ignore[union-attr]
                ordered[column] = _without_ends(
                    ordered[column], _sorted(values) if is_copied else ordered[column]
                )
        if self.total_bins is not None:
            require_count(
                "total_bins, with a bin for each continuous column,", self.total_bins, len(ordered)
            )
        if self.method in ("quantile", "kmeans"):
            rule = rules.quantile_cuts if self.method == "quantile" else rules.kmeans_cuts
            pairs = zip(ordered.items(), self._even_counts(len(ordered)), strict=True)
            bins = {column: Bins.ordered(rule(values, count)) for (column, values), count in pairs}
        elif self.method == "univariate":
            bins = self._univariate(ordered, seed)
        else:
            assert model is not None
            table = model.mixture_.encode(source, None, covariates)
            bins = self._from_mixture(
                model.mixture_, table if rows is None else table.take(rows), ordered, seed
            )
        self._adopt(model, schema, {column.name: bins[column] for column in ordered})
        for reason in dict.fromkeys(self.fallback_.values()):
            names = [name for name, why in self.fallback_.items() if why == reason]
            warn(f"Quantile bins were used for {quoted(names)}: {reason}.")
        return self

    def _mixture(self, X: Any, seed: int, rows: dict[str, Any]) -> Multimix | None:
        if self.model is not None:
            return self._given(self.model, X, rows)
        if self.method not in ("information", "marginal"):
            return None
        kinds: dict[str, Any] = {"categorical": self.categorical, "continuous": self.continuous}
        return select_model(
            X, weight_kind=self.weight_kind, random_state=seed, n_jobs=self.n_jobs, **kinds, **rows
        ).best_

    def _given(self, model: Multimix, X: Any, rows: dict[str, Any]) -> Multimix:
        """The given model, which must agree with this discretizer's own settings."""
        if not hasattr(model, "mixture_"):
            own = {name: getattr(self, name) for name in ("random_state", "n_jobs")}
            settings = {name: value for name, value in own.items() if getattr(model, name) is None}
            for kind in ("categorical", "continuous"):
                names = [*as_names(getattr(model, kind)), *as_names(getattr(self, kind))]
                settings[kind] = list(dict.fromkeys(names)) or None
            model = clone(model).set_params(**settings).fit(X, **rows)
        columns = model.schema_.named
        for kind, has_levels in (("categorical", True), ("continuous", False)):
            require_columns(names := as_names(getattr(self, kind)), columns)
            if other := [name for name in names if columns[name].has_levels != has_levels]:
                raise DataError(f"`model` was not fitted with {quoted(other)} as {kind}.")
        return model

    def _even_counts(self, n_columns: int) -> list[int]:
        total = self.total_bins or _PLAIN_BINS * n_columns
        return [total // n_columns + (at < total % n_columns) for at in range(n_columns)]

    def _univariate(self, ordered: dict[Numeric, np.ndarray], seed: int) -> dict[Numeric, Bins]:
        bins = {}
        for (column, values), count in zip(
            ordered.items(), self._even_counts(len(ordered)), strict=True
        ):
            sample = values[:: max(1, len(values) // _UNIVARIATE_ROWS), None]
            options: dict[str, Any] = {
                "transforms": {0: column.transform if column.kind == "measured" else None},
                "n_init": 4,
                "tol": 1e-6,
                "n_jobs": self.n_jobs,
            }
            with warnings.catch_warnings(action="ignore", category=MultimixWarning):
                try:
                    alone = select_model(
                        sample, cells=None, real=True, random_state=seed, **options
                    ).best_.mixture_
                except ValueError:  # too few values, or one far from all others
                    alone = None
            if alone is None or alone.n_clusters == 1:
                bins[column] = Bins.ordered(
                    rules.quantile_cuts(values, count), "on its own it is one population"
                )
            else:
                ((modelled, marginal),) = alone.marginals.items()
                assert isinstance(modelled, Numeric)
                bins[column] = rules.marginal_bins(marginal, modelled)
        return bins

    def _from_mixture(
        self, mixture: FittedMixture, table: Table, ordered: dict[Numeric, np.ndarray], seed: int
    ) -> dict[Numeric, Bins]:
        if self.method == "information" and ordered:
            n_rows = mixture.sizes.sum() / mixture.survey.row_weight / mixture.survey.effect
            total = self.total_bins or usual_total(n_rows, len(ordered))
            cuts = joint_cuts(mixture, table, ordered, total, seed)
            return {column: Bins.ordered(at) for column, at in cuts.items()}
        reason = (
            "it separates no clusters" if mixture.n_clusters > 1 else "the mixture has one cluster"
        )
        pairs = zip(ordered.items(), self._even_counts(len(ordered)), strict=True)
        return {
            column: rules.marginal_bins(mixture.marginals[column], column)
            if column_separation(mixture, column) > 0
            else Bins.ordered(rules.quantile_cuts(values, count), reason)
            for (column, values), count in pairs
        }

    def _adopt(self, model: Multimix | None, schema: Schema, bins: dict[Hashable, Bins]) -> None:
        self.model_, self.bins_ = model, bins
        self.cut_points_ = {name: np.array(binned.cuts) for name, binned in bins.items()}
        self.fallback_ = {name: binned.fallback for name, binned in bins.items() if binned.fallback}
        self.coder_ = Coder(list(bins.values()))
        self._take_schema(schema)

    @property
    def ranges_(self) -> pd.DataFrame:
        rows = [
            (name, *interval)
            for name, binned in self.bins_.items()
            for interval in binned.intervals()
        ]
        return pd.DataFrame(rows, columns=["column", "code", "lower", "upper"])

    def transform(self, X: Any) -> Any:
        """A DataFrame for a DataFrame and an array for an array, with codes as floats."""
        if "bins_" not in vars(self):
            raise NotFittedError("This MixtureDiscretizer is not fitted yet: call fit first.")
        source = Source(X, self.n_jobs)
        where = self.schema_.positions(source, type(self).__name__)
        positions = [where[name] for name in self.bins_]
        values = source.numbers(positions, slice(None)).T.reshape(source.n_rows, len(positions))
        codes = self.coder_.code(values, source.threads)
        if codes is None:
            name = list(self.bins_)[np.isinf(values).any(axis=0).argmax()]
            raise DataError(f"Column {str(name)!r} holds an infinite value.")
        return self.schema_.as_fitted(source, source.with_columns(positions, codes))

    def save(self, path: Any, *, missing_codes: Sequence[Any] | None = None) -> None:
        """Write the mixture's `model.json`, with these cut points in it."""
        if self.model_ is None:
            raise DataError(
                f"Cut points are saved with a mixture, and method={self.method!r} had none."
            )
        columns = [{"column": name} | asdict(binned) for name, binned in self.bins_.items()]
        bins = {
            "method": self.method,
            "total_bins": self.total_bins,
            "columns": columns,
        }
        self.model_.save(path, bins=bins, missing_codes=missing_codes)

    @classmethod
    def load(cls, path: Any) -> Self:
        model = Multimix.load(path)
        if model.bins_ is None:
            raise DataError(f"{str(path)!r} was saved without cut points.")
        loaded = cls(model.bins_["method"], total_bins=model.bins_["total_bins"], model=model)
        bins = {
            stored["column"]: Bins(stored["cuts"], stored["codes"], stored["fallback"])
            for stored in model.bins_["columns"]
        }
        loaded._adopt(model, model.schema_, bins)
        return loaded
