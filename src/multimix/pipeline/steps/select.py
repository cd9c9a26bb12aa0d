from multimix.files.writing import write_csv, write_json
from multimix.inference.information import within_budget
from multimix.inference.models import training_rows
from multimix.pipeline.steps import Job, dump, load
from multimix.pipeline.steps.explore import selector_for

_ERROR_BUDGET = 2e11  # rows × parameters²


def run(job: Job) -> None:
    dataset, *shares = map(load, job.inputs)
    explored = {count: trials for share in shares for count, trials in share.items()}
    selection = selector_for(dataset, job.settings).conclude(explored)
    model, table = selection.best_, selection.table_
    if within_budget(model.mixture_, training_rows(model), _ERROR_BUDGET):
        model.summary()  # computes the standard errors once, for every later step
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
