"""Multimix beside its peers, in one run: seconds per iteration and for the whole fit.

Run it with OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE unset. R peers need Rscript on the PATH.
"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import peers
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture
from tables import blobs
from timing import best_seconds, show

from multimix import Multimix


class Job(NamedTuple):
    rows: int
    continuous: int
    categorical: int
    k: int
    missing: float
    full: bool
    starts: int
    peers: tuple[str, ...]


GAUSSIAN = ("scikit-learn", "gmmx", "Rmixmod", "mclust")
JOBS = {
    "mixed, missing": Job(100_000, 10, 10, 5, 0.2, False, 1, ("StepMix",)),
    "small, mixed, missing": Job(500, 8, 4, 2, 0.2, False, 20, ("StepMix",)),
    "full covariance": Job(200_000, 10, 0, 8, 0.0, True, 2, GAUSSIAN),
    "full covariance, missing": Job(200_000, 10, 0, 8, 0.2, True, 2, ()),
    "latent class": Job(50_000, 0, 30, 4, 0.0, False, 2, ("poLCA", "StepMix")),
    "mixed, complete": Job(20_000, 6, 6, 4, 0.0, False, 5, ("StepMix", "Rmixmod")),
    "diagonal": Job(50_000, 50, 0, 10, 0.0, False, 2, ("scikit-learn", "StepMix")),
    "tiny": Job(100, 2, 0, 2, 0.0, True, 1, GAUSSIAN),
    "tiny, latent class": Job(100, 0, 6, 2, 0.0, False, 5, ("poLCA", "StepMix", "Rmixmod")),
    "long": Job(2_000_000, 2, 0, 2, 0.0, True, 1, ("scikit-learn", "gmmx")),
    "many clusters": Job(30_000, 5, 0, 30, 0.0, True, 1, GAUSSIAN),
    "ninety columns": Job(20_000, 90, 0, 4, 0.0, True, 1, ("scikit-learn",)),
    # gmmx 0.7 hangs on this one.
    "wide": Job(10_000, 200, 0, 3, 0.0, True, 1, ("scikit-learn", "mclust")),
    "wide, every row its own pattern": Job(10_000, 100, 100, 5, 0.3, False, 1, ("StepMix",)),
}


def ours(job, table, count=None, starts=None):
    passes = (
        {"n_init": starts or job.starts}
        if count is None
        else {"n_init": 1, "tol": 0, "max_iter": count}
    )
    model = Multimix(job.k, cells="full" if job.full else None, random_state=0, **passes)
    return model.fit(table).log_likelihood_


def stepmix(job, table, count=None):
    passes = (
        {"n_init": job.starts, "abs_tol": 1e-8}
        if count is None
        else {"abs_tol": 0, "max_iter": count}
    )
    return peers.stepmix(table, job.continuous, job.k, random_state=0, **passes).fit(
        table
    ).lower_bound_ * len(table)


def scikit_learn(job, table, count=None):
    passes = (
        {"n_init": job.starts, "tol": 1e-6, "max_iter": 1000}
        if count is None
        else {"tol": 0, "max_iter": count}
    )
    model = GaussianMixture(
        job.k, covariance_type="full" if job.full else "diag", random_state=0, **passes
    )
    return model.fit(table).lower_bound_ * len(table)


def gmmx(job, table, count=None):
    """gmmx runs in float32 only, so its likelihood is worked out afterwards, off the clock."""
    from gmmx import GaussianMixtureSKLearn

    passes = {"tol": 1e-6, "max_iter": 1000} if count is None else {"tol": 0, "max_iter": count}
    seeds, single = range(job.starts if count is None else 1), table.astype(np.float32)
    fits = [
        GaussianMixtureSKLearn(job.k, random_state=seed, **passes).fit(single) for seed in seeds
    ]
    best = max(fits, key=lambda fit: float(fit.score(single))) if len(fits) > 1 else fits[0]

    np.asarray(best.weights_)  # JAX returns before it has computed

    def likelihood():
        weights, means, covariances = (
            np.asarray(a, float) for a in (best.weights_, best.means_, best.covariances_)
        )
        parts = zip(weights / weights.sum(), means, covariances, strict=True)
        logs = [np.log(w) + multivariate_normal.logpdf(table, mean, cov) for w, mean, cov in parts]
        return np.logaddexp.reduce(logs).sum()

    return likelihood


def measure(fit, job, table, iterations):
    """Per iteration, as the difference of a long and a short run; the whole fit; its likelihood."""
    fit(job, table, 2)
    short, long = (best_seconds(lambda n=n: fit(job, table, n))[0] for n in (2, 2 + iterations))
    seconds, likelihood = best_seconds(lambda: fit(job, table))
    return (
        (long - short) / iterations,
        seconds,
        likelihood() if callable(likelihood) else likelihood,
    )


def measure_in_r(peer, job, table, iterations):
    with tempfile.NamedTemporaryFile() as file:
        table.tofile(file.name)
        sizes = map(str, (job.rows, job.continuous, job.k, job.starts, iterations))
        command = ["Rscript", Path(__file__).with_name("peers.R"), peer, file.name, *sizes]
        words = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    return [float(word.replace("NA", "nan")) for word in words[-3:]]


def compare(name, job):
    table = blobs(job.rows, job.continuous, job.categorical, job.k, job.missing, job.full, seed=1)
    iterations = 500 if job.rows < 1000 else 6 if job.continuous else 30
    own = measure(ours, job, table, 10 * iterations)
    yield name, "multimix", 1e3 * own[0], np.nan, 1e3 * own[1], np.nan, np.nan
    for peer in job.peers:
        if fit := {"StepMix": stepmix, "scikit-learn": scikit_learn, "gmmx": gmmx}.get(peer):
            theirs = measure(fit, job, table, iterations)
        elif shutil.which("Rscript"):
            theirs = measure_in_r(peer, job, table, iterations)
        else:
            continue
        # If the peer's starts found a higher maximum, we pay for as many more as it takes.
        starts, (seconds, likelihood) = job.starts, own[1:]
        while likelihood < theirs[2] - 1e-7 * job.rows and starts < 64:
            starts *= 2
            seconds, likelihood = best_seconds(lambda n=starts: ours(job, table, starts=n))
        peer += f" (ours: {starts} starts)" * (starts > job.starts)
        yield (
            name,
            peer,
            1e3 * theirs[0],
            theirs[0] / own[0],
            1e3 * theirs[1],
            theirs[1] / seconds,
            likelihood - theirs[2],
        )


def main(words=()):
    """`words` may name the jobs to run, and the peers."""
    names, only = [word for word in words if word in JOBS], set(words) - set(JOBS)
    columns = [
        "job",
        "program",
        "ms per iteration",
        "ratio",
        "ms, whole fit",
        "ratio, whole",
        "our lead in log-likelihood",
    ]
    with warnings.catch_warnings(action="ignore"):
        for name in names or JOBS:
            job = JOBS[name]
            job = job._replace(peers=[peer for peer in job.peers if peer in only or not only])
            show(pd.DataFrame(compare(name, job), columns=columns))


if __name__ == "__main__":
    main(sys.argv[1:])
