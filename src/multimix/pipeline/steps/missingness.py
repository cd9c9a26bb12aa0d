from pathlib import Path

import pandas as pd

from multimix.files.writing import write_csv


def run(*, scores: list[Path], missingness: Path) -> None:
    write_csv(pd.concat(map(pd.read_parquet, scores)), missingness)
