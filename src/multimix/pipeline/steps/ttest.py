from pathlib import Path

import pandas as pd

from multimix.files.writing import write_csv
from multimix.pipeline.bundles import write_bundle
from multimix.studies.ttests import compare


def run(
    *, scores: list[Path], validation: Path, ttests: Path, for_report: Path, alpha: float
) -> None:
    parts = [pd.read_parquet(path) for path in scores]
    # A part with no rows has no types, and would turn every column into objects.
    gathered = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    tests = compare(gathered, alpha)
    write_csv(gathered.drop(columns="roc").round(8), validation)
    write_csv(tests, ttests)
    curves = gathered.roc.map(list)  # as JSON: thousands of small arrays are slow to store
    write_bundle(
        {"scores": gathered.assign(roc=curves), "tests": tests, "alpha": alpha}, for_report
    )
