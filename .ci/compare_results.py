"""Fail if the tracked results differ from fresh ones by more than another machine would explain."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

# Rounding differs between processors. It can move a row across a cut or send a replicate to
# another local maximum, so tables built from many refits may differ in a small share of cells.
SHARE_ALLOWED = {
    "validation.csv": 0.05,
    "ttests.csv": 0.2,
    "missingness.csv": 0.02,
    "parameters.csv": 0.02,
}
BOOKKEEPING = ["n_iter", "n_starts_at_best"]


def differences(tracked, fresh):
    old, new = (
        pd.read_csv(path).drop(columns=BOOKKEEPING, errors="ignore") for path in (tracked, fresh)
    )
    if old.shape != new.shape or list(old) != list(new):
        yield "its rows or columns differ"
        return
    for name in old:
        if old[name].dtype.kind in "if" and new[name].dtype.kind in "if":
            same = np.isclose(old[name], new[name], rtol=1e-5, atol=1e-3, equal_nan=True)
        else:
            same = old[name].fillna("") == new[name].fillna("")
        if np.mean(~same) > SHARE_ALLOWED.get(tracked.name, 0):
            yield f"{np.sum(~same)} values of {name} differ"


def main(tracked, fresh):
    old, new = (
        {path.relative_to(top) for path in top.rglob("[!.]*") if path.is_file()}
        for top in (tracked, fresh)
    )
    problems = [f"{path}: in one tree only" for path in sorted(old ^ new)]
    tables = sorted(path for path in old & new if path.suffix == ".csv")
    problems += [
        f"{path}: {problem}"
        for path in tables
        for problem in differences(tracked / path, fresh / path)
    ]
    if (size := sum((fresh / path).stat().st_size for path in new)) > 10**7:
        problems.append(f"the results take {size:,} bytes, and may take 10 MB")
    if problems:
        sys.exit("Run `make results` and commit them:\n" + "\n".join(problems))
    print(f"{len(tables)} tables match the tracked ones.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
