import pandas as pd

from multimix.estimator.discretizer import MixtureDiscretizer
from multimix.pipeline.steps import Job, load
from multimix.report.findings import Findings
from multimix.report.page import write_report


def run(job: Job) -> None:
    files = {path.name: path for path in job.inputs}
    injected = [path for path in job.inputs if path.parent.name == "inject"]
    pickled = {
        path.stem: load(path)
        for path in job.inputs
        if path.suffix == ".pkl" and path not in injected
    }
    tables = {
        name: pd.read_csv(files[f"{name}.csv"])
        for name in ("missingness", "reproduction")
        if f"{name}.csv" in files
    }
    findings = Findings(
        **{key: job.settings[key] for key in ("title", "seed", "depends_on", "replica")},
        **pickled,
        **tables,
        discretizer=MixtureDiscretizer.load(files["model.json"]),
        detail=load(injected[0])["detail"] if injected else None,
    )
    write_report(findings, job.outputs[0], job.outputs[1], job.settings["formats"])
