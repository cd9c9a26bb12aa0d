"""Do the tests of K, of fit and of replication keep their level under a true model?

python benchmarks/model_tests.py [TABLES_PER_CASE] [FIRST_SEED] [CASE ...]
"""

import sys

import pandas as pd
from joblib import Parallel, delayed
from scipy import special
from surveys import CASES, Survey
from three_step import covers, quietly, rejects
from timing import show

from multimix import Multimix, enumerate_models, inference, inject_missing, select_model


def one_table(case, seed):
    survey, found = Survey(case._replace(shares=(1 - case.shares[2], case.shares[2])), seed), {}
    options = {
        "n_init": 8,
        "random_state": seed,
        "n_jobs": 1,
        "weight_kind": survey.weight_kind,
        "tol": 1e-7,
    }
    cluster = survey.clusters()
    items = survey.items(cluster)
    search = select_model(items, range(1, 4), cells="classes", **survey.design, **options)
    model = search.model(2)
    found["BIC adds a cluster"] = search.best_.n_components > 2
    table = enumerate_models(model, [3], n_replicates=19, n_init=4, random_state=seed).table_
    found["rejects: bootstrap test of K"] = rejects(table.bootstrap_p_value)
    found["rejects: Vuong-Lo-Mendell-Rubin"] = rejects(table.vlmr_p_value)
    found["rejects: G²"] = inference.g_squared(model).p_value <= 0.05
    pairs = inference.bivariate_residuals(model)
    found["rejects: a residual, categories"] = rejects(pairs.p_value)
    found["rejects: any adjusted residual, categories"] = pairs.p_adjusted.min() <= 0.05

    a, b, c, d = special.ndtri([survey.uniform() for _ in range(4)])
    X = pd.DataFrame({"a": a, "b": 0.6 * a + 0.8 * b, "c": c, "d": d}) + 2.0 * cluster[:, None]
    X = inject_missing(X, 0.2, depends_on="d", random_state=survey.rng)
    model = Multimix(2, cells=[["a", "b"]], shared_covariance=True, **options).fit(
        X, **survey.design
    )
    table = enumerate_models(model, [3]).table_
    found["rejects: Vuong-Lo-Mendell-Rubin, numbers"] = rejects(table.vlmr_p_value)
    pairs = inference.bivariate_residuals(model)
    found["rejects: a residual between cells"] = rejects(pairs.p_value[~pairs.same_cell])
    found["rejects: a residual under a shared covariance"] = rejects(pairs.p_value[pairs.same_cell])
    summary = model.summary()
    found["covers: a cluster's weight"] = covers(
        summary[summary.parameter == "weight"], survey.case.shares
    )
    found["covers: a fitted mean"] = covers(
        summary.query("parameter == 'mean' and column == 'c'"), [0, 2]
    )
    tests = inference.replication(
        model, X, by=survey.unit % 4 < 2, n_replicates=30, random_state=seed
    ).tests
    return found | {f"rejects: {row.test}": row.p_value <= 0.05 for row in tests.itertuples()}


def main(n_tables=1000, first=100_000, *names):
    seeds, columns = range(int(first), int(first) + int(n_tables)), {}
    with Parallel(-1) as parallel:
        for name in names or ("plain", "a cluster of 30", "weights", "units"):
            found = parallel(delayed(quietly)(one_table, CASES[name], seed) for seed in seeds)
            columns[name] = pd.DataFrame(found).astype(float).mean()
    show(pd.DataFrame(columns).reset_index(names="check"), decimals=3)


if __name__ == "__main__":
    main(*sys.argv[1:])
