"""Mixture-model clustering of mixed, correlated and incomplete tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from multimix.base.errors import DataError, FitError, MultimixWarning
    from multimix.data.injection import inject_missing
    from multimix.discretize.transformer import MixtureDiscretizer
    from multimix.files.reading import read_table
    from multimix.model.estimator import Multimix
    from multimix.selection.select import select_model

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "FitError",
    "MixtureDiscretizer",
    "Multimix",
    "MultimixWarning",
    "inject_missing",
    "read_table",
    "select_model",
]

# Loaded on first use, so that `multimix --help` and the Snakefile start at once.
_HOMES = {
    "DataError": "base.errors",
    "FitError": "base.errors",
    "MixtureDiscretizer": "discretize.transformer",
    "Multimix": "model.estimator",
    "MultimixWarning": "base.errors",
    "inject_missing": "data.injection",
    "read_table": "files.reading",
    "select_model": "selection.select",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'multimix' has no attribute {name!r}")
    return getattr(import_module(f"multimix.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
