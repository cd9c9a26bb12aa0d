"""What the package raises and warns with."""

import warnings
from collections.abc import Iterable
from pathlib import Path


class DataError(ValueError):
    """The input cannot be used as it stands. The message names the cause."""


class FitError(ValueError):
    """The data do not support the model that was asked for."""


class MultimixWarning(UserWarning):
    """A result was produced, with something that its reader should know."""


def warn(message: str) -> None:
    warnings.warn(message, MultimixWarning, stacklevel=3)


def quoted(names: Iterable[object], most: int = 8) -> str:
    """Names for a message: 'a', 'b' and 3 more."""
    shown = [repr(str(name)) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def require_file(path: Path) -> None:
    if not path.is_file():
        raise DataError(f"There is no file {str(path)!r}.")


def table_files(path: Path) -> list[Path]:
    """The table's one file, or the parts of a Parquet folder."""
    if not path.is_dir():
        return [path] * path.is_file()
    parts = [file for file in path.rglob("[!._]*") if file.is_file()]
    return sorted(parts) if all(p.suffix in (".parquet", ".pq", "") for p in parts) else []


def require_table(path: Path) -> None:
    if not table_files(path):
        raise DataError(f"There is no file {str(path)!r}, nor such a folder of Parquet files.")
