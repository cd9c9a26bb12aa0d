from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from multimix import Multimix, inject_missing
from multimix.data.source import Source
from multimix.datasets import load_prostate

FIXTURES = Path(__file__).with_name("fixtures")
ROOT = Path(__file__).parents[1]
PROSTATE_CELLS = [["bm", "wt", "hg"], ["sbp", "dbp"]]
EVERY_FAMILY = {"cells": [["x", "y"], ["g", "z"], ["a", "b"]], "families": {"n": "poisson"}}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def mixed_table(n_rows=400, missing=0.2, seed=0, gap=3.0):
    """Two clusters with a cell of every family, and the true cluster of each row."""
    rng = np.random.default_rng(seed)
    cluster = (rng.random(n_rows) < 0.35).astype(int)
    x, g = rng.normal(gap * cluster), rng.random(n_rows) < 0.3 + 0.4 * cluster
    a = rng.random(n_rows) < 0.7 - 0.4 * cluster
    table = pd.DataFrame(
        {
            "x": x,
            "y": 0.8 * x + rng.normal(size=n_rows) * (0.6 + 0.3 * cluster),
            "g": np.where(g, "yes", "no"),
            "z": rng.normal(1.5 * g - gap * cluster),
            "a": np.where(a, "left", "right"),
            "b": np.where(rng.random(n_rows) < 0.6, a + cluster, rng.integers(3, size=n_rows)),
            "u": rng.normal(10 + gap * cluster, 1 + cluster),
            "n": rng.poisson(2 + 4 * cluster),
        }
    )
    return inject_missing(table, missing, random_state=seed), cluster


def encoded(model, X):
    return model.mixture_.encode(Source(X))


def expanded(name):
    """A fixture of patterns and counts, as one row per case."""
    patterns = pd.read_csv(FIXTURES / f"{name}.csv")
    return patterns.loc[patterns.index.repeat(patterns.pop("count"))].reset_index(drop=True)


@pytest.fixture(scope="session")
def prostate():
    """The covariates on the published scales, and the stage."""
    frame = load_prostate()
    return frame.loc[:, "age":].assign(sz=np.sqrt(frame.sz), ap=np.log(frame.ap)), frame.stage


@pytest.fixture(scope="session")
def mixed():
    return mixed_table()[0]


@pytest.fixture(scope="session")
def fitted(mixed):
    return Multimix(2, random_state=0, **EVERY_FAMILY).fit(mixed)
