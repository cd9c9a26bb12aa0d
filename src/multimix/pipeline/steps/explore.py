from typing import Any

from multimix.data.dataset import Dataset, spelled_as_in
from multimix.estimator.search import ModelSearch
from multimix.pipeline.steps import Job, dump, load


def _respelled(dataset: Dataset, cells: Any, depth: int = 0) -> Any:
    if not isinstance(cells, list):
        return cells
    if depth and not any(isinstance(item, list) for item in cells):
        return spelled_as_in(dataset.X, cells)
    return [_respelled(dataset, item, depth + 1) for item in cells]


def selector_for(dataset: Dataset, settings: dict[str, Any]) -> ModelSearch:
    effort = {key: settings[key] for key in ("n_init", "max_iter", "tol")}
    options = dataset.fit_keywords | dataset.options | effort | {"random_state": settings["seed"]}
    return ModelSearch(
        dataset.X, _respelled(dataset, settings["cells"]), settings["criterion"], **options
    )


def run(job: Job) -> None:
    selector = selector_for(load(job.inputs[0]), job.settings)
    dump({count: selector.explore(count) for count in job.settings["counts"]}, job.outputs[0])
