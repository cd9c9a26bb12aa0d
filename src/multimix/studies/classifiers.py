"""Train classifiers on continuous and on discretized columns, and score them on a hold-out."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from scipy.integrate import trapezoid
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from multimix.data.source import Source
from multimix.data.table import Table
from multimix.estimator.discretizer import MixtureDiscretizer
from multimix.estimator.mixture import Multimix
from multimix.studies.forest import forest_probabilities
from multimix.studies.holdouts import Split

FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)


def _one_hot(codes: np.ndarray, n_codes: int) -> np.ndarray:
    return codes[:, None] == np.arange(n_codes)


def _features(model: Multimix, table: Table, coded: pd.DataFrame | None, bins: Any) -> np.ndarray:
    """Codes are nominal. Continuous columns are on the modelled scale, in robust standard units."""
    parts = [_one_hot(table[column], len(column.levels)) for column in model.schema_.categorical]
    for column in model.schema_.numeric:
        if coded is None:
            # A grid's segments are about evenly spaced in normal scores, some five to a unit.
            parts.append(table[column][:, None] / (5 if column.kind == "ordered" else 1))
        else:
            parts.append(_one_hot(coded[column.name].to_numpy(), max(bins[column.name].codes) + 1))
    return np.hstack(parts, dtype=float)


def _arms(
    model: Multimix,
    both: pd.DataFrame,
    n_train: int,
    methods: Sequence[str],
    total_bins: int | None,
    seed: int,
) -> Iterator[tuple[str, int | None, np.ndarray]]:
    """Each arm's name, bins and features. Baselines get as many bins as the information method."""
    table = model.mixture_.encode(Source(both))
    yield "continuous", None, _features(model, table, None, None)
    for method in (
        sorted(methods, key=lambda name: name != "information") if model.schema_.numeric else ()
    ):
        discretizer = MixtureDiscretizer(
            method, total_bins=total_bins, model=model, random_state=seed
        )
        discretizer.fit(both.iloc[:n_train])
        used = sum(len(set(bins.codes)) for bins in discretizer.bins_.values())
        total_bins = used if method == "information" else total_bins
        yield method, used, _features(model, table, discretizer.transform(both), discretizer.bins_)


def _roc_curve(positive: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates. scikit-learn spends a millisecond a curve on checks."""
    rank = np.unique(-score, return_inverse=True)[1] + 1
    false, true = (np.bincount(rank, rows).cumsum() for rows in (~positive, positive))
    return false / false[-1], true / true[-1]


def scores(classes: np.ndarray, probabilities: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """AUROC is one against the rest, averaged over the classes in the hold-out."""
    by_class = dict(zip(classes, probabilities.T, strict=True))
    present = np.unique(labels)
    scored = present[1:] if len(by_class) == 2 and len(present) <= 2 else present
    curves = [
        _roc_curve(labels == label, by_class.get(label, np.zeros(len(labels)))) for label in scored
    ]
    return {
        "auroc": np.mean([trapezoid(true, false) for false, true in curves]),
        "accuracy": np.mean(classes[probabilities.argmax(axis=1)] == labels),
        "roc": np.mean([np.interp(FALSE_POSITIVE_RATES, *curve) for curve in curves], axis=0),
    }


def evaluate(
    split: Split,
    template: Multimix,
    methods: Sequence[str],
    total_bins: int | None,
    n_trees: int,
    seed: int,
) -> list[dict[str, Any]]:
    """A row per arm and classifier. Everything is fitted on the training rows alone."""
    if min(len(np.unique(labels)) for labels in (split.train_labels, split.test_labels)) < 2:
        return []
    model, n_train = clone(template).fit(split.train), len(split.train)
    both = model.impute(pd.concat([split.train, split.test], ignore_index=True))
    sizes, rows = {"n_train": n_train, "n_test": len(split.test)}, []
    with sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
        for arm, n_bins, features in _arms(model, both, n_train, methods, total_bins, seed):
            train, held_out = features[:n_train], features[n_train:]
            logistic = LogisticRegression(max_iter=1000).fit(train, split.train_labels)
            for name, probabilities in {
                "logistic": logistic.predict_proba(held_out),
                "forest": forest_probabilities(train, split.train_labels, held_out, n_trees, seed),
            }.items():
                measured = scores(logistic.classes_, probabilities, split.test_labels)
                rows.append({"classifier": name, "method": arm, "bins": n_bins} | sizes | measured)
    return rows
