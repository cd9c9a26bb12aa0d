"""Write `results/README.md`."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from multimix.files.writing import write_text
from multimix.report import study_tables
from multimix.report.rendering import render


def _literal(text: object) -> str:
    """Users' text, inert in Markdown."""
    return re.sub(r"([\\`*_\[\]<>|$&])", r"\\\1", " ".join(str(text).split()))


def _markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "\n".join("| " + " | ".join(map(_literal, row)) + " |" for row in rows)


def write_overview(datasets: list[dict[str, Any]], reproduction: pd.DataFrame, path: Path) -> None:
    write_text(
        render(
            "overview.md",
            datasets=datasets,
            reproduction=reproduction,
            studies=study_tables,
            markdown=_markdown,
            literal=_literal,
        ),
        path,
    )
