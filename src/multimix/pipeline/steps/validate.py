from contextlib import suppress

from multimix.base.errors import FitError
from multimix.pipeline.steps import Job, dump
from multimix.pipeline.steps.studies import Study
from multimix.studies import holdouts
from multimix.studies.classifiers import evaluate


def run(job: Job) -> None:
    settings, study = job.settings, Study.of(job)
    masking = settings["folds"], settings["rate"], study.depends_on, settings["seed"]
    if settings["protocol"] == "simulated":
        splits = holdouts.simulated(study.model, len(study.X), *masking)
    else:
        splits = holdouts.observed(study.X, study.label, *masking)
    options = [settings[key] for key in ("methods", "total_bins", "trees", "seed")]
    rows = []
    for number, split in enumerate(splits):
        keys = {"protocol": settings["protocol"], "rate": settings["rate"], "holdout": number}
        with suppress(FitError):  # `n` in ttests.csv counts the hold-outs that could be fitted
            rows += [keys | row for row in evaluate(split, study.template, *options)]
    dump(rows, job.outputs[0])
