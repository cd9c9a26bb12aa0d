"""A data set's model search, and its chosen model."""

from pathlib import Path
from typing import Any

from multimix.data.dataset import Dataset, spelled_as_in
from multimix.estimator.mixture import Multimix
from multimix.estimator.search import ModelSearch


def _respelled(dataset: Dataset, cells: Any, depth: int = 0) -> Any:
    """Cells, or lists of them, with the table's spelling of each column's name."""
    if not isinstance(cells, list):
        return cells
    if depth and not any(isinstance(item, list) for item in cells):
        return spelled_as_in(dataset.X, cells)
    return [_respelled(dataset, item, depth + 1) for item in cells]


def search_for(dataset: Dataset, seed: int, cells: Any, **options: Any) -> ModelSearch:
    options |= dataset.fit_keywords | dataset.options
    return ModelSearch(dataset.X, _respelled(dataset, cells), random_state=seed, **options)


def model_with_rows(path: Path, dataset: Dataset) -> Multimix:
    """The saved model with its training rows, for resampling and diagnostics."""
    return Multimix.load(path).use_data(dataset.X, **dataset.fit_keywords)
