from multimix.files.writing import write_csv, write_json
from multimix.model.uncertainty.summary import errors_within, standard_errors
from multimix.pipeline.steps import Job, dump, load
from multimix.pipeline.steps.explore import selector_for

_CHEAP_SECONDS = 20.0


def run(job: Job) -> None:
    dataset, *shares = map(load, job.inputs)
    explored = {count: trials for share in shares for count, trials in share.items()}
    selection = selector_for(dataset, job.settings).conclude(explored)
    model, table = selection.best_, selection.table_
    model.missing_codes_ = dataset.missing_codes
    if errors_within(model, _CHEAP_SECONDS):
        standard_errors(model)  # once, for every later step
    dump(selection, job.outputs[0])
    write_csv(table, job.outputs[1])
    choice = {
        "n_components": model.n_components,
        "weights": model.weights_.tolist(),
        "cells": table.cells[table.chosen].item(),
        "criterion": selection.criterion.upper(),
        "value": table[selection.criterion][table.chosen].item(),
        "notes": selection.notes_,
    }
    write_json(choice, job.outputs[2])
