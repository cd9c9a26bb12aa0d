import pandas as pd

from multimix.files.writing import write_csv
from multimix.inference.imputation import multiple_imputation
from multimix.pipeline import outputs
from multimix.pipeline.steps import Job, load


def run(job: Job) -> None:
    dataset, selection = map(load, job.inputs)
    count, seed = job.settings["imputations"], job.settings["seed"]
    copies = multiple_imputation(
        selection.best_, dataset.X, count, covariates=dataset.covariates, random_state=seed
    )
    stacked = pd.concat(
        [outputs.with_columns(dataset.frame, own) for own in copies], ignore_index=True
    )
    numbers = pd.DataFrame({"imputation": stacked.index // len(dataset.frame) + 1})
    write_csv(outputs.beside(numbers, stacked, added_first=True), job.outputs[0])
