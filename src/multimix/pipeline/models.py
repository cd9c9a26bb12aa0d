"""A data set's model search, and its chosen model."""

from pathlib import Path
from typing import Any

from multimix.data.dataset import Dataset, spelled_as_in
from multimix.estimator.mixture import Multimix
from multimix.estimator.search import ModelSearch, Selection
from multimix.pipeline.bundles import read_bundle, write_bundle
from multimix.selection.verdict import Verdict

_PLAIN_FIELDS = ("table_", "notes_", "criterion", "wild_")


def _respelled(dataset: Dataset, cells: Any, depth: int = 0) -> Any:
    """Cells, or lists of them, with the table's spelling of each column's name."""
    if not isinstance(cells, list):
        return cells
    if depth and not any(isinstance(item, list) for item in cells):
        return spelled_as_in(dataset.X, cells)
    return [_respelled(dataset, item, depth + 1) for item in cells]


def search_for(
    dataset: Dataset, seed: int, n_components: list[int], cells: Any, **options: Any
) -> ModelSearch:
    options |= dataset.fit_keywords | dataset.options
    return ModelSearch(
        dataset.X, n_components, _respelled(dataset, cells), random_state=seed, **options
    )


def model_with_rows(path: Path, dataset: Dataset) -> Multimix:
    """The saved model with its training rows, for resampling and diagnostics."""
    return Multimix.load(path).use_data(dataset.X, **dataset.fit_keywords)


def write_selection(selection: Selection, dataset: Dataset, path: Path) -> None:
    """All but the chosen model. Of the runner-up, only its clusters are kept."""
    rival = selection.runner_up_
    stored = {name: getattr(selection, name) for name in _PLAIN_FIELDS} | {
        "verdict": selection.assessment_._asdict(),
        "runner_up": rival and rival.predict(dataset.X, covariates=dataset.covariates),
    }
    write_bundle(stored, path)


def read_selection(path: Path, model: Multimix) -> Selection:
    stored = read_bundle(path)
    fields = {name: stored[name] for name in _PLAIN_FIELDS}
    return Selection(model, verdict=Verdict(**stored["verdict"]), **fields)
