"""What these functions need from the estimator that they are given."""

from typing import Any, Protocol

from multimix.base.errors import DataError
from multimix.data.table import Table
from multimix.em.fitting import Effort
from multimix.model.mixture import FittedMixture


class Model(Protocol):
    n_init: int
    max_iter: int
    tol: float
    n_jobs: int | None


def mixture_of(model: Any) -> FittedMixture:
    if "mixture_" not in vars(model):
        from sklearn.exceptions import NotFittedError

        raise NotFittedError("This Multimix instance is not fitted yet: call fit first.")
    return model.mixture_


def training_rows(model: Any) -> Table:
    mixture_of(model)
    if model.training_ is None:
        raise DataError("A saved model holds no rows. Call use_data(X) with its training data.")
    return model.training_


def effort_of(model: Model) -> Effort:
    return Effort.checked(model.n_init, model.max_iter, model.tol, model.n_jobs)
