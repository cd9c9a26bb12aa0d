from multimix.files.writing import write_csv
from multimix.model.profiles import profiles
from multimix.pipeline import outputs
from multimix.pipeline.steps import Job, load


def run(job: Job) -> None:
    dataset, selection = map(load, job.inputs)
    model, X, covariates = selection.best_, dataset.X, dataset.covariates
    others = dataset.frame.drop(columns=[*X.columns, *dataset.roles["id"]])
    kept = outputs.beside(dataset.identifiers.to_frame(), others, added_first=True)
    write_csv(
        outputs.assignments(kept, model.predict_proba(X, covariates=covariates)), job.outputs[0]
    )
    write_csv(
        outputs.with_columns(dataset.frame, model.impute(X, covariates=covariates)), job.outputs[1]
    )
    write_csv(profiles(model.mixture_), job.outputs[2])
