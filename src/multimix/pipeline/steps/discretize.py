from multimix.estimator.discretizer import MixtureDiscretizer
from multimix.files.writing import write_csv
from multimix.pipeline import outputs
from multimix.pipeline.steps import Job, load


def run(job: Job) -> None:
    dataset, selection = map(load, job.inputs)
    method, total_bins, seed = (job.settings[key] for key in ("method", "total_bins", "seed"))
    discretizer = MixtureDiscretizer(
        method, total_bins=total_bins, model=selection.best_, random_state=seed
    )
    discretizer.fit(dataset.X, covariates=dataset.covariates).save(
        job.outputs[0], missing_codes=dataset.missing_codes
    )
    write_csv(outputs.with_columns(dataset.frame, discretizer.transform(dataset.X)), job.outputs[1])
    write_csv(discretizer.ranges_, job.outputs[2])
