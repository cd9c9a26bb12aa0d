"""The model search: prostate, planted models, public tables beside two peers, and its speed."""

import warnings

import numpy as np
import pandas as pd
import peers
from joblib import Parallel, delayed
from sklearn.metrics import adjusted_rand_score
from tables import FIRST_SET, SECOND_SET, blobs, planted
from timing import best_seconds, show

from multimix import inject_missing, select_model
from multimix.datasets import load_prostate

N_MASKS = 3


def prostate():
    raw = load_prostate().loc[:, "age":]
    table, n_continuous = peers.coded(raw)
    ours, found = best_seconds(lambda: select_model(raw, random_state=0), patience=3)
    sweep = [peers.stepmix(table, n_continuous, k, n_init=10, random_state=0) for k in range(1, 7)]
    theirs, _ = best_seconds(lambda: [model.fit(table) for model in sweep])
    print(
        f"K = 1 to 6: {ours:.2f} s and K = {found.best_.n_components}; "
        f"StepMix's plain sweep: {theirs:.2f} s"
    )


def wide():
    for name, correlated in (("independent", False), ("all 70 continuous correlated", True)):
        table = blobs(2000, 70, 30, 3, missing=0.2, correlated=correlated, seed=1)
        if correlated:
            table[:, :70] += np.random.default_rng(0).normal(size=(2000, 1))
        seconds, found = best_seconds(lambda table=table: select_model(table, random_state=0))
        print(f"2,000 x 100, K = 3, {name}: {seconds:.0f} s, K = {found.best_.n_components}")


def recovered(seed):
    k = 2 + seed % 3
    table, cells = planted(k, 1000 + seed)
    best = select_model(table, random_state=seed).best_
    right_cells = {frozenset(cell) for cell in cells} == {frozenset(cell) for cell in best.cells_}
    right = best.n_components == k and right_cells
    return {
        "K": best.n_components == k,
        "K and cells": right,
        "and the noise": right and set(best.common or ()) == {"noise0", "noise1", "noise2"},
    }


def agreement(name, load):
    X, label = load()
    k, row = (
        label.nunique(),
        {"table": name, "size": f"{len(X)} × {X.shape[1]}, K = {label.nunique()}"},
    )
    programs = {
        "multimix": lambda X, k, seed: select_model(X, k, random_state=seed).best_.predict(X),
        "StepMix": peers.stepmix_labels,
        "KNN + GMM": peers.imputed_gaussian_labels,
    }
    for rate in (0.0, 0.3):
        masks = [
            inject_missing(X, rate, random_state=seed) for seed in range(N_MASKS if rate else 1)
        ]
        for program, cluster in programs.items():
            with warnings.catch_warnings(action="ignore"):
                found = [
                    adjusted_rand_score(label, cluster(own, k, seed))
                    for seed, own in enumerate(masks)
                ]
            row[f"{program}, {rate:.0%}"] = np.mean(found)
    return row


def main():
    with warnings.catch_warnings(action="ignore"):
        prostate()
        wide()
    with Parallel(-1) as parallel:
        print(
            "planted, of 100:",
            pd.DataFrame(parallel(map(delayed(recovered), range(100)))).sum().to_dict(),
        )
        for tables in (FIRST_SET, SECOND_SET):
            scores = pd.DataFrame(parallel(delayed(agreement)(*item) for item in tables.items()))
            scores.loc[len(scores)] = ["mean", "", *scores.mean(numeric_only=True)]
            show(scores, decimals=2)


if __name__ == "__main__":
    main()
