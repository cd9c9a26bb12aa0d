import pandas as pd

from multimix.cli.steps import Job, load
from multimix.data.writing import write_csv


def run(job: Job) -> None:
    write_csv(pd.concat([load(path)["scores"] for path in job.inputs]), job.outputs[0])
