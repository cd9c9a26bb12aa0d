"""The output folder of `multimix run`: its config, and the flags that made it."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import yaml

from multimix.base.arguments import SHIFTS
from multimix.base.errors import DataError, require_table
from multimix.files.writing import write_json, write_text
from multimix.pipeline import config as configuration

DATASET = "table"
_MARKER = ".multimix.json"
_HEADER = "# The full config of this run. Edit it, then: multimix run --out THIS_FOLDER\n"
_INJECTED_RATES = [0.10, 0.15, 0.20, 0.25, 0.30]
_COLUMN_FLAGS = (
    "id",
    "label",
    "keep",
    "drop",
    "categorical",
    "continuous",
    "ordinal",
    "covariates",
    "outcomes",
    "outcomes_by",
    "predictors",
    "outcome_covariates",
    "time",
    "treatment",
    "replicate_by",
    "adjust_for",
    "strata",
    "psu",
    "weights",
    "weight_kind",
)
READING_FLAGS = ("missing", "real", "sep", "decimal", "encoding", "header_row", "sheet")


def _stored_path(given: Path, out: Path) -> str:
    """A table inside the folder is named from there, so that the folder can be moved."""
    table, folder = given.parent.resolve() / given.name, out.resolve()
    return str(table.relative_to(folder) if table.is_relative_to(folder) else given.absolute())


def _settings(args: Namespace) -> dict[str, Any]:
    """What the flags ask for, by dotted config key."""
    if args.cell and args.cells:
        raise DataError("Give --cells or --cell, not both.")
    entry = {name: getattr(args, name) for name in _COLUMN_FLAGS}
    entry |= {f"read.{name}": getattr(args, name) for name in READING_FLAGS}
    entry |= {
        "transforms": args.transform and dict(args.transform),
        "order": args.order and dict(args.order),
        "families": args.family and dict(args.family),
    }
    entry |= (
        dict(zip(("event", "event_value"), (args.event or "").split("=", 1), strict=False))
        if args.event
        else {}
    )
    if args.table is not None:
        entry |= {"path": _stored_path(args.table, args.out), "title": args.table.name}
    settings = {f"datasets.{DATASET}.{key}": value for key, value in entry.items()}
    settings |= {
        f"inference.{name}": getattr(args, name)
        for name in ("enumerate", "bootstrap", "lrt", "stability", "imputations")
    }
    settings |= {
        "seed": args.seed,
        "selection.n_components": args.k,
        "selection.cells": args.cell or args.cells,
        "selection.criterion": args.criterion,
        "discretize.total_bins": args.total_bins,
        "clusters.names": args.names,
        "clusters.order": args.cluster_order,
        "report.describe": args.describe,
        "short_form.enabled": None if args.short_form is None else True,
        "short_form.n_columns": args.short_form or None,
        "analysis.reference_cluster": args.reference_cluster,
        "analysis.reference_levels": args.reference and dict(args.reference),
        "analysis.cohort": args.replicate_in and _stored_path(args.replicate_in, args.out),
        "analysis.shifts": (args.sensitivity or args.shift_columns) and list(SHIFTS),
        "analysis.shift_columns": args.shift_columns,
        "missingness.rates": (args.inject or args.inject_not_at_random) and _INJECTED_RATES,
        "missingness.not_at_random": args.inject_not_at_random,
        "validation.protocols": args.label and ["simulated", "observed"],
    }
    return {key: value for key, value in settings.items() if value is not None}


def _holder(config: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    *parents, last = key.split(".")
    for parent in parents:
        config = config.setdefault(parent, {})
    return config, last


class Folder:
    def __init__(self, args: Namespace) -> None:
        self.args, self.path = args, args.out
        self.config_path, self._marker = self.path / "config.yaml", self.path / _MARKER
        if args.table is not None:
            require_table(args.table)
        elif not self.config_path.exists():
            raise DataError(f"{str(self.path)!r} holds no earlier run. Name a table to start one.")
        if (
            not self._marker.exists()
            and self.path.exists()
            and (self.path.is_file() or any(self.path.iterdir()))
        ):
            raise DataError(
                f"{str(self.path)!r} exists and was not made by multimix run. Choose a new folder."
            )

    def claim(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        self._marker.touch()

    def _stored(self) -> dict[str, Any]:
        if not self.config_path.exists():
            return {"datasets": {DATASET: {"folder": "."}}}
        try:
            stored = yaml.safe_load(self.config_path.read_bytes())
        except yaml.YAMLError as error:
            raise DataError(f"{str(self.config_path)!r} is not valid YAML: {error}") from None
        configuration.complete(stored)
        return stored

    def updated_config(self) -> dict[str, Any]:
        """The stored config, changed only where the flags differ from last time's.

        So edits survive a repeat of the same command, and a flag that is dropped is undone.
        """
        config, flags = self._stored(), _settings(self.args)
        known = self.config_path.exists() and self._marker.exists()
        earlier = json.loads(self._marker.read_bytes() or "{}") if known else {}
        if self.args.table is None:
            flags, earlier = (
                earlier | flags,
                {key: earlier[key] for key in earlier if key not in flags},
            )
        for key in earlier.keys() - flags.keys():
            holder, last = _holder(config, key)
            holder.pop(last, None)
        for key, value in flags.items():
            if earlier.get(key) != value:
                holder, last = _holder(config, key)
                holder[last] = value
        self._flags = flags
        return configuration.complete(config)

    def save(self, config: dict[str, Any]) -> None:
        if not self.config_path.exists() or configuration.complete(self._stored()) != config:
            text = yaml.safe_dump(
                config, sort_keys=False, allow_unicode=True, default_flow_style=None
            )
            write_text(_HEADER + text, self.config_path)
        write_json(self._flags, self._marker)
