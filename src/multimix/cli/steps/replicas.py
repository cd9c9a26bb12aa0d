import pandas as pd

from multimix.cli.steps import Job
from multimix.data.writing import write_csv
from multimix.replicas import children, prostate


def run(job: Job) -> None:
    write_csv(
        pd.DataFrame([*prostate.reproduce(job.settings["seed"]), *children.reproduce()]),
        job.outputs[0],
    )
