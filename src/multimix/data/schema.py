"""The columns of a model, frozen at fit time and matched by name afterwards."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from multimix.data import limits
from multimix.data.columns import Categorical, Column, Numeric
from multimix.data.errors import DataError, quoted, warn
from multimix.data.source import Source
from multimix.data.table import Table
from multimix.data.transforms import Transform

_SLAB_VALUES = 2**16
_FARTHEST = 1e100  # in standard units; squares of it stay finite


@dataclass(frozen=True, eq=False)
class Schema:
    names: tuple[Hashable, ...]  # every input column, modelled or not
    columns: tuple[Column, ...]
    by_name: bool  # false when fitted on an array

    @staticmethod
    def infer(
        source: Source,
        categorical: Collection[Hashable] = (),
        continuous: Collection[Hashable] = (),
        transforms: Mapping[Hashable, Any] | None = None,
        unscaled: Collection[Hashable] = (),
    ) -> "Schema":
        """Fix kinds, levels and scales. A constant column gets one level; an empty one is out."""
        limits.within(limits.MAX_COLUMNS, len(source.names), "columns")
        transforms = transforms or {}
        numeric_names = {*continuous, *transforms, *unscaled}
        require_columns([*categorical, *numeric_names], source.names)
        if both := [name for name in categorical if name in numeric_names]:
            raise DataError(f"Column {quoted(both)} cannot be both categorical and continuous.")
        columns: list[Column] = []
        n_numeric = 0
        for position, name in enumerate(source.names):
            raw = source.column(position)
            numeric = None
            if name in numeric_names or not (name in categorical or raw.looks_categorical()):
                transform = Transform.parse(transforms.get(name))
                numeric = Numeric.measure(name, n_numeric, raw.numbers, transform)
            elif name not in categorical:
                raw.refuse_numbers_as_text()
            if numeric is not None:
                columns.append(Numeric(name, n_numeric) if name in unscaled else numeric)
                n_numeric += 1
            elif levels := raw.levels():
                columns.append(Categorical(name, len(columns) - n_numeric, levels))
            else:
                warn(f"Column {str(name)!r} has no observed value and is left out of the model.")
        if not columns:
            raise DataError("No column has an observed value.")
        return Schema(tuple(source.names), tuple(columns), source.frame is not None)

    @cached_property
    def numeric(self) -> list[Numeric]:
        return [column for column in self.columns if isinstance(column, Numeric)]

    @cached_property
    def categorical(self) -> list[Categorical]:
        return [column for column in self.columns if isinstance(column, Categorical)]

    @cached_property
    def named(self) -> dict[Hashable, Column]:
        return {column.name: column for column in self.columns}

    @property
    def feature_names(self) -> np.ndarray | None:
        """What scikit-learn calls `feature_names_in_`."""
        are_text = self.by_name and all(isinstance(name, str) for name in self.names)
        return np.array(self.names, dtype=object) if are_text else None

    @cached_property
    def _affine(self) -> tuple[np.ndarray, np.ndarray]:
        center = np.array([[column.center] for column in self.numeric])
        return center, np.array([[1 / column.scale] for column in self.numeric])

    @cached_property
    def _own_positions(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self.names)}

    def positions(self, source: Source, owner: str = "Multimix") -> dict[Hashable, int]:
        """Where each column is in `source`."""
        if self.by_name and source.frame is not None:
            found = {name: position for position, name in enumerate(source.names)}
            require_columns(self.named, found)
            return found
        if len(source.names) != len(self.names):
            raise DataError(
                f"X has {len(source.names)} features, but {owner} is expecting "
                f"{len(self.names)} features as input."
            )
        return self._own_positions

    def encode(self, source: Source, spare_values: int = 0) -> Table:
        """The table, with `spare_values` extra numeric rows for the caller to fill."""
        where = self.positions(source)
        table = Table.blank(source.n_rows, len(self.numeric) + spare_values, len(self.categorical))
        for column in self.categorical:
            table[column][:] = column.encode(source.column(where[column.name]))
        if self.numeric:
            self._encode_numbers(source, [where[column.name] for column in self.numeric], table)
        return table

    def _encode_numbers(self, source: Source, positions: list[int], table: Table) -> None:
        center, inverse_scale = self._affine
        transformed = [(column, column.transform) for column in self.numeric if column.transform]
        outside: dict[Hashable, int] = {}
        step = max(256, _SLAB_VALUES // len(positions))
        for first in range(0, source.n_rows, step):
            rows = slice(first, min(first + step, source.n_rows))
            slab = table.values[: len(positions), rows]
            slab[...] = source.numbers(positions, rows)
            if np.isinf(slab).any():
                position, row = np.argwhere(np.isinf(slab))[0]
                name = str(self.numeric[position].name)
                raise DataError(
                    f"Column {name!r} holds an infinite value in row {first + row + 1}."
                )
            for column, transform in transformed:
                if count := int(transform.outside(slab[column.position]).sum()):
                    outside[column.name] = outside.get(column.name, 0) + count
                slab[column.position] = transform.forward(slab[column.position])
            slab -= center
            slab *= inverse_scale
            slab.clip(-_FARTHEST, _FARTHEST, out=slab)
        for name, count in outside.items():
            warn(
                f"Column {str(name)!r}: {count} value(s) for which {self.named[name].label} is "
                "undefined count as the nearest value for which it is defined."
            )

    def decode(self, table: Table) -> pd.DataFrame:
        """A complete table in the user's own units and levels."""
        decoded = {column.name: column.decode(table[column]) for column in self.columns}
        return pd.DataFrame(decoded).reindex(columns=list(self.names))

    def row_log_jacobians(self, table: Table) -> np.ndarray:
        """What turns each row's log-density in standard units into one in the user's units."""
        total = np.zeros(table.n_rows)
        if not self.numeric:
            return total
        minus_log_scale = np.log(self._affine[1])
        step = max(256, _SLAB_VALUES // len(self.numeric))
        for first in range(0, table.n_rows, step):
            rows = slice(first, min(first + step, table.n_rows))
            missing = np.isnan(table.values[: len(self.numeric), rows])
            total[rows] = minus_log_scale.sum()
            if missing.any():
                total[rows] -= (missing * minus_log_scale).sum(axis=0)
        for column in self.numeric:
            if column.transform is not None:
                total += column.transform_log_slope(table[column])
        return total

    def log_jacobian(self, table: Table) -> float:
        return table.weighted_sum(self.row_log_jacobians(table))


def require_columns(
    wanted: Collection[Hashable], present: Sequence[Any] | Mapping[Any, Any]
) -> None:
    if absent := [name for name in wanted if name not in present]:
        raise DataError(
            f"The table has no column {quoted(absent)}. Its columns are {quoted(present, 20)}."
        )
