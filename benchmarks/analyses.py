"""Each family and analysis on a small table and a long one, by library and by command.

python benchmarks/analyses.py [library] [command]
"""

import json
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from tables import real_shaped
from timing import best_seconds, show
from waiting import run

from multimix import (
    MixtureDiscretizer,
    MixtureImputer,
    Multimix,
    enumerate_models,
    inference,
    select_model,
    short_form,
)
from multimix.files.writing import write_csv

SIZES, SEED = (1_000, 100_000), 7
FLAGS = [
    "--outcomes",
    "score,died",
    "--time",
    "months",
    "--event",
    "died",
    "--treatment",
    "arm",
    "--predictors",
    "age",
    "--replicate-by",
    "site",
    "--enumerate",
    "--sensitivity",
    "--short-form",
    "--bootstrap",
    "20",
    "--stability",
    "20",
    "--imputations",
    "5",
]


def trial(n_rows):
    """Twelve real-shaped columns, and what a study would hold beside them."""
    (X, group), rng = real_shaped(n_rows, 12, seed=SEED), np.random.default_rng(SEED)
    beside = {
        "score": rng.normal(group).round(2),
        "months": (rng.exponential(30 / (1 + group)) + 0.1).round(2),
        "died": rng.integers(2, size=n_rows),
        "arm": rng.choice(["drug", "placebo"], n_rows),
        "site": rng.choice(["north", "south"], n_rows),
        "age": rng.normal(60 + 2 * group, 8).round(),
    }
    return X, pd.DataFrame(beside)


def jobs(n_rows):
    X, beside = trial(n_rows)
    model, seeded = select_model(X, random_state=0).best_, {"random_state": 0}
    steps, followed = inference.ThreeStep(model, X), {"time": beside.months, "event": beside.died}
    counts, numbers = X[["v1", "v3", "v7", "v9"]].round(), X[["v2", "v5", "v8", "v11"]]
    latent = {"cells": [list(X)], "families": {"v0": "latent"}}
    discretizer = MixtureDiscretizer(model=model, **seeded).fit(X)

    def fit(table, **options):
        return lambda: Multimix(3, **options, **seeded).fit(table)

    return {
        "fit: latent": fit(X, **latent),
        "fit: latent, adjusted": fit(X.assign(age=beside.age), adjust_for=["age"], **latent),
        "fit: negative binomial": fit(counts, families=dict.fromkeys(counts, "negative_binomial")),
        "fit: equal variances": fit(numbers, cells="profiles-equal-varying"),
        "search": lambda: select_model(X, **seeded),
        "each K from 1 to 4": lambda: enumerate_models(model, range(1, 5), **seeded),
        "standard errors": lambda: model.use_data(X).summary(),
        "bootstrap, 20": lambda: model.summary("bootstrap", n_replicates=20),
        "stability, 20": lambda: inference.stability(model, n_replicates=20, **seeded),
        "residuals": lambda: inference.bivariate_residuals(model),
        "Table 1": lambda: model.describe(X.join(beside)),
        "outcomes": lambda: steps.outcomes(beside.score, by=beside.arm),
        "survival curves": lambda: steps.survival(**followed),
        "hazard ratios": lambda: steps.contrasts(**followed, adjust_for=beside.age),
        "treatment effects": lambda: steps.treatment_effects(beside.arm, **followed),
        "predictors": lambda: steps.predictors(beside.age),
        "replication, 20": lambda: inference.replication(
            model, X, by=beside.site, n_replicates=20, **seeded
        ),
        "sensitivity": lambda: inference.missingness_sensitivity(model, X),
        "multiple imputation, 5": lambda: inference.multiple_imputation(model, X, 5),
        "imputer": lambda: MixtureImputer(**seeded).fit_transform(X),
        "discretizer": lambda: MixtureDiscretizer(model=model, **seeded).fit_transform(X),
        "short form": lambda: short_form(discretizer, X, **seeded),
    }


def library(n_rows):
    return {name: best_seconds(job, patience=0.1)[0] for name, job in jobs(n_rows).items()}


def command(n_rows):
    """Seconds in each rule, by Snakemake's records."""
    with tempfile.TemporaryDirectory() as folder:
        write_csv(pd.concat(trial(n_rows), axis=1), Path(folder, "table.csv"))
        whole, _ = run(Path(folder), "out", FLAGS)
        records = (
            json.loads(path.read_bytes())
            for path in Path(folder, "out/.snakemake/metadata").rglob("*")
            if path.is_file()
        )
        seconds = Counter()
        for job in {record["job_hash"]: record for record in records}.values():
            seconds[job["rule"]] += job["endtime"] - job["starttime"]
    return dict(seconds.most_common()) | {"file to report": whole}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for interface in (library, command):
        if interface.__name__ in sys.argv[1:] or not sys.argv[1:]:
            seconds = pd.DataFrame({f"{n_rows:,} rows, s": interface(n_rows) for n_rows in SIZES})
            show(seconds.rename_axis(interface.__name__).reset_index())
