"""Mixture-model clustering of mixed, correlated and incomplete tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from multimix.base.errors import DataError, FitError, MultimixWarning
    from multimix.base.progress import show_progress
    from multimix.data.injection import inject_missing
    from multimix.estimator.discretizer import MixtureDiscretizer
    from multimix.estimator.enumeration import enumerate_models
    from multimix.estimator.imputer import MixtureImputer
    from multimix.estimator.mixture import Multimix
    from multimix.estimator.search import select_model
    from multimix.files.reading import read_table
    from multimix.studies.short_form import short_form

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "FitError",
    "MixtureDiscretizer",
    "MixtureImputer",
    "Multimix",
    "MultimixWarning",
    "enumerate_models",
    "inject_missing",
    "read_table",
    "select_model",
    "short_form",
    "show_progress",
]

# Loaded on first use, so that `multimix --help` and the Snakefile start at once.
_HOMES = {
    "DataError": "base.errors",
    "FitError": "base.errors",
    "MixtureDiscretizer": "estimator.discretizer",
    "MixtureImputer": "estimator.imputer",
    "Multimix": "estimator.mixture",
    "MultimixWarning": "base.errors",
    "enumerate_models": "estimator.enumeration",
    "inject_missing": "data.injection",
    "read_table": "files.reading",
    "select_model": "estimator.search",
    "short_form": "studies.short_form",
    "show_progress": "base.progress",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'multimix' has no attribute {name!r}")
    return getattr(import_module(f"multimix.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
