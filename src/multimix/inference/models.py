"""What these functions need from the estimator that they are given."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from multimix.base import limits
from multimix.base.errors import DataError
from multimix.base.naming import Naming
from multimix.data.design import with_design
from multimix.data.source import Source
from multimix.data.table import Table
from multimix.em.fitting import Effort
from multimix.model.mixture import FittedMixture


class Model(Protocol):
    n_init: int
    max_iter: int
    tol: float
    n_jobs: int | None
    random_state: Any
    naming_: Naming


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


def one_row_each(table: Table) -> Table:
    """With rows repeated as whole-number frequencies say, so that each can be simulated anew."""
    weights = table.weights[: table.n_rows]
    if table.survey.weight_kind == "sampling" or (weights % 1).any() or (weights == 1).all():
        return table
    limits.within(limits.MAX_ROWS, int(weights.sum()), "rows to simulate")
    rows = table.take(np.repeat(np.arange(table.n_rows), weights.astype(int)))
    return rows.reweighted(np.ones(1))


def every_row(
    model: Any, source: Source, sample_weight: Any = None, covariates: Any = None, **groups: Any
) -> Table:
    """A row for each of `source`. The training rows keep their design, unless another is given."""
    table, training = mixture_of(model).encode(source, sample_weight, covariates), model.training_
    given = any(value is not None for value in (sample_weight, *groups.values()))
    if given or training is None or training.survey.allows_merging or not _holds(table, training):
        return with_design(table, source, **groups)
    weights = np.bincount(training.rows, training.weights[: training.n_rows], table.n_rows)
    return replace(table.reweighted(weights), survey=training.survey)


def _holds(table: Table, training: Table) -> bool:
    groups = training.survey.groups
    if training.rows.max() >= table.n_rows or (
        groups is not None and groups.shape[1] != table.n_rows
    ):
        return False
    same = table.take(training.rows)
    return all(np.array_equal(same[c], training[c], equal_nan=True) for c in table.schema.columns)
