import pandas as pd

from multimix.pipeline.steps import Job, dump
from multimix.pipeline.steps.studies import Study
from multimix.studies.missingness import MissingnessStudy


def run(job: Job) -> None:
    settings, own = job.settings, Study.of(job)
    study = MissingnessStudy(own.X, own.label, own.template, own.depends_on, settings["seed"])
    rows = [
        row
        for replicate in range(settings["replicates"])
        for row in study.replicate(
            settings["rate"], replicate, settings["n_components"], settings["criterion"]
        )
    ]
    detail = study.detail(settings["rate"], own.identifiers)
    dump({"scores": pd.DataFrame(rows), "detail": detail}, job.outputs[0])
