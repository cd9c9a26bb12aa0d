import json
import os

import pandas as pd

from multimix.pipeline.steps import Job
from multimix.report.overview import write_overview


def run(job: Job) -> None:
    studies = []
    for name, folder in job.settings["folders"].items():
        files = {path.name: path for path in job.inputs if path.parts[1] == name}
        tables = {
            stem: pd.read_csv(files[f"{stem}.csv"])
            for stem in ("missingness", "ttests")
            if f"{stem}.csv" in files
        }
        study = {
            "name": name,
            "folder": os.path.relpath(folder, job.settings["results"]),
            "choice": json.loads(files["choice.json"].read_bytes()),
            "figures": sorted(
                path.name for path in files["figures"].glob(f"*.{job.settings['formats'][name][0]}")
            ),
        }
        studies.append(study | tables)
    write_overview(studies, pd.read_csv(job.inputs[0]), job.outputs[0])
