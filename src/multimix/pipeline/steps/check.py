from pathlib import Path

import pandas as pd

from multimix.base.errors import FitError, quoted
from multimix.files.writing import write_text


def run(*, reproduction: Path, passed: Path) -> None:
    figures = pd.read_csv(reproduction)
    if missed := [f"{row.study}, {row.quantity}" for row in figures[~figures.ok].itertuples()]:
        raise FitError(f"Published figures were not reproduced: {quoted(missed)}.")
    write_text(f"All {len(figures)} published figures were reproduced.\n", passed)
