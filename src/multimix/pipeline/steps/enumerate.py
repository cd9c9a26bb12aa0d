from pathlib import Path

from multimix.base import limits
from multimix.estimator.enumeration import enumerate_models
from multimix.pipeline.bundles import write_bundle
from multimix.pipeline.dataset_file import read_dataset
from multimix.pipeline.models import model_with_rows


def run(*, dataset: Path, model: Path, table: Path, models: Path, n_components: list[int]) -> None:
    data = read_dataset(dataset)
    chosen = model_with_rows(model, data)
    most = min(max(*n_components, chosen.mixture_.n_components + 1), limits.MAX_COMPONENTS)
    found = enumerate_models(chosen, range(1, most + 1))
    for count, fitted in found.models_.items():
        fitted.save(models / f"k{count}.json", missing_codes=data.missing_codes)
    write_bundle(found.table_, table)
