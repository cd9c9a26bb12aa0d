from pathlib import Path

from multimix.estimator.mixture import Multimix
from multimix.files.writing import write_csv
from multimix.inference.outcomes import cluster_outcomes
from multimix.pipeline.bundles import write_bundle
from multimix.pipeline.dataset_file import read_dataset


def run(*, dataset: Path, model: Path, outcomes: Path, for_report: Path) -> None:
    data = read_dataset(dataset)
    table = cluster_outcomes(
        Multimix.load(model),
        data.X,
        data.side("outcomes"),
        by=data.series("outcomes_by"),
        continuous=[n for n in data.roles["outcomes"] if data.side_kinds[n] == "continuous"],
        **data.fit_keywords,
    )
    write_csv(table, outcomes)
    write_bundle(table, for_report)
