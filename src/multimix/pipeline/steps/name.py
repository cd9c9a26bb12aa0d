import csv
import json
import re
from pathlib import Path
from typing import Any

from multimix.base.naming import NAME_COLUMNS, Naming
from multimix.files.formulas import FORMULA
from multimix.files.writing import replacing, write_text


def run(*, unnamed: Path, choice: Path, named: Path, clusters: dict[str, Any]) -> None:
    """Without pandas or Numba, since each file is a job."""
    naming = Naming.of(json.loads(choice.read_bytes())["n_components"], **clusters)
    if unnamed.suffix == ".json":
        record = json.loads(unnamed.read_bytes()) | naming.record
        write_text(json.dumps(record, indent=1) + "\n", named)
        return
    with unnamed.open(newline="", encoding="utf-8") as stream:
        header, *rows = list(csv.reader(stream)) or [[]]
    for column in (column for column in NAME_COLUMNS if column in header and naming.has_names):
        at = header.index(column)
        header.insert(at + 1, NAME_COLUMNS[column])
        for row in rows:
            row.insert(at + 1, re.sub(f"^(?={FORMULA})", "'", naming.name_of(row[at])))
    with replacing(named) as partial, partial.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, lineterminator="\n").writerows([header, *rows])
