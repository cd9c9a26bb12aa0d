"""Does the default search find real clusters, and only those? Name parts to run only them."""

import sys
import warnings

import cluster_tables as tables
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from timing import show

from multimix import select_model

SEEDS = (300, 301)  # the search was developed on seeds below 300


def clustered(X, k=range(1, 7), seed=0):
    with warnings.catch_warnings(action="ignore"):
        selection = select_model(X, k, random_state=seed, n_jobs=1)
        return selection, selection.best_.predict(X)


def each(function, cases):
    return pd.DataFrame(Parallel(-1)(delayed(function)(*case) for case in cases))


def planted_case(kind, k, n_rows, seed):
    X, group = tables.planted_groups(k, kind, seed, n_rows)
    selection, labels = clustered(X)
    found, agreement = selection.best_.n_components, adjusted_rand_score(group, labels)
    case = {"kind": kind, "K": k, "rows": n_rows, "seed": seed, "found": found, "ARI": agreement}
    return case | {"right K": found == k, "and ARI > 0.7": found == k and agreement > 0.7}


def planted(kinds=(*tables.MARGINS, "mixed")):
    sizes = [(2000, seed) for seed in SEEDS] + [(50_000, SEEDS[0])]
    cases = each(
        planted_case, [(kind, k, *size) for kind in kinds for k in (1, 2, 3) for size in sizes]
    )
    counts = cases.groupby("rows")[["right K", "and ARI > 0.7"]].sum()
    show(counts.assign(tables=cases.groupby("rows").size()).reset_index())
    show(cases[~cases["and ARI > 0.7"]].iloc[:, :6], decimals=2)


def shapes():
    planted(tables.SHAPES)


def shuffled_case(name):
    rng = np.random.default_rng(0)
    X = tables.REAL[name]().apply(lambda column: rng.permutation(column.to_numpy()))
    selection, _ = clustered(X.infer_objects())
    gaps = [note for note in selection.notes_ if "gap" in note]
    return {"table": name, "K": selection.best_.n_components, "note": " ".join(gaps)}


def shuffled():
    show(each(shuffled_case, [(name,) for name in tables.REAL]))


def stable_case(name):
    X, rng = tables.REAL[name]().reset_index(drop=True), np.random.default_rng(0)
    selection, labels = clustered(X)
    measured = [column.name for column in selection.best_.schema_.numeric]
    variants = {
        "seed 1": (X, 1),
        "seed 2": (X, 2),
        "row order": (X.sample(frac=1, random_state=0), 0),
        "column order": (X.iloc[:, ::-1], 0),
        "units": (X.assign(**{name: 2.54 * X[name] + 10 for name in measured}), 0),
        "unrelated count": (X.assign(unrelated=rng.negative_binomial(1, 0.3, len(X))), 0),
    }
    row = {"table": name, "K": selection.best_.n_components, "verdict": selection.verdict_}
    for change, (other, seed) in variants.items():
        row[change] = adjusted_rand_score(labels[other.index], clustered(other, seed=seed)[1])
    return row


def stable():
    cases = each(stable_case, [(name,) for name in tables.REAL])
    show(cases, decimals=2)
    print(f"unchanged: {(cases.iloc[:, 3:] > 0.9).sum(axis=None)} of {cases.iloc[:, 3:].size}\n")


def k_means(X):
    """On standardized columns and indicators, with means in the holes and K by silhouette."""
    points = pd.get_dummies(X, dtype=float)
    points = ((points - points.mean()) / points.std()).fillna(0).to_numpy()
    found = [KMeans(k, n_init=10, random_state=0).fit_predict(points) for k in range(2, 7)]
    return max(found, key=lambda labels: silhouette_score(points, labels))


def labelled_case(name, load):
    X, label = load()
    selection, labels = clustered(X)
    return {
        "table": name,
        "classes": label.nunique(),
        "K": selection.best_.n_components,
        "ARI": adjusted_rand_score(label, labels),
        "with K given": adjusted_rand_score(label, clustered(X, label.nunique())[1]),
        "k-means": adjusted_rand_score(label, k_means(X)),
    }


def labelled():
    for group in (tables.LABELLED, tables.OTHER_LABELLED):
        scores = each(labelled_case, group.items())
        scores = scores.astype({"classes": str, "K": str})
        scores.loc[len(scores)] = ["mean", "", "", *scores.iloc[:, 3:].mean()]
        show(scores, decimals=2)


PARTS = {part.__name__: part for part in (planted, shapes, shuffled, stable, labelled)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        print(f"## {name}\n")
        PARTS[name]()
