"""Hold-out AUROC lost by each discretization method, on children and on public tables.

python benchmarks/discretization.py ["developed on" | "held out"]
"""

import sys
import warnings
from itertools import chain

import pandas as pd
from halves import HALVES, load
from joblib import Parallel, delayed
from timing import show

from multimix import Multimix, select_model
from multimix.data.injection import Deletion
from multimix.datasets import make_children
from multimix.estimator.discretizer import METHODS
from multimix.studies import holdouts
from multimix.studies.classifiers import evaluate


def scores(splits, template, methods, total_bins):
    with warnings.catch_warnings(action="ignore"):
        rows = chain.from_iterable(
            evaluate(s, template, methods, total_bins, 100, 0) for s in splits
        )
        return pd.DataFrame(rows).drop(columns="roc")


def children(total_bins):
    model = Multimix(2, cells="full", random_state=0).fit(make_children().drop(columns="sex"))
    found = scores(
        holdouts.simulated(model, 2000, 20, 0.0, Deletion(), 0), model, METHODS, total_bins
    )
    table = found.pivot_table("auroc", "method", "classifier", sort=False)
    return table.join(found.groupby("method").bins.mean())


def public(name):
    """Mean loss over both classifiers in ten stratified folds. The mixture never sees the label."""
    X, label = load(name)
    with warnings.catch_warnings(action="ignore"):
        model = select_model(X, real=True, random_state=0, n_jobs=1).best_
        kinds = {"continuous": [column.name for column in model.schema_.numeric]}
        splits = list(holdouts.observed(X, label, 10, 0.0, Deletion(), 0))
    model.set_params(n_init=2, tol=1e-4, max_iter=40, **kinds)
    rows = []
    for bins in (2, 3, None):
        total = bins and bins * len(kinds["continuous"])
        found = scores(splits, model, ["information", "quantile", "kmeans"], total)
        auroc = found.groupby("method").auroc.mean()
        loss = (auroc.continuous - auroc).drop("continuous").to_dict()
        rows.append({"bins": str(bins or "chosen"), "table": name} | loss)
    return rows


def main(half="held out"):
    with Parallel(-1) as parallel:
        losses = pd.DataFrame(chain.from_iterable(parallel(map(delayed(public), HALVES[half]))))
        show(losses, decimals=4)
        losses["less quantile"] = losses.information - losses["quantile"]
        by_bins = losses.drop(columns="table").groupby("bins")
        show(by_bins.mean().assign(SE=by_bins["less quantile"].sem()).reset_index(), decimals=4)
        for table in parallel(map(delayed(children), (10, None))):
            show(table.reset_index(), decimals=4)


if __name__ == "__main__":
    main(*sys.argv[1:])
