"""Hold-out AUROC lost by each discretization method, on children and on public tables."""

import warnings
from itertools import chain

import pandas as pd
from joblib import Parallel, delayed
from tables import FIRST_SET, SECOND_SET

from multimix import Multimix, select_model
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
    found = scores(holdouts.simulated(model, 2000, 20, 0.0, None, 0), model, METHODS, total_bins)
    table = found.pivot_table("auroc", "method", "classifier", sort=False)
    return table.join(found.groupby("method").bins.mean())


def public(name, load, bins_per_column):
    """Mean loss over both classifiers in ten stratified folds. The mixture never sees the label."""
    X, label = load()
    with warnings.catch_warnings(action="ignore"):
        model = select_model(X, random_state=0).best_
        total = bins_per_column and bins_per_column * len(model.schema_.numeric)
        kinds = {"continuous": [column.name for column in model.schema_.numeric]}
        splits = list(holdouts.observed(X, label, 10, 0.0, None, 0))
    found = scores(splits, model.set_params(**kinds), ["information", "quantile", "kmeans"], total)
    auroc = found.groupby("method").auroc.mean()
    loss = (auroc.continuous - auroc).drop("continuous")
    return pd.concat(
        [loss, pd.Series({"bins": found.bins.mean(), "K": model.n_components})]
    ).rename(name)


def main():
    with Parallel(-1) as parallel:
        for total, table in zip(
            (10, None), parallel(map(delayed(children), (10, None))), strict=True
        ):
            print(f"\nchildren, total_bins={total}\n{table.to_markdown(floatfmt='.4f')}")
        for bins_per_column in (2, 3, None):
            tables = (FIRST_SET | SECOND_SET).items()
            losses = pd.DataFrame(
                parallel(delayed(public)(*item, bins_per_column) for item in tables)
            )
            losses.loc["mean"] = losses.mean()
            print(f"\nAUROC lost, bins per column: {bins_per_column or 'chosen'}")
            print(losses.to_markdown(floatfmt=".4f"))


if __name__ == "__main__":
    main()
