from pathlib import Path
from typing import Any

from multimix.datasets.children import make_children
from multimix.files.writing import write_json
from multimix.pipeline.dataset_file import write_dataset
from multimix.pipeline.entries import dataset_from, read_entry_table


def run(*, table: Path | None = None, dataset: Path, columns: Path, entry: dict[str, Any]) -> None:
    if generate := entry["generate"]:
        frame = make_children(generate["n_per_sex"], generate["seed"])
    else:
        frame = read_entry_table(table or entry["path"], entry)
    data = dataset_from(frame, entry)
    write_dataset(data, dataset)
    kinds = data.columns.to_dict("records")
    write_json({"rows": len(frame), "columns": kinds, "notes": data.notes}, columns)
