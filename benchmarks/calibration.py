"""Do intervals cover, and does the test keep its level? Seeded tables, 20% missing at random.

python benchmarks/calibration.py [TABLES_PER_CASE]
"""

import contextlib
import io
import sys
import warnings

import numpy as np
import pandas as pd
import peers
from joblib import Parallel, delayed
from scipy import special
from stepmix.bootstrap import blrt
from stepmix.stepmix import StepMix
from tables import blobs, draw_levels
from timing import best_seconds, show

from multimix import Multimix, inference, inject_missing

ROWS, SHARE = 1000, 0.35
JOINT = np.array([[0.4, 0.1, 0.2, 0.3], [0.15, 0.35, 0.3, 0.2]])
CELLS = {
    "cells": [["x", "y"], ["s", "t"], ["g", "z"], ["a", "b"]],
    "shared_covariance": ["s"],
    "families": {"n": "poisson"},
}
# For each case: parameter, column, level, and its true value in each cluster (one if shared).
TRUTH = {
    "weights": [("weight", "", "", [1 - SHARE, SHARE])],
    "univariate": [("mean", "u", "", [0, 2]), ("variance", "u", "", [1, 2.25])],
    "normal": [
        ("mean", "x", "", [0, 1.5]),
        ("variance", "y", "", [1.25, 1.25]),
        ("covariance", "x × y", "", [0.5, -0.5]),
    ],
    "shared covariance": [
        ("mean", "s", "", [0, 1]),
        ("variance", "t", "", [1.64]),
        ("covariance", "s × t", "", [0.8]),
    ],
    "location": [
        ("probability", "g", "1", [0.3, 0.6]),
        ("mean", "z", "g = 1", [1, 2]),
        ("variance", "z", "", [1, 1]),
    ],
    "categorical": [("probability", "c", "1", [0.25, 0.7])],
    "joint categorical": [
        ("probability", "a × b", "0 × 0", JOINT[:, 0]),
        ("probability", "a × b", "1 × 0", JOINT[:, 2]),
    ],
    "Poisson": [("rate", "n", "", [2, 4])],
}


def population(rng, n_rows=ROWS, cluster=None):
    """Every family. `u` is always observed, and drives what else goes missing."""
    cluster = (rng.random(n_rows) < SHARE).astype(int) if cluster is None else cluster
    x, s, g = (
        rng.normal(size=n_rows),
        rng.normal(size=n_rows),
        rng.random(n_rows) < 0.3 + 0.3 * cluster,
    )
    pair = draw_levels(JOINT[cluster], rng)
    columns = {
        "u": rng.normal(2 * cluster, 1 + 0.5 * cluster),
        "x": x + 1.5 * cluster,
        "y": rng.normal((0.5 - cluster) * x + cluster),
        "s": s + cluster,
        "t": rng.normal(0.8 * s - cluster),
        "g": g.astype(int),
        "z": rng.normal(g + cluster),
        "a": pair // 2,
        "b": pair % 2,
        "c": (rng.random(n_rows) < 0.25 + 0.45 * cluster).astype(int),
        "n": rng.poisson(2 + 2 * cluster),
    }
    return inject_missing(pd.DataFrame(columns), 0.2, depends_on="u", random_state=rng), cluster


def covered(summary, truths):
    summary = summary.assign(level=summary.level.str.replace(".0", ""))
    hits = []
    for parameter, column, level, values in truths:
        rows = summary[
            (summary.parameter == parameter) & (summary.column == column) & (summary.level == level)
        ]
        hits += [
            low <= value <= high
            for low, high, value in zip(rows.lower, rows.upper, values, strict=True)
        ]
    return np.mean(hits)


