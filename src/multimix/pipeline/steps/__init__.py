"""The thin steps that rules call: each module has `run(job)`."""

import pickle
from pathlib import Path
from typing import Any, NamedTuple

from multimix.files.writing import replacing


class Job(NamedTuple):
    settings: dict[str, Any]
    inputs: list[Path]
    outputs: list[Path]


def load(path: Path) -> Any:
    """An intermediate that an earlier step of this workflow wrote under work/."""
    with path.open("rb") as stream:
        return pickle.load(stream)


def dump(content: Any, path: Path) -> None:
    with replacing(path) as partial, partial.open("wb") as stream:
        pickle.dump(content, stream, protocol=5)
