"""Check a config, fill in its defaults, and find its tables."""

import difflib
import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from multimix.base.errors import DataError
from multimix.pipeline import PACKAGE
from multimix.pipeline.schema import SECTIONS, VERSION, Config, Entry, Generating, Part, Reading

_PROSTATE = "src/multimix/datasets/prostate.csv"
_PROSTATE_IN_0_1 = "src/multimix/data/bundled/prostate.csv"


def _part_at(location: list[Any]) -> type[Part]:
    match location:
        case []:
            return Config
        case ["datasets", _]:
            return Entry
        case [*_, "read"]:
            return Reading
        case [*_, "generate"]:
            return Generating
    return SECTIONS[location[-1]]


def _explain(error: Any) -> str:
    location, value = [part for part in error["loc"] if part != "[key]"], error["input"]
    path = ".".join(map(str, location))
    if error["type"] in ("extra_forbidden", "invalid_key"):
        known = list(_part_at(location[:-1]).model_fields)
        guess = difflib.get_close_matches(str(location[-1]), known, 1)
        hint = f"Did you mean {guess[0]!r}?" if guess else f"The keys here are {', '.join(known)}."
        return f"unknown key {path!r}. {hint}"
    if error["type"] == "missing":
        return f"the key {path!r} is required."
    if path == "version":
        return f"it has format version {value}, and this release reads version {VERSION}."
    complaint = re.sub(r"^(Value error,|\w+) | after validation", "", error["msg"])
    if error["type"] == "model_type":
        complaint = "should be a mapping of keys to values"
    return f"{path}: {value!r} {complaint}.".removeprefix(": ")


def complete(config: Any) -> dict[str, Any]:
    """The config as plain data, with every default. A data set set to null is left out."""
    try:
        checked = Config.model_validate(config).model_dump()
    except ValidationError as failure:
        problems = "\n  ".join(map(_explain, failure.errors()))
        raise DataError(f"The config is not valid: {problems}") from None
    entries = {
        name: {key: value for key, value in entry.items() if value or key not in SECTIONS}
        for name, entry in checked["datasets"].items()
        if entry is not None
    }
    for name, entry in entries.items():
        if not entry["path"] and not entry["generate"]:
            raise DataError(f"The config is not valid: datasets.{name} needs a `path`.")
    return checked | {"datasets": entries}


def locate_table(path: str) -> Path:
    """The file that a data set's `path` names. The bundled table is found from any folder."""
    table = Path(path).expanduser()
    if not table.exists() and path.endswith((_PROSTATE, _PROSTATE_IN_0_1)):
        return PACKAGE / "datasets/prostate.csv"
    return table
