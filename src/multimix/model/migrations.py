"""Bring the record of an older `model.json` up to the present format, a version at a time."""

from typing import Any

Record = dict[str, Any]


def _from_1(record: Record) -> Record:
    """Version 1 had one component per cluster, and kept each cell's parameters inside it."""
    cells, covariates = record.pop("cells"), record["covariates"]
    counts = {name for cell in cells if cell["family"] == "poisson" for name in cell["columns"]}
    for schema in (record["schema"], *([covariates["schema"]] if covariates else ())):
        for column in schema["columns"]:
            nominal = {"kind": "nominal", "ordered": False, "shares": []}
            column |= nominal if column["kind"] == "categorical" else {"kind": "measured"}
    for name in ("transforms", "families"):
        if (pairs := record["settings"][name]) is not None:
            record["settings"][name] = {"pairs": pairs}
    columns = {column["name"]: column for column in record["schema"]["columns"]}
    for name in counts:
        columns[name]["kind"] = "counted"
    parameters = [record.pop("membership"), *(cell.pop("parameters") for cell in cells)]
    for cell in cells:
        cell["transforms"] = [columns[name].get("transform") for name in cell["columns"]]
        cell["options"] = {}
    results = ("log_likelihood", "n_iter", "converged", "n_starts", "n_starts_at_best")
    return record | {
        "fit": {name: record[name] for name in results},
        "spec": {"n_components": len(record["sizes"]), "cells": cells},
        "parameters": parameters,
        "cluster_of": list(range(len(record["sizes"]))),
    }


def _from_2(record: Record) -> Record:
    """Version 2 had no adjusters, no names for clusters, and no design beyond the weights."""
    record |= {"cluster_names": None, "cluster_order": None}
    return record | {"adjusters": None, "design_effect": 1.0, "design_df": None}


_STEPS = (_from_1, _from_2)
VERSION = len(_STEPS) + 1


def migrated(record: Record) -> Record:
    for step in _STEPS[record["version"] - 1 :]:
        record = step(record)
    return record
