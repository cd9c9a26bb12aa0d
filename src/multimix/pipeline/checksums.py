"""Notice an intermediate that was damaged after its step wrote it."""

import zlib
from collections.abc import Iterable
from pathlib import Path


def _record(path: Path) -> Path:
    return path.with_name(f".{path.name}.crc")


def _checksum(path: Path) -> str:
    total = 0
    with path.open("rb") as stream:
        while block := stream.read(2**20):
            total = zlib.crc32(block, total)
    return f"{path.stat().st_size} {total}"


def remember(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_file():
            _record(path).write_text(_checksum(path))


def discard_damaged(paths: Iterable[Path]) -> list[Path]:
    """Delete those that changed, so that Snakemake makes them again."""
    damaged = []
    for path in paths:
        if not (path.is_file() and (record := _record(path)).is_file()):
            continue
        expected, now = record.read_text(errors="replace"), path.stat()
        if expected.startswith(f"{now.st_size} ") and now.st_mtime_ns < record.stat().st_mtime_ns:
            continue  # checked since it was last written
        if expected == _checksum(path):
            record.touch()
        else:
            path.unlink(missing_ok=True)
            damaged.append(path)
    return damaged
