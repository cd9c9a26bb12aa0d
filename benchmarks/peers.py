"""The Python peers, set up as their documentation advises."""

import warnings

import numpy as np
import pandas as pd
from sklearn.impute import KNNImputer
from sklearn.mixture import GaussianMixture
from stepmix.stepmix import StepMix

from multimix.data.source import Source


def coded(frame):
    """Continuous columns, then categorical ones as codes; and the number of continuous ones."""
    source = Source(frame)
    kinds = [source.column(at).looks_categorical() for at in range(frame.shape[1])]
    numbers = frame.loc[:, [not kind for kind in kinds]].to_numpy(float)
    codes = [pd.factorize(series, sort=True)[0] for _, series in frame.loc[:, kinds].items()]
    return np.column_stack([numbers, *(np.where(c < 0, np.nan, c) for c in codes)]), numbers.shape[
        1
    ]


def stepmix(table, n_continuous, k, **options):
    """StepMix for a coded table. Its models for missing values are used only where needed."""
    suffix = "_nan" if np.isnan(table).any() else ""
    parts = {"gaussian_diag": n_continuous, "categorical": table.shape[1] - n_continuous}
    measurement = {name: {"model": name + suffix, "n_columns": n} for name, n in parts.items() if n}
    return StepMix(k, measurement=measurement, verbose=0, progress_bar=0, **options)


def stepmix_labels(frame, k, seed):
    table, n_continuous = coded(frame)
    with warnings.catch_warnings(action="ignore"):
        return (
            stepmix(table, n_continuous, k, n_init=10, random_state=seed).fit(table).predict(table)
        )


def imputed_gaussian_labels(frame, k, seed):
    """Standardize, one-hot encode, impute from five neighbours, fit full covariances."""
    table, n_continuous = coded(frame)
    numbers = table[:, :n_continuous]
    parts = [(numbers - np.nanmean(numbers, axis=0)) / np.nanstd(numbers, axis=0)]
    for codes in table[:, n_continuous:].T[:, :, None]:
        parts.append(np.where(np.isnan(codes), np.nan, codes == np.arange(1, np.nanmax(codes) + 1)))
    complete = KNNImputer().fit_transform(np.hstack(parts))
    with warnings.catch_warnings(action="ignore"):
        return GaussianMixture(k, n_init=10, random_state=seed).fit_predict(complete)
