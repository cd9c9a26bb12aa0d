import pandas as pd

from multimix.files.writing import write_csv
from multimix.pipeline.steps import Job, dump, load
from multimix.studies.ttests import compare

_COLUMNS = [
    "protocol",
    "rate",
    "holdout",
    "classifier",
    "method",
    "bins",
    "n_train",
    "n_test",
    "auroc",
    "accuracy",
    "roc",
]


def run(job: Job) -> None:
    scores = pd.DataFrame([row for path in job.inputs for row in load(path)], columns=_COLUMNS)
    tests = compare(scores, job.settings["alpha"])
    write_csv(scores.drop(columns="roc").round(8), job.outputs[0])
    write_csv(tests, job.outputs[1])
    dump({"scores": scores, "tests": tests, "alpha": job.settings["alpha"]}, job.outputs[2])
