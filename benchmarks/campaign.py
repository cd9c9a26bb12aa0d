"""Fit generated awkward tables, and count the outcomes: python benchmarks/campaign.py [TABLES]

A table passes if it gets a sound fit or one of multimix's own errors. Anything else is a fault.
"""

import re
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from multimix import (
    DataError,
    FitError,
    MixtureDiscretizer,
    Multimix,
    inference,
    inject_missing,
    select_model,
)


def column(rng, cluster, earlier):
    n = len(cluster)
    base = rng.normal(cluster * rng.choice([0, 1, 4]))
    makers = [
        lambda: base,
        lambda: base,
        lambda: base * 10.0 ** rng.integers(-9, 10),
        lambda: base + 1e9,
        lambda: np.exp(2 * base),
        lambda: (2 * base).round(),
        lambda: np.maximum(base, 0) * (rng.random(n) < 0.4),
        lambda: np.where(np.arange(n) == 0, 1e7, base),
        lambda: np.full(n, 1.5),
        lambda: np.full(n, np.nan),
        lambda: np.where(cluster == 0, np.nan, base),
        lambda: base > 0.5,
        lambda: np.array(list("abcde"))[(cluster + rng.integers(3, size=n)) % 5],
        lambda: np.where(np.arange(n) == 1, "once", np.where(base > 0, "p", "q")),
        lambda: pd.Categorical(np.where(base > 0, "p", "q"), ["p", "unused", "q"]),
        lambda: earlier[-1] if earlier else base,
    ]
    return makers[rng.integers(len(makers))]()


def problem(rng):
    cluster, columns = rng.integers(rng.integers(1, 4), size=rng.choice([3, 8, 30, 100, 400])), []
    for _ in range(rng.integers(1, 10)):
        columns.append(column(rng, cluster, columns))
    X = inject_missing(
        pd.DataFrame(dict(enumerate(columns))).add_prefix("v"),
        rng.choice([0, 0.1, 0.6]),
        random_state=rng,
    )
    groups = np.array_split(rng.permutation(X.columns), rng.integers(1, X.shape[1] + 1))
    words = [name for name in X if X[name].dropna().nunique() <= 7]
    cells = [
        [name for name in group if name not in words] + [n for n in group if n in words][:1]
        for group in groups
    ]
    weights = rng.integers(1, 4, len(X)) if rng.random() < 0.2 else None
    return X, {"cells": cells, "shared_covariance": bool(rng.random() < 0.3)}, weights


def exercise(seed):
    rng = np.random.default_rng(seed)
    X, options, weights = problem(rng)
    if seed % 5:
        model = Multimix(int(rng.integers(1, 6)), n_init=8, random_state=seed, **options).fit(
            X, sample_weight=weights
        )
    else:
        model = select_model(
            X, range(1, 4), n_init=8, sample_weight=weights, random_state=seed
        ).best_
    probabilities, modelled = model.predict_proba(X), list(model.schema_.named)
    assert np.allclose(probabilities.sum(axis=1), 1)
    total = model.score_samples(X) @ (np.ones(len(X)) if weights is None else weights)
    assert np.isclose(total, model.log_likelihood_, rtol=1e-6, atol=1e-4), (
        total,
        model.log_likelihood_,
    )
    assert model.impute(X)[modelled].notna().all(axis=None)
    assert model.sample(5)[0][modelled].notna().all(axis=None)
    summary = model.summary()
    assert np.isfinite(summary.estimate).all()
    assert (np.isfinite(summary.se) == (summary.note == "")).all()
    assert np.isfinite(inference.bivariate_residuals(model).residual.astype(float)).all()
    assert np.isfinite(inference.margins(model).completed).all()
    method = ("information", "marginal", "quantile")[seed % 3]
    assert (
        MixtureDiscretizer(method, model=model, random_state=seed)
        .fit_transform(X)
        .isna()
        .equals(X.isna())
    )
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.json"))
        assert np.array_equal(
            Multimix.load(Path(folder, "model.json")).predict_proba(X), probabilities
        )
    return "fitted, with a caveat" if model.caveats_ else "fitted"


def outcome(seed):
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", RuntimeWarning)
        try:
            return exercise(seed)
        except (DataError, FitError) as error:
            if "model file" in str(error):
                return f"FAULT: the saved model of table {seed} does not open"
            return "refused: " + " ".join(
                re.sub(r"'[^']*',?|and \d+ more|\d+", "", str(error)).split()[:6]
            )
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)
            place = next(
                frame for frame in reversed(where) if "site-packages" not in frame.filename
            )
            print(f"table {seed}: {error!r:.100}", file=sys.stderr)
            return f"FAULT: {type(error).__name__} at {Path(place.filename).name}:{place.lineno}"


def main(n_tables=10_000):
    outcomes = Counter(Parallel(-1)(map(delayed(outcome), range(n_tables))))
    for name, count in outcomes.most_common():
        print(f"{count:6} {name}")
    sys.exit(any(name.startswith("FAULT") for name in outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
