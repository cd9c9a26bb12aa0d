"""The scikit-learn estimator."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import DensityMixin, TransformerMixin

from multimix.base.arguments import require_count
from multimix.base.errors import DataError, warn
from multimix.base.naming import Naming
from multimix.base.seeds import as_seed, stream
from multimix.base.threads import thread_count
from multimix.data.design import with_design
from multimix.data.encoding import decode
from multimix.data.filling import filled
from multimix.data.source import Source
from multimix.data.table import Table
from multimix.data.training import rows_that_count
from multimix.em.fitting import Effort
from multimix.estimator.base import TableEstimator
from multimix.estimator.display import model_html
from multimix.estimator.settings import spec_for, table_for
from multimix.inference import information
from multimix.inference.bootstrap import bootstrap_estimates, bootstrap_notes
from multimix.inference.description import described
from multimix.inference.models import effort_of, every_row, mixture_of, training_rows
from multimix.inference.summary import summarize
from multimix.inference.typical import typicality
from multimix.model import criteria, drawing, storage
from multimix.model.caveats import caveats
from multimix.model.fit import fit_spec, merged_by_overlap
from multimix.model.mixture import FittedMixture
from multimix.model.profiles import profiles

_SAVED_ERROR_BUDGET = 1e10  # rows × parameters², up to which `save` computes standard errors


class Multimix(DensityMixin, TransformerMixin, TableEstimator):
    """Hunt and Jorgensen's mixture model for mixed data with values missing at random.

    Parameters
    ----------
    n_components : int
        The number of clusters.
    cells : list of lists of columns, a name, or None
        Columns that are dependent within a cluster. Those left out are each their own cell;
        "full" puts all continuous columns in one. "classes" is the latent class model, and
        "profiles-equal-zero" and its like are latent profiles, by variances and covariances.
    adjust_for : list of columns
        Columns of `X`, such as a site or age, that shift the others but are not clustered on.
    categorical, continuous : list of columns
        Override the rule that text, booleans, categories and whole numbers with at most seven
        distinct values are categorical.
    ordinal : list of columns, or dict
        Columns whose levels have an order. A dict gives each one's levels, lowest first.
    transforms : dict
        Column to "sqrt", "log" or "log1p". Likelihoods include the Jacobian.
    shared_covariance : bool or list of columns
        The cells of these columns have one covariance for all clusters.
    common : list of columns
        The cells of these columns have one distribution for all clusters.
    families : dict
        Column to the name of a cell family that is not a default, such as "poisson". One
        column's "latent" holds for its whole cell.
    cell_options : dict
        Column to the options of its cell's family, such as `{"traits": 2}`.
    margins : dict
        Column of a latent cell to "auto", "skew", "spike", "nominal" or a transform's name.
    extra_components : int
        Components beyond one per cluster. Those that overlap most are merged into one cluster.
    weight_kind : "frequency" or "sampling"
        Whether `sample_weight` counts repeated rows or corrects for a survey design.
    n_init : int
        The number of starts.
    max_iter : int
        The most passes over the data for one start.
    tol : float
        Stop when the log-likelihood per row has less than this left to gain. With 0, make
        exactly `max_iter` passes.
    random_state : int, RandomState, Generator or None
    n_jobs : int or None
        Threads; None uses the cores that the process was given. Results do not depend on it.

    Attributes
    ----------
    log_likelihood_, n_parameters_, weights_, n_iter_, converged_
    labels_ : array
        Each training row's most probable cluster.
    profiles_ : DataFrame
        Each cluster's fitted means, quartiles and shares. `describe` gives the observed ones.
    naming_ : Naming
        The clusters' `labels` and `order`, as `name_clusters` sets them.
    cells_ : list of lists of columns
        The whole partition.
    n_starts_, n_starts_at_best_ : int
        How many starts were made, and how many reached the best likelihood.
    floored_columns_ : list
        Columns in which a cluster's spread rests on the floor.
    caveats_ : list of str
        What `fit` warned about.
    mixture_ : FittedMixture
        The fitted model itself, which never changes.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        cells: Sequence[Sequence[Hashable]] | str | None = None,
        adjust_for: Sequence[Hashable] | None = None,
        categorical: Sequence[Hashable] | None = None,
        continuous: Sequence[Hashable] | None = None,
        ordinal: Sequence[Hashable] | Mapping[Hashable, Any] | None = None,
        transforms: Mapping[Hashable, Any] | None = None,
        shared_covariance: Sequence[Hashable] | bool = False,
        common: Sequence[Hashable] | None = None,
        families: Mapping[Hashable, str] | None = None,
        cell_options: Mapping[Hashable, Mapping[str, Any]] | None = None,
        margins: Mapping[Hashable, str] | None = None,
        extra_components: int = 0,
        weight_kind: str = "frequency",
        n_init: int = Effort.n_init,
        max_iter: int = Effort.max_iter,
        tol: float = Effort.tol,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.cells = cells
        self.adjust_for = adjust_for
        self.categorical = categorical
        self.continuous = continuous
        self.ordinal = ordinal
        self.transforms = transforms
        self.shared_covariance = shared_covariance
        self.common = common
        self.families = families
        self.cell_options = cell_options
        self.margins = margins
        self.extra_components = extra_components
        self.weight_kind = weight_kind
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        initial_labels: Any = None,
        covariates: Any = None,
        strata: Any = None,
        psu: Any = None,
    ) -> Self:
        """Fit by EM. `initial_labels` makes one run from that partition; `y` is ignored.

        `strata` and `psu` give each row's stratum and primary sampling unit.
        """
        settings, source = vars(self), Source(X, self.n_jobs)
        table = table_for(settings, source, [self.cells], sample_weight, covariates, strata, psu)
        spec, labels = spec_for(settings, table.schema), None
        # Rows that may not be merged are kept apart for the standard errors only.
        unmerged = None if table.survey.allows_merging else table
        counted = table
        if initial_labels is None:
            table = table.compact()
        else:
            initial_labels = source.aligned(initial_labels, "initial_labels")
            labels = _label_codes(initial_labels, source.n_rows, table, spec.n_components)
        mixture, table = fit_spec(spec, table, effort_of(self), as_seed(self.random_state), labels)
        self._take_fit(merged_by_overlap(mixture, table, self.n_components), unmerged or table)
        # Labels cost a pass, so they wait until they are read, if the rows are at hand anyway.
        whole = [rows for rows in (table, counted) if rows.n_rows == source.n_rows]
        self._labels: Table | np.ndarray = (
            whole[0] if whole else self._quietly_predicted(X, covariates)
        )
        return self

    def _quietly_predicted(self, X: Any, covariates: Any) -> np.ndarray:
        """For rows that were fitted. Those that did not count may hold what the model refuses."""
        with warnings.catch_warnings(action="ignore"), suppress(DataError):
            return self.predict(X, covariates=covariates)
        return np.empty(0, int)

    def _take_fit(self, mixture: FittedMixture, table: Table) -> Self:
        count, found = mixture.n_clusters, caveats(mixture, table, self.tol)
        unnamed = Naming((None,) * count, tuple(range(count)))
        self._take(storage.SavedModel(mixture, {}, found, None, None, [], unnamed))
        self.training_: Table | None = table
        for caveat in self.caveats_:
            warn(caveat)
        return self

    def _take(self, saved: storage.SavedModel) -> None:
        mixture, record = saved.mixture, saved.mixture.record
        self.mixture_, self.training_ = mixture, None
        self.weights_, self.n_parameters_ = mixture.weights, mixture.n_parameters
        self.cells_ = [cell.names for cell in mixture.spec.cells]
        self.log_likelihood_, self.n_iter_, self.converged_ = record[:3]
        self.n_starts_, self.n_starts_at_best_ = record.n_starts, record.n_starts_at_best
        self.caveats_, self.errors_ = saved.caveats, saved.errors
        self.bins_, self.missing_codes_ = saved.bins, saved.missing_codes
        self.naming_ = saved.naming
        self._labels = np.empty(0, int)
        self._take_schema(mixture.schema)

    @property
    def floored_columns_(self) -> list[Hashable]:
        return list(dict.fromkeys(column.name for _, column in self.mixture_.floored()))

    @property
    def labels_(self) -> np.ndarray:
        mixture, rows = mixture_of(self), self._labels
        if isinstance(rows, Table):
            self._labels = labels = np.empty(rows.n_rows, int)
            labels[rows.rows] = mixture.probabilities(rows, self._threads(rows)).argmax(axis=1)
            return labels
        if not len(rows):
            raise AttributeError("This model does not hold its rows' labels. Use predict(X).")
        return rows

    @property
    def profiles_(self) -> pd.DataFrame:
        fitted = profiles(mixture_of(self), self.training_)
        return self.naming_.added_to(fitted)

    def name_clusters(
        self,
        names: Sequence[str] | Mapping[int, str] | None = None,
        order: Sequence[int | str] | None = None,
    ) -> Self:
        """Name the clusters, by number, and set the `order` of showing. A new fit forgets both."""
        self.naming_ = Naming.of(mixture_of(self).n_clusters, names, order)
        return self

    def describe(self, X: Any, *, continuous: Sequence[Hashable] = (), **rows: Any) -> pd.DataFrame:
        """Table 1: each column of `X`, in the model or not, by assigned cluster and overall.

        `continuous` names other columns that get means however few values they have.
        """
        mixture, source = mixture_of(self), Source(X, self.n_jobs)
        table = every_row(self, source, **rows)
        clusters = mixture.probabilities(table, self._threads(table)).argmax(axis=1)
        found = described(source, mixture.schema, table, clusters, mixture.n_clusters, continuous)
        return self.naming_.added_to(found)

    @property
    def _repr_html_(self) -> Any:
        if "mixture_" not in vars(self):
            return super()._repr_html_
        return lambda: model_html(self.mixture_, self.naming_, self.training_)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if "mixture_" not in vars(self):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _encode(self, X: Any, sample_weight: Any, covariates: Any) -> Table:
        return mixture_of(self).encode(Source(X, self.n_jobs), sample_weight, covariates)

    def _counted(
        self, X: Any, sample_weight: Any = None, covariates: Any = None, **groups: Any
    ) -> Table:
        """The rows that a fit would count."""
        mixture, whole = mixture_of(self), Source(X, self.n_jobs)
        kept, source, weights, covariates = rows_that_count(
            whole, sample_weight, covariates, self.weight_kind
        )
        table = replace(mixture.encode(source, weights, covariates), origins=kept)
        return with_design(table, whole, **groups)

    def use_data(self, X: Any, **rows: Any) -> Self:
        """Give a loaded model its training data back, for bootstraps and diagnostics.

        Here and in the criteria, `rows` are `sample_weight`, `covariates`, `strata` and `psu`.
        """
        table = self._counted(X, **rows)
        if table.survey.allows_merging:
            table = self.mixture_.engine.arranged(table.compact())
        self.training_ = table
        return self

    def _threads(self, table: Table) -> int:
        return thread_count(self.n_jobs) if table.n_rows > 1000 else 1

    def predict_proba(
        self, X: Any, *, sample_weight: Any = None, covariates: Any = None
    ) -> np.ndarray:
        """Each row's cluster probabilities. Weights do not change them."""
        table = self._encode(X, None, covariates)
        return self.mixture_.probabilities(table, self._threads(table))

    def predict(self, X: Any, *, sample_weight: Any = None, covariates: Any = None) -> np.ndarray:
        """Each row's most probable cluster, from 0. Cluster 0 is the largest."""
        return self.predict_proba(X, covariates=covariates).argmax(axis=1)

    def transform(self, X: Any, *, covariates: Any = None) -> np.ndarray:
        """The cluster probabilities, as features for a later step."""
        return self.predict_proba(X, covariates=covariates)

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> np.ndarray:
        return self.fit(X, y, **options).transform(X, covariates=options.get("covariates"))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        count = mixture_of(self).n_clusters
        return np.array([f"probability_{k}" for k in range(count)], dtype=object)

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, **options: Any
    ) -> np.ndarray:
        return self.fit(X, y, sample_weight, **options).predict(
            X, covariates=options.get("covariates")
        )

    def _row_log_likelihoods(self, table: Table) -> np.ndarray:
        standard = self.mixture_.row_log_likelihoods(table, self._threads(table))
        return standard + table.row_log_jacobians()

    def score_samples(
        self, X: Any, *, sample_weight: Any = None, covariates: Any = None
    ) -> np.ndarray:
        """The log-density of each row's observed values, in the user's units."""
        return self._row_log_likelihoods(self._encode(X, None, covariates))

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, covariates: Any = None
    ) -> float:
        """The mean log-likelihood per row."""
        table = self._encode(X, sample_weight, covariates)
        return table.weighted_sum(self._row_log_likelihoods(table)) / table.total_weight

    def _criterion(self, name: str, table: Table) -> float:
        likelihood = table.weighted_sum(self._row_log_likelihoods(table))
        entropy = criteria.entropy(self.mixture_, table) if name == "icl" else 0.0
        return criteria.value(name, likelihood, self.n_parameters_, table, entropy)

    def aic(self, X: Any, **rows: Any) -> float:
        """Akaike's criterion. Lower is better."""
        return self._criterion("aic", self._counted(X, **rows))

    def bic(self, X: Any, **rows: Any) -> float:
        """The Bayesian information criterion. Lower is better."""
        return self._criterion("bic", self._counted(X, **rows))

    def icl(self, X: Any, **rows: Any) -> float:
        """BIC plus twice the entropy of the assignments. Lower is better."""
        return self._criterion("icl", self._counted(X, **rows))

    def sabic(self, X: Any, **rows: Any) -> float:
        """The sample-size-adjusted BIC. Lower is better."""
        return self._criterion("sabic", self._counted(X, **rows))

    def caic(self, X: Any, **rows: Any) -> float:
        """The consistent AIC. Lower is better."""
        return self._criterion("caic", self._counted(X, **rows))

    def relative_entropy(self, X: Any, **rows: Any) -> float:
        """From 0 to 1; higher means surer assignments."""
        table = self._counted(X, **rows)
        entropy = criteria.entropy(self.mixture_, table)
        return criteria.relative_entropy(entropy, table.total_weight, self.mixture_.n_clusters)

    def typicality(self, X: Any, *, covariates: Any = None) -> np.ndarray:
        """For each row, the share of the model's rows with its holes that are less likely."""
        table = self._encode(X, None, covariates)
        return typicality(self.mixture_, table, self._threads(table))

    def impute(self, X: Any, *, covariates: Any = None) -> Any:
        """A copy of `X` with conditional means and modes in place of missing values."""
        source = Source(X, self.n_jobs)
        table = mixture_of(self).encode(source, None, covariates)
        return filled(
            source, table, drawing.best_guesses(drawing.expectations(self.mixture_, table))
        )

    def sample(self, n_samples: int = 1, *, random_state: Any = None) -> tuple[Any, np.ndarray]:
        """Rows drawn from the model, and their clusters, as `GaussianMixture.sample` gives."""
        schema = mixture_of(self).schema
        table = Table.blank(schema, require_count("n_samples", n_samples))
        seed = as_seed(self.random_state if random_state is None else random_state)
        chances = self.mixture_.component_weights[:, None]
        clusters = drawing.draw_into(self.mixture_, table, stream(seed, "sample"), chances)
        frame = decode(table)
        return frame if schema.by_name else frame.to_numpy(), clusters

    def summary(
        self,
        method: str = "information",
        *,
        level: float = 0.95,
        n_replicates: int = 200,
        n_init: int = 0,
        random_state: Any = None,
    ) -> pd.DataFrame:
        """Every parameter with `estimate`, `se`, `lower` and `upper`.

        `method` is "information" (observed information, or the sandwich for a survey design)
        or "bootstrap", whose replicates start from the estimate and from `n_init` fresh starts.
        `note` says why a parameter has no interval.
        """
        mixture = mixture_of(self)
        seed = as_seed(self.random_state if random_state is None else random_state)
        if method not in ("information", "bootstrap"):
            raise DataError(f"method must be 'information' or 'bootstrap', not {method!r}.")
        if method == "information":
            return self.naming_.added_to(summarize(mixture, self._standard_errors(), level))
        numbers = range(require_count("n_replicates", n_replicates, 2))
        draws = bootstrap_estimates(self, numbers, seed, n_init)
        return self.naming_.added_to(summarize(mixture, bootstrap_notes(self), level, draws))

    def _standard_errors(self) -> tuple[np.ndarray, list[str]]:
        if self.errors_ is None:
            threads = thread_count(self.n_jobs)
            self.errors_ = information.standard_errors(self.mixture_, training_rows(self), threads)
        return self.errors_

    def save(
        self,
        path: str | PathLike[str],
        *,
        bins: dict[str, Any] | None = None,
        missing_codes: Sequence[Any] | None = None,
    ) -> None:
        """Write the model as versioned JSON. It holds no rows of the data.

        `MixtureDiscretizer.save` passes its `bins`. `multimix predict` reads `missing_codes` as
        missing values.
        """
        mixture, settings, errors = mixture_of(self), self.get_params(), self.errors_
        if self.training_ and information.within_budget(
            mixture, self.training_, _SAVED_ERROR_BUDGET
        ):
            errors = self._standard_errors()
        if not isinstance(settings["random_state"], Integral):
            settings["random_state"] = None
        del settings["n_jobs"]
        codes = self.missing_codes_ if missing_codes is None else list(missing_codes)
        saved = storage.SavedModel(
            mixture, settings, self.caveats_, errors, bins or self.bins_, codes, self.naming_
        )
        storage.save(saved, path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        saved = storage.load(path)
        try:
            model = cls(**saved.settings)
        except TypeError as error:
            raise DataError(f"The model file {str(path)!r} is damaged: {error}") from None
        model._take(saved)
        return model


def _label_codes(initial_labels: Any, n_rows: int, table: Table, n_components: int) -> np.ndarray:
    """A code for each input row. Rows that `table` lacks take no part."""
    labels = np.asarray(initial_labels)
    if labels.shape != (n_rows,):
        raise DataError(f"initial_labels has shape {labels.shape}, but X has {n_rows} rows.")
    codes = np.zeros(n_rows, dtype=int)
    codes[table.rows], distinct = pd.factorize(labels[table.rows], sort=True)
    if len(distinct) != n_components:
        raise DataError(
            f"initial_labels has {len(distinct)} distinct values, but n_components is "
            f"{n_components}."
        )
    return codes
