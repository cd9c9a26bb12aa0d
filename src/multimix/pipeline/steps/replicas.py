from pathlib import Path

import pandas as pd

from multimix.files.writing import write_csv
from multimix.studies.replicas import children, prostate


def run(*, reproduction: Path, seed: int) -> None:
    write_csv(pd.DataFrame([*prostate.reproduce(seed), *children.reproduce()]), reproduction)
