from pathlib import Path

from multimix.estimator.discretizer import MixtureDiscretizer
from multimix.estimator.mixture import Multimix
from multimix.files.writing import write_csv
from multimix.pipeline import outputs
from multimix.pipeline.dataset_file import read_dataset


def run(
    *,
    dataset: Path,
    model: Path,
    model_with_bins: Path,
    discretized: Path,
    bins: Path,
    seed: int,
    method: str,
    total_bins: int | None,
) -> None:
    data = read_dataset(dataset)
    discretizer = MixtureDiscretizer(
        method, total_bins=total_bins, model=Multimix.load(model), random_state=seed
    )
    discretizer.fit(data.X, sample_weight=data.series("weights"), covariates=data.covariates)
    discretizer.save(model_with_bins, missing_codes=data.missing_codes)
    coded = outputs.with_columns(data.frame, discretizer.transform(data.X))
    write_csv(data.with_blank_rows(coded), discretized)
    write_csv(discretizer.ranges_, bins)
