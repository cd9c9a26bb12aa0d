from pathlib import Path
from typing import Any

from multimix.files.writing import write_csv, write_json
from multimix.inference.information import within_budget
from multimix.inference.models import training_rows
from multimix.pipeline.bundles import read_bundle, write_bundle
from multimix.pipeline.dataset_file import read_dataset
from multimix.pipeline.models import search_for
from multimix.selection.trials import Trial


def run(
    *,
    dataset: Path,
    trials: list[Path],
    model: Path,
    selection: Path,
    models_tried: Path,
    choice: Path,
    error_budget: float,
    **settings: Any,
) -> None:
    explored = {
        count: [Trial.from_record(record, params) for record, params in records]
        for path in trials
        for count, records in read_bundle(path)
    }
    found = search_for(read_dataset(dataset), **settings).conclude(explored)
    best, tried = found.best_, found.table_
    if within_budget(best.mixture_, training_rows(best), error_budget):
        best.summary()  # computes the standard errors once, for every later step
    best.save(model)
    write_bundle({name: value for name, value in vars(found).items() if name != "best_"}, selection)
    write_csv(tried, models_tried)
    summary = {
        "n_components": best.n_components,
        "weights": best.weights_.tolist(),
        "cells": tried.cells[tried.chosen].item(),
        "criterion": found.criterion.upper(),
        "value": tried[found.criterion][tried.chosen].item(),
        "notes": found.notes_,
    }
    write_json(summary, choice)
