import pandas as pd

from multimix.files.writing import write_csv
from multimix.pipeline.steps import Job
from multimix.studies.replicas import children, prostate


def run(job: Job) -> None:
    write_csv(
        pd.DataFrame([*prostate.reproduce(job.settings["seed"]), *children.reproduce()]),
        job.outputs[0],
    )
