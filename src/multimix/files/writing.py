"""Write files whole or not at all, and CSVs that a spreadsheet opens as text."""

import functools
import gzip
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from multimix.base import limits
from multimix.base.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

_SHEET_ROWS = 2**20 - 1


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes `path`'s place only once it is complete."""
    path = Path(path).resolve()  # through a link, not in its place
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        if path.exists():
            shutil.copymode(path, partial)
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


def stream_csv(frame: "pd.DataFrame", stream: BinaryIO, sep: str = ",") -> None:
    from multimix.files.csv_text import csv_blocks  # jobs that only copy files start without pandas

    stream.writelines(csv_blocks(frame, sep))


def write_csv(frame: "pd.DataFrame", path: str | os.PathLike[str], sep: str = ",") -> None:
    with replacing(path) as partial, partial.open("wb") as stream:
        stream_csv(frame, stream, sep)


def _write_gzip(frame: "pd.DataFrame", path: Path) -> None:
    with replacing(path) as partial, gzip.open(partial, "wb", compresslevel=3) as stream:
        stream_csv(frame, cast(BinaryIO, stream))


def _write_workbook(frame: "pd.DataFrame", path: Path) -> None:
    import pandas as pd

    limits.within(_SHEET_ROWS, len(frame), "rows in a workbook")
    as_text = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
    with (
        replacing(path) as partial,
        pd.ExcelWriter(partial, "xlsxwriter", engine_kwargs=as_text) as book,
    ):
        frame.to_excel(book, index=False)


def writer_for(path: Path) -> Callable[["pd.DataFrame", Path], None]:
    """For the format that the extension names."""
    if path.name.lower().endswith(".csv.gz"):
        return _write_gzip
    writers: dict[str, Any] = {".csv": write_csv, ".xlsx": _write_workbook}
    writers[".tsv"] = functools.partial(write_csv, sep="\t")
    writers |= {".parquet": write_parquet, ".txt": write_csv, "": write_csv}
    if path.suffix.lower() not in writers:
        raise DataError(f"{path.name!r} must end in .csv, .csv.gz, .tsv, .xlsx or .parquet.")
    return writers[path.suffix.lower()]
