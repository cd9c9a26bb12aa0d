from pathlib import Path
from typing import Any

from multimix.pipeline.bundles import write_bundle
from multimix.pipeline.dataset_file import read_dataset
from multimix.pipeline.models import search_for


def run(*, dataset: Path, trials: Path, n_components: list[int], **settings: Any) -> None:
    search = search_for(read_dataset(dataset), **settings)
    explored = [
        (count, [(trial.record(), trial.params) for trial in search.explore(count)])
        for count in n_components
    ]
    write_bundle(explored, trials)
