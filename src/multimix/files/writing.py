"""Write files whole or not at all, and CSVs that a spreadsheet opens as text."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    import pandas as pd


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes `path`'s place only once it is complete."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(text: str, path: str | os.PathLike[str]) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(content: Any, path: str | os.PathLike[str]) -> None:
    write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", path)


def write_parquet(frame: "pd.DataFrame", path: str | os.PathLike[str]) -> None:
    with replacing(path) as partial:
        frame.to_parquet(partial)


def stream_csv(frame: "pd.DataFrame", stream: BinaryIO) -> None:
    from multimix.files.csv_text import csv_blocks  # jobs that only copy files start without pandas

    stream.writelines(csv_blocks(frame))


def write_csv(frame: "pd.DataFrame", path: str | os.PathLike[str]) -> None:
    with replacing(path) as partial, partial.open("wb") as stream:
        stream_csv(frame, stream)
