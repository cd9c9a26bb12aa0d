from pathlib import Path

from multimix.estimator.mixture import Multimix
from multimix.files.writing import write_csv
from multimix.inference.outcomes import cluster_outcomes
from multimix.pipeline.bundles import write_bundle
from multimix.pipeline.dataset_file import read_dataset


def run(*, dataset: Path, model: Path, outcomes: Path, for_report: Path) -> None:
    data = read_dataset(dataset)
    values, by = data.frame[data.roles["outcomes"]], data.series("outcomes_by")
    table = cluster_outcomes(Multimix.load(model), data.X, values, by=by, **data.fit_keywords)
    write_csv(table, outcomes)
    write_bundle(table, for_report)
