from multimix.files.writing import write_csv
from multimix.inference.outcomes import cluster_outcomes
from multimix.pipeline.steps import Job, dump, load


def run(job: Job) -> None:
    dataset, selection = map(load, job.inputs)
    outcomes, by = dataset.frame[dataset.roles["outcomes"]], dataset.series("outcomes_by")
    table = cluster_outcomes(selection.best_, dataset.X, outcomes, by=by, **dataset.fit_keywords)
    write_csv(table, job.outputs[0])
    dump(table, job.outputs[1])
