import csv

from multimix.base.errors import FitError, quoted
from multimix.files.writing import write_text
from multimix.pipeline.steps import Job


def run(job: Job) -> None:
    with job.inputs[0].open(encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream))
    if missed := [
        f"{row['study']}, {row['quantity']}" for row in rows if row["ok"].lower() != "true"
    ]:
        raise FitError(f"Published figures were not reproduced: {quoted(missed)}.")
    write_text(f"All {len(rows)} published figures were reproduced.\n", job.outputs[0])
