"""Pairs of training and hold-out rows, under the two protocols."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

from multimix.base.seeds import child_seed
from multimix.data.injection import Deletion
from multimix.estimator.mixture import Multimix


class Split(NamedTuple):
    train: pd.DataFrame
    train_labels: np.ndarray
    test: pd.DataFrame
    test_labels: np.ndarray


def simulated(
    model: Multimix, n_rows: int, count: int, rate: float, deletion: Deletion, seed: int
) -> Iterator[Split]:
    """Independent pairs of samples from the mixture, labelled by component."""
    for number in range(count if model.mixture_.n_clusters > 1 else 0):
        rows, labels = model.sample(2 * n_rows, random_state=child_seed(seed, "sample", number))
        rows = deletion.applied(rows, rate, child_seed(seed, "mask", rate, number))
        yield Split(rows.iloc[:n_rows], labels[:n_rows], rows.iloc[n_rows:], labels[n_rows:])


def observed(
    X: pd.DataFrame, label: pd.Series, folds: int, rate: float, deletion: Deletion, seed: int
) -> Iterator[Split]:
    """Stratified folds of the labelled rows; fewer folds if some would hold only one class."""
    classes, _ = pd.factorize(label, sort=True)
    rows = deletion.applied(X, rate, child_seed(seed, "inject", rate, 0))
    rows, classes = rows[classes >= 0], classes[classes >= 0]
    folds = min(folds, np.sort(np.bincount(classes, minlength=2))[-2])
    if folds > 1:
        splitter = StratifiedKFold(folds, shuffle=True, random_state=child_seed(seed, "folds"))
        for train, test in splitter.split(rows, classes):
            yield Split(rows.iloc[train], classes[train], rows.iloc[test], classes[test])
