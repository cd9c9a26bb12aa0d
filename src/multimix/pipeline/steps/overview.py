import json
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from multimix.report.overview import write_overview


def run(
    *,
    reproduction: Path,
    choices: list[Path],
    figures: list[Path],
    missingness: Sequence[Path] = (),
    ttests: Sequence[Path] = (),
    page: Path,
    folders: dict[str, str],
    formats: dict[str, list[str]],
) -> None:
    studies = []
    for name, choice, drawn in zip(folders, choices, figures, strict=True):
        study = {
            "name": name,
            "folder": folders[name],
            "choice": json.loads(choice.read_bytes()),
            "figures": sorted(path.name for path in drawn.glob(f"*.{formats[name][0]}")),
        }
        tables = [path for path in (*missingness, *ttests) if path.parent == drawn.parent]
        studies.append(study | {path.stem: pd.read_csv(path) for path in tables})
    write_overview(studies, pd.read_csv(reproduction), page)
