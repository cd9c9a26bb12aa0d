from collections.abc import Sequence
from pathlib import Path
from typing import Any

from multimix.files.writing import write_csv, write_json
from multimix.inference.information import within_budget
from multimix.inference.models import training_rows
from multimix.pipeline import outputs
from multimix.pipeline.bundles import read_bundle
from multimix.pipeline.dataset_file import read_dataset
from multimix.pipeline.models import search_for, write_selection
from multimix.selection.trials import Trial


def run(
    *,
    dataset: Path,
    trials: Sequence[Path] = (),
    model: Path,
    selection: Path,
    models_tried: Path,
    wild: Path,
    choice: Path,
    error_budget: float,
    **settings: Any,
) -> None:
    data = read_dataset(dataset)
    given = [Trial.from_record(*stored) for path in trials for stored in read_bundle(path)]
    found = search_for(data, **settings).conclude(given)
    best, tried = found.best_, found.table_
    if within_budget(best.mixture_, training_rows(best), error_budget):
        best.summary()  # computes the standard errors once, for every later step
    best.save(model)
    write_selection(found, data, selection)
    names = data.identifiers.iloc[found.wild_.row].reset_index(drop=True).to_frame()
    write_csv(outputs.beside(found.wild_[["column", "value"]], names), wild)
    write_csv(tried, models_tried)
    summary = {
        "verdict": found.assessment_.headline,
        "evidence": found.evidence_,
        "segments": found.segments_,
        "n_components": best.n_components,
        "weights": best.weights_.tolist(),
        "cells": tried.cells[tried.chosen].item(),
        "criterion": found.criterion.upper(),
        "value": tried[found.criterion][tried.chosen].item(),
        "notes": found.notes_,
    }
    write_json(summary, choice)
