"""The scikit-learn estimator."""

from collections.abc import Hashable, Mapping, Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import NotFittedError

from multimix.base import limits
from multimix.base.arguments import require_count
from multimix.base.errors import DataError, warn
from multimix.base.seeds import as_seed, stream
from multimix.base.threads import thread_count
from multimix.data.covariates import Design
from multimix.data.filling import filled
from multimix.data.schema import Schema
from multimix.data.source import Source
from multimix.data.table import Table
from multimix.em import fitting, starts
from multimix.em.engine import Engine
from multimix.em.fitting import Effort, Fit
from multimix.model import criteria, storage, verdicts
from multimix.model.mixture import Mixture
from multimix.model.structure import build_cells, build_engine
from multimix.model.training import Training, checked_weights, encode
from multimix.model.uncertainty.bootstrap import bootstrap_estimates
from multimix.model.uncertainty.summary import summarize


class Multimix(DensityMixin, BaseEstimator):
    """Hunt and Jorgensen's mixture model for mixed data with values missing at random.

    Parameters
    ----------
    n_components : int
        The number of clusters.
    cells : list of lists of columns, "full" or None
        Columns that are dependent within a cluster. Those left out are each their own cell;
        "full" puts all continuous columns in one.
    categorical, continuous : list of columns
        Override the rule that text, booleans, categories and whole numbers with at most seven
        distinct values are categorical.
    transforms : dict
        Column to "sqrt", "log" or "log1p". Likelihoods include the Jacobian.
    shared_covariance : bool or list of columns
        The cells of these columns have one covariance for all clusters.
    common : list of columns
        The cells of these columns have one distribution for all clusters.
    families : dict
        Column to the name of a cell family that is not automatic, such as "poisson".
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
    cells_ : list of lists of columns
        The whole partition.
    n_starts_, n_starts_at_best_ : int
        How many starts were made, and how many reached the best likelihood.
    floored_columns_ : list
        Columns in which a cluster's spread rests on the floor.
    caveats_ : list of str
        What `fit` warned about.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        cells: Sequence[Sequence[Hashable]] | str | None = None,
        categorical: Sequence[Hashable] | None = None,
        continuous: Sequence[Hashable] | None = None,
        transforms: Mapping[Hashable, Any] | None = None,
        shared_covariance: Sequence[Hashable] | bool = False,
        common: Sequence[Hashable] | None = None,
        families: Mapping[Hashable, str] | None = None,
        weight_kind: str = "frequency",
        n_init: int = Effort.n_init,
        max_iter: int = Effort.max_iter,
        tol: float = Effort.tol,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.cells = cells
        self.categorical = categorical
        self.continuous = continuous
        self.transforms = transforms
        self.shared_covariance = shared_covariance
        self.common = common
        self.families = families
        self.weight_kind = weight_kind
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def effort(self) -> Effort:
        """The settings that bear on how hard EM tries, checked."""
        if not isinstance(self.tol, int | float | np.number) or not self.tol >= 0:
            raise DataError(f"tol must be a number of at least 0, not {self.tol!r}.")
        counts = require_count("n_init", self.n_init), require_count("max_iter", self.max_iter)
        return Effort(*counts, float(self.tol), thread_count(self.n_jobs))

    def prepare(self, X: Any, sample_weight: Any = None, covariates: Any = None) -> Training:
        """Encode training data under this estimator's settings."""
        return Training.prepare(
            X,
            sample_weight,
            covariates,
            categorical=self.categorical,
            continuous=self.continuous,
            transforms=self.transforms,
            families=self.families,
            weight_kind=self.weight_kind,
            n_jobs=self.n_jobs,
        )

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        initial_labels: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Fit by EM. `initial_labels` makes one run from that partition; `y` is ignored."""
        training = self.prepare(X, sample_weight, covariates)
        engine = self.engine_for(training)
        table = training.compact() if initial_labels is None else training.table
        if initial_labels is None:
            fit = self.solve(engine, table)
        else:
            labels = _label_codes(initial_labels, training, engine.n_clusters)
            verdicts.require_fittable(engine, table)
            fit = fitting.fit_from_labels(engine, table, labels, self.effort())
            verdicts.require_usable(fit, table)
        return self.adopt(fit, training, table)

    def engine_for(self, training: Training) -> Engine:
        n_clusters, schema = require_count("n_components", self.n_components), training.schema
        limits.within(limits.MAX_COMPONENTS, n_clusters, "clusters")
        cells = build_cells(
            schema, n_clusters, self.cells, self.shared_covariance, self.common, self.families
        )
        return build_engine(cells, schema, training.design)

    def solve(self, engine: Engine, table: Table) -> Fit:
        """The best of this estimator's starts, or an error that says why there is none."""
        verdicts.require_fittable(engine, table)
        fitting.group_patterns(engine, table)
        fit = starts.fit_from_starts(engine, table, as_seed(self.random_state), self.effort())
        verdicts.require_usable(fit, table)
        return fit

    def adopt(self, fit: Fit, training: Training, table: Table) -> Self:
        """Become the fitted estimator for a fit to `table`, which stands for `training`."""
        self.restore(training.schema, training.design, fit.mixture.canonical(), table.row_weight)
        self.log_likelihood_ = fit.log_likelihood + training.log_jacobian
        self.n_iter_, self.converged_ = fit.n_iter, fit.converged
        self.n_starts_, self.n_starts_at_best_ = fit.n_starts, fit.n_starts_at_best
        self.caveats_ = verdicts.caveats(fit, table, self.tol)
        # Sampling weights cannot be merged: the sandwich needs each row's own.
        self.training_: Table | None = training.table if self.weight_kind == "sampling" else table
        for caveat in self.caveats_:
            warn(caveat)
        return self

    def restore(
        self, schema: Schema, design: Design | None, mixture: Mixture, row_weight: float
    ) -> None:
        """Set everything that follows from the parameters alone."""
        self.__dict__.pop("feature_names_in_", None)
        self.schema_, self.design_, self.mixture_, self.row_weight_ = (
            schema,
            design,
            mixture,
            row_weight,
        )
        self.weights_, self.n_parameters_ = mixture.weights, mixture.n_parameters
        self.cells_ = [[column.name for column in cell.columns] for cell in mixture.cells]
        self.n_features_in_ = len(schema.names)
        self.assigner_ = mixture.smoothed(row_weight)
        self.bins_: dict[str, Any] | None = None  # a discretizer's cut points, saved with it
        self.missing_codes_: list[Any] = []  # of the training file, for `multimix predict`
        self.errors_: tuple[np.ndarray, list[str]] | None = None  # standard errors, once known
        if schema.feature_names is not None:
            self.feature_names_in_ = schema.feature_names

    @property
    def floored_columns_(self) -> list[Hashable]:
        return list(dict.fromkeys(column.name for _, column in self.mixture_.floored()))

    def encode(self, X: Any, sample_weight: Any = None, covariates: Any = None) -> Table:
        """New rows as the kernels read them, under the schema frozen at fit time."""
        self._require_fitted()
        source = X if isinstance(X, Source) else Source(X, self.n_jobs)
        weights = checked_weights(sample_weight, source.n_rows, self.weight_kind)
        table = encode(self.schema_, self.design_, source, weights, covariates)
        for cell in self.mixture_.cells if self.families else ():
            cell.check(table, training=False)
        return table

    def training_table(self) -> Table:
        self._require_fitted()
        if self.training_ is None:
            raise DataError("A saved model holds no rows. Call use_data(X) with its training data.")
        return self.training_

    def use_data(self, X: Any, *, sample_weight: Any = None, covariates: Any = None) -> Self:
        """Give a loaded model its training data back, for bootstraps and diagnostics."""
        table = self.encode(X, sample_weight, covariates)
        self.training_ = table.take(np.flatnonzero(table.weights))
        return self

    def _require_fitted(self) -> None:
        if "mixture_" not in vars(self):
            raise NotFittedError("This Multimix instance is not fitted yet: call fit first.")

    def _threads(self, table: Table) -> int:
        return thread_count(self.n_jobs) if table.n_rows > 1000 else 1

    def predict_proba(
        self, X: Any, *, sample_weight: Any = None, covariates: Any = None
    ) -> np.ndarray:
        """Each row's cluster probabilities. Weights do not change them."""
        table = self.encode(X, None, covariates)
        mixture = self.assigner_
        return mixture.engine.weighted_posterior(table, mixture.params, self._threads(table))

    def predict(self, X: Any, *, sample_weight: Any = None, covariates: Any = None) -> np.ndarray:
        """Each row's most probable cluster, from 0. Cluster 0 is the largest."""
        return self.predict_proba(X, covariates=covariates).argmax(axis=1)

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, **options: Any
    ) -> np.ndarray:
        return self.fit(X, y, sample_weight, **options).predict(
            X, covariates=options.get("covariates")
        )

    def _row_log_likelihoods(self, table: Table) -> np.ndarray:
        standard = self.mixture_.row_log_likelihoods(table, self._threads(table))
        return standard + self.schema_.row_log_jacobians(table)

    def score_samples(
        self, X: Any, *, sample_weight: Any = None, covariates: Any = None
    ) -> np.ndarray:
        """The log-density of each row's observed values, in the user's units."""
        return self._row_log_likelihoods(self.encode(X, None, covariates))

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, covariates: Any = None
    ) -> float:
        """The mean log-likelihood per row."""
        table = self.encode(X, sample_weight, covariates)
        return table.weighted_sum(self._row_log_likelihoods(table)) / table.total_weight

    def _criterion(self, name: str, X: Any, sample_weight: Any, covariates: Any) -> float:
        table = self.encode(X, sample_weight, covariates)
        likelihood = table.weighted_sum(self._row_log_likelihoods(table))
        entropy = criteria.entropy(self.mixture_, table) if name == "icl" else 0.0
        return criteria.value(name, likelihood, self.n_parameters_, table.total_weight, entropy)

    def aic(self, X: Any, *, sample_weight: Any = None, covariates: Any = None) -> float:
        """Akaike's criterion. Lower is better."""
        return self._criterion("aic", X, sample_weight, covariates)

    def bic(self, X: Any, *, sample_weight: Any = None, covariates: Any = None) -> float:
        """The Bayesian information criterion. Lower is better."""
        return self._criterion("bic", X, sample_weight, covariates)

    def icl(self, X: Any, *, sample_weight: Any = None, covariates: Any = None) -> float:
        """BIC plus twice the entropy of the assignments. Lower is better."""
        return self._criterion("icl", X, sample_weight, covariates)

    def sabic(self, X: Any, *, sample_weight: Any = None, covariates: Any = None) -> float:
        """The sample-size-adjusted BIC. Lower is better."""
        return self._criterion("sabic", X, sample_weight, covariates)

    def caic(self, X: Any, *, sample_weight: Any = None, covariates: Any = None) -> float:
        """The consistent AIC. Lower is better."""
        return self._criterion("caic", X, sample_weight, covariates)

    def relative_entropy(
        self, X: Any, *, sample_weight: Any = None, covariates: Any = None
    ) -> float:
        """From 0 to 1; higher means surer assignments."""
        table = self.encode(X, sample_weight, covariates)
        entropy = criteria.entropy(self.mixture_, table)
        return criteria.relative_entropy(entropy, table.total_weight, self.mixture_.n_clusters)

    def impute(self, X: Any, *, covariates: Any = None) -> Any:
        """A copy of `X` with conditional means and modes in place of missing values."""
        source = Source(X, self.n_jobs)
        table = self.encode(source, None, covariates)
        return filled(source, self.schema_, table, self.assigner_.expected(table))

    def sample(self, n_samples: int = 1, *, random_state: Any = None) -> tuple[Any, np.ndarray]:
        """Rows drawn from the model, and their clusters, as `GaussianMixture.sample` gives."""
        self._require_fitted()
        schema, n_rows = self.schema_, require_count("n_samples", n_samples)
        table = Table.blank(n_rows, len(schema.numeric), len(schema.categorical))
        seed = as_seed(self.random_state if random_state is None else random_state)
        clusters = self.mixture_.draw_into(table, stream(seed, "sample"), by_covariates=False)
        frame = schema.decode(table)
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

        `method` is "information" (observed information, or the sandwich for sampling weights)
        or "bootstrap", whose replicates start from the estimate and from `n_init` fresh starts.
        `note` says why a parameter has no interval.
        """
        self._require_fitted()
        seed = as_seed(self.random_state if random_state is None else random_state)
        if method not in ("information", "bootstrap"):
            raise DataError(f"method must be 'information' or 'bootstrap', not {method!r}.")
        draws = None
        if method == "bootstrap":
            draws = bootstrap_estimates(
                self, range(require_count("n_replicates", n_replicates, 2)), seed, n_init
            )
        return summarize(self, level, draws)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as versioned JSON. It holds no rows of the data."""
        self._require_fitted()
        storage.save(self, path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        return storage.load(cls(), path)


def _label_codes(initial_labels: Any, training: Training, n_clusters: int) -> np.ndarray:
    labels = np.asarray(initial_labels)
    n_rows = training.table.n_rows if isinstance(training.kept, slice) else len(training.kept)
    if labels.shape != (n_rows,):
        raise DataError(f"initial_labels has shape {labels.shape}, but X has {n_rows} rows.")
    codes, distinct = pd.factorize(labels[training.kept], sort=True)
    if len(distinct) != n_clusters:
        raise DataError(
            f"initial_labels has {len(distinct)} distinct values, but n_components is {n_clusters}."
        )
    return codes
