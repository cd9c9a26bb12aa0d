from pathlib import Path

import pandas as pd

from multimix.files.writing import write_csv
from multimix.pipeline.bundles import read_bundle


def run(*, scores: list[Path], detail: Path, missingness: Path, changed: Path) -> None:
    write_csv(pd.concat(map(pd.read_parquet, scores)), missingness)
    refit = read_bundle(detail)
    write_csv(refit["changed"] if refit else pd.DataFrame(columns=["id"]), changed)
