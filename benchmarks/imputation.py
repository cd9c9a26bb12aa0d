"""The error of imputed values beside the peers', on public tables with values deleted.

python benchmarks/imputation.py ["developed on" | "held out"]
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from halves import HALVES, load
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from timing import show

import multimix
from multimix.data.source import Source

CASES = [
    (0.1, "completely at random"),
    (0.1, "at random"),
    (0.3, "completely at random"),
    (0.3, "at random"),
]
PEERS = ["extra trees", "KNN", "miceforest"]


def categories_of(X):
    source = Source(X)
    return [name for at, name in enumerate(X) if source.column(at).looks_categorical()]


def through_indicators(imputer, X, categories):
    """Numbers are standardized, and a category is the level with the largest indicator."""
    numbers = X.drop(columns=categories).astype(float)
    parts = {name: pd.get_dummies(X[name], dtype=float).mask(X[name].isna()) for name in categories}
    # Two levels need one indicator.
    blocks = [(numbers - numbers.mean()) / numbers.std().replace(0, 1)]
    blocks += [part.iloc[:, int(part.shape[1] == 2) :] for part in parts.values()]
    ends = np.cumsum([block.shape[1] for block in blocks])[:-1]
    first, *others = np.split(imputer.fit_transform(np.hstack(blocks)), ends, axis=1)
    filled = pd.DataFrame(first, columns=numbers.columns) * numbers.std() + numbers.mean()
    for (name, part), shares in zip(parts.items(), others, strict=True):
        shares = np.hstack([1 - shares, shares]) if part.shape[1] == 2 else shares
        filled[name] = part.columns[shares.argmax(axis=1)]
    return filled


class Trees(RegressorMixin, BaseEstimator):
    """Classifies a column of codes, as missForest does. A regression on codes does far worse."""

    def fit(self, X, y):
        kind = ExtraTreesRegressor if (y % 1).any() else ExtraTreesClassifier
        self.forest_ = kind(50, random_state=0).fit(X, y)
        return self

    def predict(self, X):
        return self.forest_.predict(X)


def extra_trees(X, categories):
    levels = {name: pd.Categorical(X[name]) for name in categories}
    numbers = X.drop(columns=categories).astype(float)
    coded = ((numbers - numbers.mean()) / numbers.std().replace(0, 1)).assign(
        **{name: np.where(own.codes < 0, np.nan, own.codes) for name, own in levels.items()}
    )
    filled = (
        IterativeImputer(Trees(), max_iter=5).set_output(transform="pandas").fit_transform(coded)
    )
    filled[numbers.columns] = filled[numbers.columns] * numbers.std() + numbers.mean()
    return filled.assign(
        **{n: own.categories[filled[n].round().astype(int)] for n, own in levels.items()}
    )


def neighbours(X, categories):
    return through_indicators(KNNImputer(n_neighbors=10, weights="distance"), X, categories)


def mice_forest(X, categories):
    """Without mean matching, which adds noise on purpose."""
    import miceforest

    frame = X.astype({name: "category" if name in categories else float for name in X})
    frame.columns = [f"x{at}" for at in range(X.shape[1])]
    kernel = miceforest.ImputationKernel(frame, mean_match_candidates=0, random_state=0)
    kernel.mice(3, num_threads=1)
    return kernel.complete_data().set_axis(X.columns, axis=1)


def chosen_model(X, categories):
    kinds = {"continuous": [name for name in X if name not in categories]}
    return multimix.select_model(X, real=True, random_state=0, n_jobs=1, **kinds).best_.impute(X)


def averaged(X, categories):
    numbers = [name for name in X if name not in categories]
    return multimix.MixtureImputer(continuous=numbers, random_state=0, n_jobs=1).fit_transform(X)


METHODS = dict(zip(PEERS, (extra_trees, neighbours, mice_forest), strict=True))
METHODS |= {"best_.impute": chosen_model, "MixtureImputer": averaged}


def masked(X, rate, mechanism):
    driver = X.nunique().idxmax() if mechanism == "at random" else None
    return multimix.inject_missing(X, rate, depends_on=driver, random_state=round(100 * rate))


def errors(X, holes, filled, categories):
    """Means over columns of the RMSE in standard deviations, and of the share of wrong levels."""
    numbers, levels, outside = [], [], 0
    for name in X:
        if (rows := holes[name].isna() & X[name].notna()).any():
            truth, guess = X[name][rows], filled[name][rows]
            if name in categories:
                levels.append(np.mean(truth.to_numpy(object) != guess.to_numpy(object)))
            else:
                numbers.append(np.sqrt(np.mean((truth - guess) ** 2)) / X[name].std())
                slack = 1e-6 * X[name].std()
                outside += np.sum(
                    ~guess.between(holes[name].min() - slack, holes[name].max() + slack)
                )
    return {
        "numbers": pd.Series(numbers).mean(),
        "categories": pd.Series(levels).mean(),
        "outside": outside,
    }


def one_case(name, rate, mechanism, methods=tuple(METHODS)):
    X = load(name)[0]
    categories, holes, rows = categories_of(X), masked(X, rate, mechanism), []
    for method in methods:
        began = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            filled = METHODS[method](holes.copy(), categories)
        keys = {"table": name, "rate": rate, "mechanism": mechanism, "method": method}
        rows.append(
            keys | {"seconds": time.process_time() - began} | errors(X, holes, filled, categories)
        )
    return rows


def summarize(found):
    for kind in ("numbers", "categories"):
        means = found.pivot_table(kind, ["rate", "mechanism"], "method", sort=False)
        means.loc[("all", ""), :] = means.mean()
        means["over the best peer"] = means.MixtureImputer / means[PEERS].min(axis=1)
        print(kind)
        show(means.reset_index(), decimals=3)
        by_table = found.pivot_table(kind, "table", "method")
        show((by_table.MixtureImputer / by_table[PEERS].min(axis=1)).sort_values().reset_index(), 2)
    show(
        found.groupby("method", sort=False).agg({"seconds": "mean", "outside": "sum"}).reset_index()
    )


def main(half="held out"):
    jobs = (delayed(one_case)(name, *case) for name in HALVES[half] for case in CASES)
    summarize(pd.DataFrame([row for rows in Parallel(-1)(jobs) for row in rows]))


if __name__ == "__main__":
    main(*sys.argv[1:])
