"""The data set as a Parquet file under work/."""

from pathlib import Path

import pandas as pd

from multimix.data.dataset import Dataset
from multimix.files.writing import write_parquet


def write_dataset(dataset: Dataset, path: Path) -> None:
    """The table, with the columns' roles in the file's metadata."""
    frame = dataset.frame.copy(deep=False)
    frame.attrs = {name: value for name, value in vars(dataset).items() if name != "frame"}
    frame.attrs["columns"] = dataset.columns.to_dict("list")
    words = [name for name, dtype in frame.dtypes.items() if dtype.kind == "O"]
    # Every step reads this file, so speed matters more than size.
    write_parquet(frame, path, compression=None, use_dictionary=words, write_statistics=False)


def read_dataset(path: Path) -> Dataset:
    frame = pd.read_parquet(path)
    fields, frame.attrs = frame.attrs, {}
    return Dataset(frame, **fields | {"columns": pd.DataFrame(fields["columns"])})
