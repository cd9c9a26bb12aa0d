"""Check a config against its schema, and fill in its defaults."""

import copy
import difflib
import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from multimix.base.errors import DataError

SECTIONS = ("selection", "inference", "missingness", "discretize", "validation", "report")
VERSION = 1


def project_folder() -> Path:
    """Where the Snakefile is: inside the installed package, or at the top of a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "project" if (package / "project").is_dir() else package.parents[1]


@cache
def schema() -> dict[str, Any]:
    return yaml.safe_load((project_folder() / "workflow/config.schema.yaml").read_bytes())


def defaults(definition: str | None = None) -> dict[str, Any]:
    keys = (schema() if definition is None else schema()["$defs"][definition])["properties"]
    return {key: copy.deepcopy(own["default"]) for key, own in keys.items() if "default" in own}


def _as_typed(value: Any, rule: Mapping[str, Any]) -> Any:
    """Plain data, with text as a number where the schema wants one.

    YAML reads 1e-6 as text, and Snakemake does so with everything nested in `--config`.
    """
    if "$ref" in rule:
        rule = schema()["$defs"][rule["$ref"].rpartition("/")[2]]
    if isinstance(value, Mapping):
        others = rule.get("additionalProperties") or {}
        return {
            key: _as_typed(own, rule.get("properties", {}).get(key, others))
            for key, own in value.items()
        }
    if isinstance(value, list):
        return [_as_typed(own, rule.get("items", {})) for own in value]
    if isinstance(value, str) and (
        ("string" not in rule.get("type", "string"))
        or (value == "null" and "null" in rule.get("type", ""))
    ):
        with suppress(ValueError):
            return json.loads(value)
    return value


def _explain(error: Any) -> str:
    path = ".".join(map(str, error.absolute_path))
    if error.validator == "additionalProperties":
        known = list(error.schema["properties"])
        key = next(str(key) for key in error.instance if key not in known)
        guess = difflib.get_close_matches(key, known, 1)
        hint = f"Did you mean {guess[0]!r}?" if guess else f"The keys here are {', '.join(known)}."
        return f"unknown key {f'{path}.{key}'.lstrip('.')!r}. {hint}"
    if path == "version":
        return f"it has format version {error.instance}, and this release reads version {VERSION}."
    if error.validator == "anyOf":
        return f"{path}: {error.instance!r} is not one of: {error.schema.get('description')}."
    return f"{path}: {error.message}." if path else f"{error.message}."


def complete(config: Any) -> dict[str, Any]:
    """The config with every default filled in. A data set set to null is left out."""
    from jsonschema import Draft202012Validator

    config = _as_typed(config, schema())
    if errors := [_explain(error) for error in Draft202012Validator(schema()).iter_errors(config)]:
        raise DataError("The config is not valid: " + "\n  ".join(errors))
    entries = {
        name: defaults("dataset") | own
        for name, own in config["datasets"].items()
        if own is not None
    }
    for name, entry in entries.items():
        if not entry["path"] and not entry["generate"]:
            raise DataError(f"The config is not valid: datasets.{name} needs a `path`.")
    sections = {section: defaults(section) | config.get(section, {}) for section in SECTIONS}
    return defaults() | config | {"datasets": entries} | sections
