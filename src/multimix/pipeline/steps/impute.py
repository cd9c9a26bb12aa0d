from pathlib import Path

from multimix.estimator.imputer import MixtureImputer
from multimix.estimator.mixture import Multimix
from multimix.files.writing import write_csv
from multimix.pipeline import outputs
from multimix.pipeline.dataset_file import read_dataset

_MOST_AVERAGED_VALUES = 200_000  # in a larger table, ten more mixtures would take most of the run


def run(
    *, dataset: Path, model: Path, imputed: Path, seed: int, method: str, is_searched: bool
) -> None:
    data, fitted = read_dataset(dataset), Multimix.load(model)
    X, modelled = data.X, list(fitted.schema_.named)
    if method == "auto":
        method = "average" if is_searched and X.size <= _MOST_AVERAGED_VALUES else "model"
    if not X[modelled].isna().any(axis=None):
        completed = X
    elif method == "model":
        completed = fitted.impute(X, covariates=data.covariates)
    else:
        kinds = {
            key: data.options[key]
            for key in ("categorical", "continuous", "ordinal", "weight_kind")
        }
        known = X if data.covariates is None else X.join(data.covariates)
        imputer = MixtureImputer(random_state=seed, **kinds)
        completed = imputer.fit(known, sample_weight=data.series("weights")).transform(known)
    write_csv(data.with_blank_rows(outputs.with_columns(data.frame, completed[modelled])), imputed)
