"""What injected missing values cost Multimix, beside imputing first and dropping rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from multimix.base.errors import DataError, FitError
from multimix.base.seeds import child_seed
from multimix.data.columns import Categorical, Column, Numeric
from multimix.data.injection import Deletion
from multimix.estimator.mixture import Multimix
from multimix.estimator.search import ModelSearch
from multimix.model.matching import agreement, best_order
from multimix.model.mixture import FittedMixture
from multimix.model.profiles import level_shares, profiles


def _squared(column: Column, z: np.ndarray) -> np.ndarray:
    return column.decode(z) ** 2


def _moments(mixture: FittedMixture) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Means, standard deviations and probabilities: a row per cluster, on the modelled scale."""
    means, deviations, shares = {}, {}, {"weight": mixture.weights}
    for column, marginal in mixture.marginals.items():
        if column.kind == "ordered":  # each refit has a grid of its own, so use the user's units
            mean = means[column.name] = marginal.expect(column.decode)[:, 0]
            squares = marginal.expect(partial(_squared, column))[:, 0]
            deviations[column.name] = np.sqrt(
                np.maximum(squares - mean**2, 1e-12 * squares + 1e-300)
            )
        elif isinstance(column, Numeric):
            means[column.name] = marginal.mean()[:, 0] * column.scale + column.center
            deviations[column.name] = np.sqrt(marginal.variance()[:, 0]) * column.scale
        else:
            shares |= {
                f"{column.name}={level}": level_shares(mixture, column)[:, at]
                for at, level in enumerate(column.levels)
            }
    return pd.DataFrame(means), pd.DataFrame(deviations), pd.DataFrame(shares)


def _drift(reference: FittedMixture, other: FittedMixture) -> dict[str, float]:
    means, deviations, shares = _moments(reference)
    new_means, new_deviations, new_shares = _moments(other)
    return {
        "mean_drift": (((new_means - means) / deviations) ** 2).mean(axis=None) ** 0.5,
        "sd_ratio": (new_deviations / deviations).mean(axis=None),
        "probability_drift": (new_shares.sub(shares, fill_value=0) ** 2).mean(axis=None) ** 0.5,
    }


