"""The columns of a model, frozen at fit time and matched by name afterwards."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from multimix.base import limits
from multimix.base.errors import DataError, quoted, warn
from multimix.base.levels import level_key, level_text
from multimix.base.threads import spread
from multimix.data.columns import Categorical, Column, Numeric, Variable
from multimix.data.grid import Grid
from multimix.data.source import RawColumn, Source
from multimix.data.transforms import Transform


@dataclass(frozen=True, eq=False)
class Covariates:
    """Numbers enter linearly and text by level. A missing value is a term of its own.

    The kernels see `(terms - center) @ whitening`, which has unit covariance.
    """

    schema: "Schema"
    incomplete: tuple[Any, ...]  # covariates that had missing values in training
    center: np.ndarray
    whitening: np.ndarray

    @property
    def term_owners(self) -> list[Hashable]:
        """The covariate that each term belongs to."""
        widths = (
            (c.name, len(c.levels) - 1 if isinstance(c, Categorical) else 1)
            for c in self.schema.columns
        )
        return [name for name, width in widths for _ in range(width)] + list(self.incomplete)

    @property
    def term_steps(self) -> np.ndarray:
        """A usual change in each term: 1 for an indicator, and else its standard deviation."""
        spreads = np.linalg.norm(np.linalg.inv(self.whitening), axis=0)
        numbers = [str(column.name) for column in self.schema.numeric]
        return np.where(np.isin(self.term_names, numbers), spreads, 1.0)

    @property
    def term_names(self) -> list[str]:
        names = []
        for column in self.schema.columns:
            if isinstance(column, Categorical):
                names += [f"{column.name} = {level}" for level in column.levels[1:]]
            else:
                names.append(str(column.name))
        return names + [f"{name} is missing" for name in self.incomplete]


@dataclass(frozen=True, eq=False)
class Schema:
    names: tuple[Hashable, ...]  # every input column, modelled or not
    columns: tuple[Column, ...]  # a search lists a column once for each scale that it may take
    by_name: bool  # false when fitted on an array
    covariates: Covariates | None = None
    codebook: Mapping[str, Any] = field(default_factory=dict)  # the training file's labels
    adjusters: Covariates | None = None  # input columns that shift the modelled ones

    @staticmethod
    def infer(
        source: Source,
        categorical: Collection[Hashable] = (),
        continuous: Collection[Hashable] = (),
        transforms: Mapping[Hashable, Any] | None = None,
        counted: Collection[Hashable] = (),
        ordinal: Mapping[Hashable, Sequence[Any] | None] | None = None,
        unmodelled: Collection[Hashable] = (),
    ) -> "Schema":
        """Fix kinds, levels and scales. A constant column gets one level; an empty one is out."""
        limits.within(limits.MAX_COLUMNS, len(source.names), "columns")
        transforms, ordinal = transforms or {}, ordinal or {}
        numeric_names = {*continuous, *transforms, *counted}
        require_columns([*categorical, *numeric_names, *ordinal, *unmodelled], source.names)
        if both := [name for name in (*categorical, *ordinal) if name in numeric_names]:
            raise DataError(f"Column {quoted(both)} cannot be both categorical and continuous.")

        def measured(raw: RawColumn) -> Numeric | tuple[Any, ...]:
            name = raw.name
            if name in ordinal:
                return _ordered_levels(raw, ordinal[name])
            if name in numeric_names or not (name in categorical or raw.looks_categorical()):
                if raw.limits and name not in counted:
                    grid = Grid.measure(raw.numbers, None, raw.limits)
                    return (
                        Numeric(name, 0, transform=grid, kind="ordered") if grid else raw.levels()
                    )
                transform = Transform.parse(transforms.get(name))
                if numeric := Numeric.measure(name, 0, raw.numbers, transform):
                    return Numeric(name, 0, kind="counted") if name in counted else numeric
            elif name not in categorical:
                raw.refuse_numbers_as_text()
            return raw.levels()

        raws = [source.column(position) for position in range(len(source.names))]
        raws = [raw for raw in raws if raw.name not in unmodelled]
        columns: list[Column] = []
        n_numeric = 0
        for raw, found in zip(raws, spread(measured, raws, source.threads), strict=True):
            name = raw.name
            if isinstance(found, Numeric):
                columns.append(replace(found, position=n_numeric))
                n_numeric += 1
            elif found:
                ordered = name in ordinal or (name not in categorical and raw.order())
                columns.append(Categorical(name, len(columns) - n_numeric, found, ordered))
            else:
                warn(f"Column {str(name)!r} has no observed value and is left out of the model.")
        if not columns:
            raise DataError("No column has an observed value.")
        labels = {} if source.frame is None else source.frame.attrs.get("codebook", {})
        codebook = {name: labels[name] for name in source.names if name in labels}
        return Schema(tuple(source.names), tuple(columns), source.frame is not None, None, codebook)

    def value_labels(self, column: Column) -> Mapping[str, str]:
        return self.codebook.get(column.label, {}).get("codes", {})

    @cached_property
    def numeric(self) -> list[Numeric]:
        return [column for column in self.columns if isinstance(column, Numeric)]

    @cached_property
    def categorical(self) -> list[Categorical]:
        return [column for column in self.columns if isinstance(column, Categorical)]

    @cached_property
    def named(self) -> dict[Hashable, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def variables(self) -> dict[Variable, Column]:
        return {column.variable: column for column in self.columns}

    @property
    def n_terms(self) -> int:
        return 0 if self.covariates is None else len(self.covariates.center)

    @cached_property
    def adjuster_rows(self) -> range:
        """Where the adjusters' terms are in `Table.values`."""
        first = len(self.numeric) + self.n_terms
        return range(first, first + (0 if self.adjusters is None else len(self.adjusters.center)))

    @property
    def adjuster_names(self) -> tuple[Hashable, ...]:
        return () if self.adjusters is None else self.adjusters.schema.names

    def holding(self, columns: Iterable[Column]) -> "Schema":
        """The same input, modelled through these columns, which get new positions."""
        counts = {True: count(), False: count()}
        placed = (replace(column, position=next(counts[column.has_levels])) for column in columns)
        return replace(self, columns=tuple(placed))

    @property
    def feature_names(self) -> np.ndarray | None:
        """What scikit-learn calls `feature_names_in_`."""
        are_text = self.by_name and all(isinstance(name, str) for name in self.names)
        return np.array(self.names, dtype=object) if are_text else None

    @cached_property
    def standardization(self) -> tuple[np.ndarray, np.ndarray]:
        """The numeric columns' centers and inverse scales, each (columns, 1)."""
        center = np.array([[column.center] for column in self.numeric])
        return center, np.array([[1 / column.scale] for column in self.numeric])

    @cached_property
    def _training_positions(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self.names)}

    def positions(self, source: Source, owner: str = "Multimix") -> dict[Hashable, int]:
        """Where each column is in `source`."""
        if self.by_name and source.frame is not None:
            found = {name: position for position, name in enumerate(source.names)}
            require_columns([*self.named, *self.adjuster_names], found)
            return found
        if len(source.names) != len(self.names):
            raise DataError(
                f"X has {len(source.names)} features, but {owner} is expecting "
                f"{len(self.names)} features as input."
            )
        return self._training_positions

    def as_fitted(self, source: Source, result: Any) -> Any:
        """scikit-learn takes a transformer's output by position, so it has the order of fitting."""
        if source.frame is None or not self.by_name or tuple(source.names) == self.names:
            return result
        where = self.positions(source)
        return result.iloc[
            :, [where[n] for n in dict.fromkeys([*self.names, *where]) if n in where]
        ]


def _ordered_levels(raw: RawColumn, order: Sequence[Any] | None) -> tuple[Any, ...]:
    levels = raw.levels()
    if order is None:
        if raw.order() is False and len(levels) > 2:
            raise DataError(
                f"Column {str(raw.name)!r} holds words, so its order must be given, lowest first. "
                f"Its levels are {quoted(levels)}."
            )
        return levels
    rank = {level_key(level_text(level)): at for at, level in enumerate(order)}
    if unlisted := [level for level in levels if level_key(level_text(level)) not in rank]:
        raise DataError(f"The order of column {str(raw.name)!r} lacks {quoted(unlisted)}.")
    return tuple(sorted(levels, key=lambda level: rank[level_key(level_text(level))]))


def require_columns(
    wanted: Collection[Hashable], present: Sequence[Any] | Mapping[Any, Any]
) -> None:
    if absent := [name for name in wanted if name not in present]:
        raise DataError(
            f"The table has no column {quoted(absent)}. Its columns are {quoted(present, 20)}."
        )
