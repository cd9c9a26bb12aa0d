"""The tutorial "Data Discretization and Gaussian Mixture Models", step for step."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture

from multimix.datasets.children import make_children
from multimix.studies.replicas.comparison import Comparison, near

_SEED, _ROWS, _HOLDOUTS = 37, 2000, 20
_COLUMNS = ["height", "weight", "sleep"]
_ARMS = ["continuous", "codes"]
# Quantity, the names of its parts, their published values, and the tolerance.
_PUBLISHED: list[tuple[str, list[str], list[float], float]] = [
    ("K", [""], [2], 0),
    ("weight", ["first", "second"], [0.5951, 0.4049], 0.002),
    ("first mean", _COLUMNS, [51.256, 71.259, 8.609], 0.01),
    ("second mean", _COLUMNS, [60.587, 80.508, 8.907], 0.01),
    ("logistic coefficient, continuous", _COLUMNS, [0.334, 0.056, -0.478], 0.03),
    ("logistic coefficient, codes", _COLUMNS, [2.757, 1.036, 0.867], 0.03),
    ("logistic training accuracy", _ARMS, [0.8295, 0.8065], 0.005),
    ("logistic training AUROC", _ARMS, [0.9042, 0.8702], 0.005),
    ("forest training AUROC", _ARMS, [1.0, 0.8702], 0.005),
    ("logistic hold-out AUROC", _ARMS, [0.8952, 0.8597], 0.005),
    ("forest hold-out AUROC", _ARMS, [0.9092, 0.8597], 0.005),
    ("forest AUROC, mean of 20", _ARMS, [0.9147, 0.8720], 0.005),
    ("t", [""], [16.79], 1),
    ("log10 of p", [""], [round(float(np.log10(3.6e-19)), 2)], 1),
]


def _measure() -> dict[str, Any]:
    stream = np.random.RandomState(_SEED)
    X = make_children(random_state=stream)[_COLUMNS].to_numpy()
    fits = [GaussianMixture(k, max_iter=50, random_state=_SEED).fit(X) for k in range(2, 6)]
    mixture = min(fits, key=lambda fit: fit.aic(X))
    deviations = np.sqrt(np.diagonal(mixture.covariances_, axis1=1, axis2=2))
    labels = stats.dirichlet.rvs(mixture.weights_, _ROWS, random_state=_SEED).argmax(axis=1)

    def simulate() -> tuple[np.ndarray, np.ndarray]:
        rows = np.array(
            [stream.multivariate_normal(mixture.means_[k], mixture.covariances_[k]) for k in labels]
        )
        return rows, stats.norm.pdf(rows[:, None], mixture.means_, deviations).argmax(axis=1)

    def aurocs(classifiers: list[Any], arms: tuple[np.ndarray, ...]) -> list[float]:
        return [
            roc_auc_score(labels, c.predict_proba(arm)[:, 1])
            for c, arm in zip(classifiers, arms, strict=True)
        ]

    training, holdout = simulate(), simulate()
    logistic = [LogisticRegression().fit(arm, labels) for arm in training]
    forest = [RandomForestClassifier(100, random_state=_SEED).fit(arm, labels) for arm in training]
    repeated = np.array([aurocs(forest, simulate()) for _ in range(_HOLDOUTS)])
    test = stats.ttest_ind(*repeated.T)
    return {
        "K": [mixture.n_components],
        "weight": mixture.weights_,
        "first mean": mixture.means_[0],
        "second mean": mixture.means_[1],
        "logistic coefficient, continuous": logistic[0].coef_[0],
        "logistic coefficient, codes": logistic[1].coef_[0],
        "logistic training accuracy": [
            c.score(arm, labels) for c, arm in zip(logistic, training, strict=True)
        ],
        "logistic training AUROC": aurocs(logistic, training),
        "forest training AUROC": aurocs(forest, training),
        "logistic hold-out AUROC": aurocs(logistic, holdout),
        "forest hold-out AUROC": aurocs(forest, holdout),
        "forest AUROC, mean of 20": repeated.mean(axis=0),
        "t": [test.statistic],
        "log10 of p": [np.log10(test.pvalue)],
    }


def reproduce() -> Iterator[Comparison]:
    measured = _measure()
    for quantity, parts, published, tolerance in _PUBLISHED:
        for part, expected, found in zip(parts, published, measured[quantity], strict=True):
            yield near(
                "children", f"{quantity}: {part}" if part else quantity, expected, found, tolerance
            )
