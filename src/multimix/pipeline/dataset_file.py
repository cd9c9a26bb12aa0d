"""The data set as a Parquet file under work/. Every step reads it, so speed comes before size."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from multimix.data.dataset import Dataset
from multimix.files.writing import replacing

_KEY = b"multimix"


def write_dataset(dataset: Dataset, path: Path) -> None:
    """The table, with the data set's other fields as JSON in the file's metadata."""
    fields = {name: value for name, value in vars(dataset).items() if name != "frame"}
    fields["columns"] = dataset.columns.to_dict("list")
    table = pa.Table.from_pandas(dataset.frame)
    table = table.replace_schema_metadata(table.schema.metadata | {_KEY: json.dumps(fields)})
    words = [name for name, dtype in dataset.frame.dtypes.items() if dtype.kind == "O"]
    with replacing(path) as partial:
        pq.write_table(table, partial, compression="none", use_dictionary=words)


def read_dataset(path: Path) -> Dataset:
    with pq.ParquetFile(path, memory_map=True) as file:
        table = file.read()
    fields = json.loads(table.schema.metadata[_KEY])
    return Dataset(table.to_pandas(), **fields | {"columns": pd.DataFrame(fields["columns"])})
