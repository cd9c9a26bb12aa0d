"""Growth in rows, threads and memory; prediction; start-up; and the share of the machine's peak."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import peers
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import KBinsDiscretizer
from tables import blobs, real_shaped
from timing import best_seconds, show

from multimix import MixtureDiscretizer, Multimix

FIRST_FIT = """
import time, numpy
from multimix import Multimix
X = numpy.random.default_rng(0).normal(size=(500, 5))
X[:, 4] = X[:, 4] > 0
began = time.perf_counter()
Multimix(2, cells=[[0, 1]], random_state=0).fit(X)
print(time.perf_counter() - began)
"""


def pass_seconds(table, k, threads, count):
    def fit(n):
        return Multimix(
            k, cells="full", n_init=1, tol=0, max_iter=n, random_state=0, n_jobs=threads
        ).fit(table)

    short, long = (best_seconds(lambda n=n: fit(n), patience=3)[0] for n in (1, 1 + count))
    return (long - short) / count


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth():
    rows = []
    for n_rows, k in ((100_000, 8), (1_000_000, 8), (10_000_000, 8), (1_000_000, 30)):
        table = blobs(n_rows, 10, 0, k, missing=0.2, correlated=True)
        one, two = (
            pass_seconds(table, k, threads, max(4, 6_000_000 // n_rows)) for threads in (1, 2)
        )
        extra = peak_bytes(
            lambda k=k, table=table: Multimix(k, cells="full", max_iter=10, random_state=0).fit(
                table
            )
        )
        rows.append((f"{n_rows:,}", k, 1e9 * two / n_rows, one / two, extra / table.nbytes))
    show(
        pd.DataFrame(
            rows,
            columns=[
                "rows",
                "K",
                "ns per row and pass",
                "gain from two threads",
                "extra memory / table",
            ],
        )
    )


def share_of_peak():
    square = np.ones((3000, 3000))
    peak = 2 * 3000**3 / best_seconds(lambda: square @ square)[0]
    for n_rows, p, k in ((200_000, 10, 8), (10_000, 200, 3)):
        # A triangular solve and a symmetric update: p (p + 1) multiply-adds per row and cluster.
        rate = 2 * n_rows * k * p * (p + 1) / pass_seconds(blobs(n_rows, p, 0, k), k, None, 40)
        print(f"{p} columns: {rate / 1e9:.0f} of {peak / 1e9:.0f} GFLOP/s, {rate / peak:.0%}")
    print()


def prediction():
    table, rows = blobs(1_000_000, 10, 0, 8, correlated=True), []
    for form, X in (("array", table), ("DataFrame", pd.DataFrame(table).add_prefix("v"))):
        sample = X[:20_000]
        model = Multimix(8, cells="full", random_state=0).fit(sample)
        pairs = {
            "predict_proba": (
                model.predict_proba,
                GaussianMixture(8, random_state=0).fit(sample).predict_proba,
            ),
            "transform": (
                MixtureDiscretizer(model=model, total_bins=50).fit(sample).transform,
                KBinsDiscretizer(5, encode="ordinal").fit(sample).transform,
            ),
        }
        for name, pair in pairs.items():
            for part in (X, X[:1]):
                ours, theirs = (best_seconds(lambda f=f, part=part: f(part))[0] for f in pair)
                rows.append((name, form, f"{len(part):,}", 1e3 * ours, 1e3 * theirs, theirs / ours))
    show(
        pd.DataFrame(
            rows, columns=["call", "input", "rows", "multimix, ms", "scikit-learn, ms", "ratio"]
        )
    )


def _pass_seconds(fit):
    short, long = (best_seconds(lambda count=count: fit(count))[0] for count in (2, 12))
    return (long - short) / 10


def _ours(table, k, **options):
    return _pass_seconds(
        lambda count: Multimix(k, n_init=1, tol=0, max_iter=count, random_state=0, **options).fit(
            table
        )
    )


def patterns():
    """A cell of 90 columns, in which every row has holes of its own."""
    rates = (0.0, 0.1, 0.2, 0.3)
    seconds = np.array(
        [_ours(blobs(20_000, 90, 0, 4, rate, True), 4, cells="full") for rate in rates]
    )
    show(
        pd.DataFrame(
            {"missing": rates, "ms per pass": 1e3 * seconds, "over complete": seconds / seconds[0]}
        )
    )


def latent_passes():
    """On 30 ratings, beside StepMix's pass with the same number of classes."""
    table, rows = real_shaped(20_000, 30, ratings=True)[0].to_numpy(float) - 1, []
    theirs = _pass_seconds(
        lambda count: peers.stepmix(table, 0, 3, abs_tol=0, max_iter=count).fit(table)
    )
    for traits in (0, 1, 3):
        latent = {"families": {0: "latent"}, "cell_options": {0: {"traits": traits}}}
        ours = _ours(table, 3, cells=[list(range(30))], **latent)
        rows.append((traits, 1e3 * ours, 1e3 * theirs, theirs / ours))
    show(pd.DataFrame(rows, columns=["traits", "multimix, ms", "StepMix, ms", "ratio"]))


def start_up():
    with tempfile.TemporaryDirectory() as cache:
        for state in ("compiling", "cached"):
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            seconds = float(
                subprocess.check_output([sys.executable, "-c", FIRST_FIT], env=environment)
            )
            print(f"first fit, {state}: {seconds:.2f} s")
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "multimix", "--help"], check=True, capture_output=True)
    print(f"multimix --help: {time.perf_counter() - began:.2f} s\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (growth, share_of_peak, prediction, patterns, latent_passes, start_up):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
