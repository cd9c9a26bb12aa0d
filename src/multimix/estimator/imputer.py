"""The scikit-learn imputer."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from multimix.base.arguments import as_names
from multimix.base.seeds import as_seed
from multimix.base.threads import spread, thread_count
from multimix.data.filling import filled
from multimix.data.grading import graded
from multimix.data.source import Source
from multimix.data.training import encode, training_table
from multimix.estimator.base import TableEstimator
from multimix.model import drawing
from multimix.selection.averaging import mixtures_to_average


class MixtureImputer(OneToOneFeatureMixin, TransformerMixin, TableEstimator):
    """Fill in missing numbers and categories from the average of ten mixtures.

    It is more accurate than `Multimix.impute`, since the best model for naming clusters is seldom
    the best for predicting. Numbers get their means, which stay within the observed range, and
    categories their likeliest levels. The parameters are as for `Multimix`.
    """

    def __init__(
        self,
        *,
        categorical: Sequence[Hashable] | None = None,
        continuous: Sequence[Hashable] | None = None,
        ordinal: Sequence[Hashable] | Mapping[Hashable, Any] | None = None,
        weight_kind: str = "frequency",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.categorical = categorical
        self.continuous = continuous
        self.ordinal = ordinal
        self.weight_kind = weight_kind
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        source, ordinal = Source(X, self.n_jobs), self.ordinal
        table = training_table(
            source,
            sample_weight,
            weight_kind=self.weight_kind,
            categorical=as_names(self.categorical),
            continuous=as_names(self.continuous),
            ordinal=ordinal if isinstance(ordinal, Mapping) else dict.fromkeys(as_names(ordinal)),
        )
        whole, seed = graded(table, source, table.schema.named), as_seed(self.random_state)
        self.mixtures_ = mixtures_to_average(whole, thread_count(self.n_jobs), seed)
        self._take_schema(whole.schema)
        return self

    def transform(self, X: Any) -> Any:
        """A DataFrame for a DataFrame, and an array for an array."""
        check_is_fitted(self)
        source, found = Source(X, self.n_jobs), defaultdict(list)
        self.schema_.positions(source, type(self).__name__)
        table, named = encode(self.schema_, source), self.schema_.named

        def expected(mixture: Any) -> dict[Any, np.ndarray]:
            own = (
                table
                if mixture.schema is self.schema_
                else table.holding([named[c.name] for c in mixture.schema.columns])
            )
            return drawing.expectations(mixture, own)

        for by_column in spread(expected, self.mixtures_, thread_count(self.n_jobs)):
            for column, values in by_column.items():
                found[named[column.name]].append(values)
        means = {column: np.mean(each, axis=0) for column, each in found.items()}
        return self.schema_.as_fitted(source, filled(source, table, drawing.best_guesses(means)))