@dataclass
class MissingnessStudy:
    """Refits to masked copies of a table. No fit sees the label."""

    X: pd.DataFrame
    label: pd.Series | None
    template: Multimix  # the chosen model's settings
    deletion: Deletion
    seed: int

    def __post_init__(self) -> None:
        self.reference = self._refitted(self.X)
        self.posterior = self.reference.predict_proba(self.X)
        self.clusters = self.posterior.argmax(axis=1)

    def masked(self, rate: float, replicate: int) -> pd.DataFrame:
        seed = child_seed(self.seed, "inject", rate, replicate)
        return self.deletion.applied(self.X, rate, seed)

    def _refitted(self, training: pd.DataFrame) -> Multimix:
        return clone(self.template).fit(training)

    def _matched(
        self, model: Multimix, assigning: pd.DataFrame
    ) -> tuple[FittedMixture, np.ndarray]:
        """A refit and its assignments, with clusters numbered as at rate 0."""
        posterior = model.predict_proba(assigning)
        order = best_order(self.posterior, posterior)
        return replace(
            model.mixture_, cluster_of=np.argsort(order)[model.mixture_.cluster_of]
        ), posterior[:, order].argmax(axis=1)

    def _mean_filled(self, masked: pd.DataFrame) -> pd.DataFrame:
        """The usual shortcut: means (on the modelled scale) and modes."""
        fills: dict[Any, Any] = {}
        for column in self.reference.schema_.columns:
            observed = masked[column.name].dropna()
            if observed.empty:
                continue
            if isinstance(column, Categorical):
                fills[column.name] = observed.mode().iloc[0]
            elif column.kind == "counted":
                fills[column.name] = round(observed.mean())
            else:
                fills[column.name] = float(
                    column.decode(column.encode(observed.to_numpy(float)).mean())
                )
        floats = {column.name: float for column in self.reference.schema_.numeric}
        return masked.astype(floats).fillna(fills)

    def _scores(self, model: Multimix, assigning: pd.DataFrame) -> dict[str, Any]:
        mixture, clusters = self._matched(model, assigning)
        scores = {"agreement_with_rate_0": float(np.mean(clusters == self.clusters))}
        if self.label is not None:
            classes, _ = pd.factorize(self.label)
            scores["agreement_with_label"] = agreement(
                clusters[classes >= 0], classes[classes >= 0]
            )
        return {"status": "ok"} | scores | _drift(self.reference.mixture_, mixture)

    def replicate(
        self, rate: float, replicate: int, counts: Sequence[int], criterion: str
    ) -> list[dict[str, Any]]:
        """A row per method."""
        masked = self.masked(rate, replicate)
        complete, filled = masked.dropna(), self._mean_filled(masked)
        settings = {k: v for k, v in self.template.get_params().items() if k != "n_components"}

        def direct() -> dict[str, Any]:
            search = ModelSearch(masked, counts, settings.pop("cells"), criterion, **settings)
            k, trials = self.template.n_components, []
            for count in search.counts:
                trials += search.fit_given([count])
                usable = (trial for trial in trials if trial.usable)
                best = min(usable, key=lambda trial: (trial.health, trial.score), default=None)
                if best is not None and count > max(best.n_clusters, k):
                    break  # too many clusters are slow to fit, and one more has already lost
            own = [trial for trial in trials if trial.n_clusters == k] or search.fit_given([k])
            scores = self._scores(search.conclude(own).best_, masked)
            return scores | ({} if best is None else {"chosen_k": best.n_clusters})

        def dropping() -> dict[str, Any]:
            if len(complete) <= self.reference.n_parameters_:
                raise FitError("There are no more complete rows than parameters.")
            return self._scores(self._refitted(complete), masked)

        methods: dict[str, Callable[[], dict[str, Any]]] = {
            "multimix": direct,
            "impute first": lambda: self._scores(self._refitted(filled), filled),
            "drop rows": dropping,
        }
        rows = []
        for method, run in methods.items():
            try:
                scores = run()
            except (FitError, DataError):
                scores = {"status": "not estimable"}
            counted = {
                "missing_values": int(masked.isna().to_numpy().sum()),
                "complete_rows": len(complete),
            }
            rows.append({"rate": rate, "replicate": replicate, "method": method} | counted | scores)
        return rows

    def detail(
        self, rate: float, identifiers: pd.Series, chosen: np.ndarray
    ) -> dict[str, Any] | None:
        """The first masked table at this rate: its parameters, cross-table and changed rows.

        Its clusters are numbered to match the `chosen` model's probabilities.
        """
        masked = self.masked(rate, 0)
        try:
            mixture, clusters = self._matched(self._refitted(masked), masked)
        except (FitError, DataError):
            return None
        keys, number = ["column", "level", "cluster"], best_order(self.posterior, chosen)
        before, after = (
            profile.assign(
                value=profile.probability.fillna(profile["mean"]), cluster=number[profile.cluster]
            )[[*keys, "value"]]
            for profile in map(profiles, (self.reference.mixture_, mixture))
        )
        changed = pd.DataFrame(
            {
                "id": identifiers.to_numpy(),
                "before": number[self.clusters],
                "after": number[clusters],
                "probability_before": self.posterior.max(axis=1),
                "values_missing": masked.isna().sum(axis=1).to_numpy(),
            }
        )
        return {
            "rate": rate,
            "masked": masked,
            "parameters": before.merge(after, on=keys, how="left", suffixes=("_before", "_after")),
            "cross_table": None
            if self.label is None
            else pd.crosstab(number[clusters], self.label.to_numpy()),
            "changed": changed[clusters != self.clusters],
        }
