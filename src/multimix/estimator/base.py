"""What the estimators tell scikit-learn about their input."""

from typing import Any

from sklearn.base import BaseEstimator

from multimix.data.schema import Schema


class TableEstimator(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _take_schema(self, schema: Schema) -> None:
        self.schema_, self.n_features_in_ = schema, len(schema.names)
        self.__dict__.pop("feature_names_in_", None)
        if schema.feature_names is not None:
            self.feature_names_in_ = schema.feature_names
