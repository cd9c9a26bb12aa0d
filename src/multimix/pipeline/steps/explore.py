from pathlib import Path
from typing import Any

from multimix.pipeline.bundles import write_bundle
from multimix.pipeline.dataset_file import read_dataset
from multimix.pipeline.models import search_for


def run(*, dataset: Path, trials: Path, n_components: list[int], **settings: Any) -> None:
    found = search_for(read_dataset(dataset), n_components=n_components, **settings)
    write_bundle(
        [(trial.record(), trial.params) for trial in found.fit_given(n_components)], trials
    )