def coverage(seed):
    rng = np.random.default_rng([1, seed])
    X, _ = population(rng)
    model = Multimix(2, n_init=8, random_state=seed, **CELLS).fit(X)
    summary = model.summary()
    row = {case: covered(summary, truths) for case, truths in TRUTH.items()}
    everything = [truth for truths in TRUTH.values() for truth in truths]
    row["bootstrap, all of the above"] = covered(model.summary("bootstrap"), everything)

    copies = pd.concat(inference.multiple_imputation(model, X, random_state=seed), keys=range(20))
    values = copies[["x", "z", "c", "n"]].groupby(level=0)
    pooled = inference.pool(values.mean(), values.var() / ROWS, df_complete=ROWS - 1)
    means = np.array([0, 0.3, 0.25, 2]) + SHARE * np.array([1.5, 1.3, 0.45, 2])
    row["pooled multiple imputation"] = np.mean((pooled.lower <= means) & (means <= pooled.upper))

    dose = rng.normal(size=ROWS)
    X, _ = population(rng, cluster=(rng.random(ROWS) < special.expit(0.8 * dose - 0.7)).astype(int))
    summary = (
        Multimix(2, n_init=8, random_state=seed, **CELLS)
        .fit(X, covariates=pd.DataFrame({"dose": dose}))
        .summary()
    )
    row["covariates"] = covered(summary, [("odds ratio", "dose", "", [np.exp(0.8)])])

    X, _ = population(rng, 2 * ROWS)
    chance = 0.2 + 0.6 * special.expit(X.u - 1)
    drawn = rng.random(len(X)) < chance
    survey = Multimix(2, n_init=8, random_state=seed, weight_kind="sampling", **CELLS)
    row["sampling weights, all families"] = covered(
        survey.fit(X[drawn], sample_weight=1 / chance[drawn]).summary(), everything
    )
    return row


def rejections(seed):
    rng, row = np.random.default_rng([2, seed]), {}
    for k in (1, 2):
        X, _ = population(rng, 300, np.zeros(300, int) if k == 1 else None)
        model = Multimix(k, cells=[["x", "y"]], random_state=seed).fit(X[["u", "x", "y", "c"]])
        test = inference.likelihood_ratio_test(model, n_replicates=39, n_init=4, random_state=seed)
        row[f"rejects a true K = {k}"] = test.p_value <= 0.05
    return row


def outcome_bias(seed):
    rng = np.random.default_rng([3, seed])
    X, cluster = population(rng)
    X = X[["u", "x", "s", "c"]]
    table = inference.cluster_outcomes(
        Multimix(2, n_init=8, random_state=seed).fit(X), X, rng.normal(cluster)
    )
    return {
        f"bias in a difference of 1, {name}": table[own].diff().iloc[1] - 1
        for name, own in (("naive", "naive"), ("BCH", "estimate"))
    }


def against_stepmix():
    table = blobs(500, 4, 4, 2, missing=0.2, seed=1)
    outcome = np.random.default_rng(0).normal(np.nan_to_num(table[:, :1]))
    model = Multimix(2, random_state=0, tol=1e-13).fit(table)
    parts = peers.stepmix(table, 4, 2).measurement
    theirs = StepMix(
        2,
        measurement=parts,
        n_steps=3,
        correction="BCH",
        n_init=5,
        random_state=0,
        verbose=0,
        progress_bar=0,
    )
    means = np.sort(theirs.fit(table, outcome).get_parameters()["structural"]["means"].ravel())
    ours = np.sort(inference.cluster_outcomes(model, table, outcome[:, 0]).estimate)
    print(f"BCH means: ours {ours.round(5)}, StepMix {means.round(5)}\n")

    def stepmix(k):
        return peers.stepmix(table, 4, k, n_init=5, abs_tol=1e-8, random_state=0)

    def fitted():
        return Multimix(2, n_init=5, random_state=0).fit(table)

    tasks = {
        "bootstrap, 100 replicates of 5 starts": (
            lambda: fitted().summary("bootstrap", n_replicates=100, n_init=5),
            lambda: stepmix(2).fit(table).bootstrap(table, n_repetitions=100, progress_bar=False),
        ),
        "test of K = 2 against 3, 20 replicates of 5 starts": (
            lambda: inference.likelihood_ratio_test(
                fitted(), n_replicates=20, n_init=5, random_state=0
            ),
            lambda: blrt(stepmix(2), stepmix(3), table, n_repetitions=20),
        ),
    }
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        times = pd.DataFrame(
            [(name, *(best_seconds(f)[0] for f in pair)) for name, pair in tasks.items()],
            columns=["task", "multimix, s", "StepMix, s"],
        )
    show(times.assign(ratio=times["StepMix, s"] / times["multimix, s"]))


def quietly(case, seed):
    with warnings.catch_warnings(action="ignore"):
        return case(seed)


def main(n_tables=1000):
    with warnings.catch_warnings(action="ignore"):
        against_stepmix()
    with Parallel(-1) as parallel:
        for case in (coverage, rejections, outcome_bias):
            found = pd.DataFrame(
                parallel(delayed(quietly)(case, seed) for seed in range(n_tables))
            ).astype(float)
            show(
                pd.DataFrame({"mean": found.mean(), "Monte Carlo SE": found.sem()}).reset_index(
                    names="case"
                ),
                decimals=3,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
