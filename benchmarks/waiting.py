"""How long people wait: the command on real-shaped tables, and the search beside the peers'.

python benchmarks/waiting.py [OLDER_CHECKOUT] [JOB ...]

An older checkout runs the same commands in the same run. Mclust needs Rscript on the PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import peers
from sklearn.metrics import adjusted_rand_score
from tables import real_shaped
from timing import show

from multimix import select_model
from multimix.files.writing import write_csv

# Rows, columns, whether all are ratings, and flags.
COMMANDS = {
    "small": (1_000, 12, False, []),
    "wider": (900, 70, False, []),
    "wide": (1_000, 300, False, []),
    "ratings": (2_000, 200, True, []),
    "widest": (1_000, 2_000, False, []),
    "studies": (5_000, 10, False, ["--inject", "--label", "group"]),
    "long": (1_000_000, 20, False, []),
}
SEED = 7  # not the tables that were profiled
MCLUST = """suppressMessages(library(mclust)); x <- read.csv("%s")
took <- system.time(fit <- Mclust(x, verbose = FALSE))[["elapsed"]]
cat(took, fit$classification)"""


def run(folder, out, flags, checkout=None):
    environment = os.environ | ({"PYTHONPATH": str(checkout / "src")} if checkout else {})
    words = [sys.executable, "-m", "multimix", "run", "table.csv", "--out", out, *flags]
    began = time.perf_counter()
    subprocess.run(words, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - began, pd.read_csv(folder / out / "assignments.csv").cluster


def command(job, older):
    n_rows, n_columns, ratings, flags = COMMANDS[job]
    table, group = real_shaped(n_rows, n_columns, ratings, seed=SEED)
    with tempfile.TemporaryDirectory() as name:
        folder, row = Path(name), {"job": f"{n_rows:,} × {n_columns:,} {' '.join(flags[:2])}"}
        write_csv(table.assign(group=group) if flags else table, folder / "table.csv")
        for title, checkout in {"now": None, **({"older": older} if older else {})}.items():
            seconds, clusters = run(folder, title, flags, checkout)
            row |= {f"{title}, s": seconds, f"{title}, ARI": adjusted_rand_score(group, clusters)}
        logs = folder / "now/work/table"
        row["search, s"] = (logs / "model.json").stat().st_mtime - (
            logs / "dataset.parquet"
        ).stat().st_mtime
    return row


def first_run():
    """What compiling adds to the small job."""
    with (
        tempfile.TemporaryDirectory() as name,
        patch.dict(os.environ, NUMBA_CACHE_DIR=f"{name}/kernels"),
    ):
        write_csv(real_shaped(*COMMANDS["small"][:2], seed=SEED)[0], Path(name, "table.csv"))
        first, second = (run(Path(name), out, [])[0] for out in ("first", "second"))
    return {"first run, s": first, "second run, s": second, "compiling, s": first - second}


def search(n_rows):
    """On complete numbers, which is all that Mclust takes."""
    table, group = real_shaped(n_rows, 12, missing=0.0, seed=SEED)
    table = table.select_dtypes("number")

    def ours():
        return select_model(table, random_state=0).best_.labels_

    def stepmix():
        rows = table.to_numpy(float)
        fits = [
            peers.stepmix(rows, rows.shape[1], k, n_init=10, random_state=0).fit(rows)
            for k in range(1, 7)
        ]
        return min(fits, key=lambda fit: fit.bic(rows)).predict(rows)

    found = {"rows": f"{n_rows:,}"}
    for name, fit in (("multimix", ours), ("StepMix", stepmix)):
        began, labels = time.perf_counter(), fit()
        found |= {
            f"{name}, s": time.perf_counter() - began,
            f"{name}, ARI": adjusted_rand_score(group, labels),
        }
    if shutil.which("Rscript"):
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            table.to_csv(file.name, index=False)
            seconds, *labels = map(
                float, subprocess.check_output(["Rscript", "-e", MCLUST % file.name]).split()
            )
        found |= {
            "Mclust, s": seconds,
            "Mclust, ARI": adjusted_rand_score(group, np.array(labels, int)),
        }
    return found


def main(words):
    older = next((Path(word).resolve() for word in words if Path(word).is_dir()), None)
    jobs = [word for word in words if not Path(word).is_dir()] or [
        *COMMANDS,
        "first",
        "500",
        "5000",
        "100000",
    ]
    select_model(real_shaped(200, 6)[0])  # compiles
    for job in jobs:
        if job in COMMANDS:
            show(pd.DataFrame([command(job, older)]))
        else:
            show(pd.DataFrame([first_run() if job == "first" else search(int(job))]))


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main(sys.argv[1:])
