from pathlib import Path

from multimix.estimator.mixture import Multimix
from multimix.files.writing import write_csv
from multimix.model.profiles import profiles as cluster_profiles
from multimix.pipeline import outputs
from multimix.pipeline.bundles import read_bundle
from multimix.pipeline.dataset_file import read_dataset


def run(
    *, dataset: Path, model: Path, selection: Path, assignments: Path, imputed: Path, profiles: Path
) -> None:
    data, fitted = read_dataset(dataset), Multimix.load(model)
    X, covariates = data.X, data.covariates
    modelled = X.columns.difference(data.roles["adjust_for"])
    others = data.frame.drop(columns=[*modelled, *data.roles["id"]])
    kept = outputs.beside(data.identifiers.to_frame(), others, added_first=True)
    probabilities = fitted.predict_proba(X, covariates=covariates)
    runner_up = read_bundle(selection)["runner_up"]
    assigned = data.with_blank_rows(outputs.assignments(kept, probabilities, runner_up))
    if not data.roles["id"]:
        assigned[assigned.columns[0]] = range(1, len(assigned) + 1)
    write_csv(assigned, assignments)
    completed = outputs.with_columns(data.frame, fitted.impute(X, covariates=covariates))
    write_csv(data.with_blank_rows(completed), imputed)
    write_csv(cluster_profiles(fitted.mixture_), profiles)
