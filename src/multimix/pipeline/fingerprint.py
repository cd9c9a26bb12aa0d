"""A hash of the code that a step runs, since Snakemake does not watch imported modules."""

import hashlib
import re
from functools import cache
from pathlib import Path

from multimix.pipeline import PACKAGE

_IMPORT = re.compile(r"^\s*from multimix\.?([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
# What these modules load without an import statement.
_LOADED = {"registry.py": "**/*.py", "rendering.py": "templates/*", "prostate.py": "*.csv"}


@cache
def _direct(file: Path) -> set[Path]:
    found = set(file.parent.glob(_LOADED[file.name])) if file.name in _LOADED else set()
    source = file.read_text(encoding="utf-8") if file.suffix == ".py" else ""
    for module, names in _IMPORT.findall(source):
        base = PACKAGE.joinpath(*module.split("."))
        for target in (base, *(base / name for name in re.findall(r"\w+", names))):
            found |= {
                path
                for path in (target.with_suffix(".py"), target / "__init__.py")
                if path.is_file()
            }
    return found - {PACKAGE / "__init__.py"}


def files_of(step: str) -> list[Path]:
    found, pending = set(), [PACKAGE / "pipeline/steps" / f"{step}.py"]
    while pending:
        file = pending.pop()
        found.add(file)
        pending += _direct(file) - found
    return sorted(found)


@cache
def fingerprint(step: str) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files_of(step))).hexdigest()[:12]
