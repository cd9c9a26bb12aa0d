"""`tables.xlsx`: Table 1 as the report prints it, and then a sheet for each table of results."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from multimix.files.formulas import FORMULA
from multimix.files.writing import add_sheet, new_workbook
from multimix.report import cluster_tables
from multimix.report.findings import Findings

_TEXTS: tuple[str, ...] = (
    "column",
    "column_1",
    "column_2",
    "label",
    "level",
    "answer",
    "group",
    "outcome",
    "term",
)
_TEXTS += ("treatment", "control", "predictor", "cohort", "cluster_name", "against_name")
_MOST_ROWS = 5_000


def _read(path: Path) -> pd.DataFrame:
    if path.stat().st_size < 2:  # an analysis that had nothing to show
        return pd.DataFrame()
    options = {"keep_default_na": False, "na_values": [""], "nrows": _MOST_ROWS + 1}
    table = pd.read_csv(path, dtype=dict.fromkeys(_TEXTS, object), **options)
    # A workbook's text cells need no apostrophe.
    texts = table.select_dtypes(exclude=["number", "bool"])
    return table.assign(**texts.replace(f"^'(?={FORMULA})", "", regex=True))


def write_workbook(findings: Findings, tables: Sequence[Path], path: Path) -> None:
    printed = [cluster_tables.table_one(findings, modelled) for modelled in (True, False)]
    sheets = {
        "Table 1": pd.DataFrame(
            [*printed[0].to_numpy(), *printed[1].to_numpy()], columns=printed[0].columns
        )
    }
    sheets |= {table.stem: _read(table) for table in sorted(tables, key=lambda file: file.stem)}
    with new_workbook(path) as book:
        for name, frame in sheets.items():
            sheet = add_sheet(book, name, frame.head(_MOST_ROWS))
            if len(frame) > _MOST_ROWS:
                sheet.write(_MOST_ROWS + 1, 0, f"The further rows are in {name}.csv.")
            for at, (head, cells) in enumerate(frame.head(200).items()):
                longest = (
                    10 if cells.dtype.kind == "f" else max(map(len, map(str, cells)), default=0)
                )
                sheet.set_column(at, at, min(max(longest, len(head)) + 2, 45))
