import pandas as pd

from multimix.files.writing import write_csv
from multimix.pipeline.steps import Job, load


def run(job: Job) -> None:
    write_csv(pd.concat([load(path)["scores"] for path in job.inputs]), job.outputs[0])
