"""The columns of a model, frozen at fit time and matched by name afterwards."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from multimix.base import limits
from multimix.base.errors import DataError, quoted, warn
from multimix.base.threads import spread
from multimix.data.columns import Categorical, Column, Numeric
from multimix.data.source import RawColumn, Source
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

        def measured(raw: RawColumn) -> Numeric | tuple[Any, ...]:
            name = raw.name
            if name in numeric_names or not (name in categorical or raw.looks_categorical()):
                transform = Transform.parse(transforms.get(name))
                if numeric := Numeric.measure(name, 0, raw.numbers, transform):
                    return Numeric(name, 0) if name in unscaled else numeric
            elif name not in categorical:
                raw.refuse_numbers_as_text()
            return raw.levels()

        raws = [source.column(position) for position in range(len(source.names))]
        columns: list[Column] = []
        n_numeric = 0
        for name, found in zip(source.names, spread(measured, raws, source.threads), strict=True):
            if isinstance(found, Numeric):
                columns.append(replace(found, position=n_numeric))
                n_numeric += 1
            elif found:
                columns.append(Categorical(name, len(columns) - n_numeric, found))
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
        raws = [source.column(where[column.name]) for column in self.categorical]

        def encode_levels(column: Categorical) -> None:
            table[column][:] = column.encode(raws[column.position])

        spread(encode_levels, self.categorical, source.threads)
        if self.numeric:
            self._encode_numbers(source, [where[column.name] for column in self.numeric], table)
        return table

    def _slabs(self, n_rows: int) -> list[slice]:
        """Runs of rows whose numbers fit in the processor's cache."""
        step = max(256, _SLAB_VALUES // len(self.numeric))
        return [slice(first, min(first + step, n_rows)) for first in range(0, n_rows, step)]

    def _encode_numbers(self, source: Source, positions: list[int], table: Table) -> None:
        center, inverse_scale = self._affine
        transformed = [(column, column.transform) for column in self.numeric if column.transform]

        def encode_slab(rows: slice) -> list[int]:
            slab, outside = table.values[: len(positions), rows], []
            slab[...] = source.numbers(positions, rows)
            if np.isinf(slab).any():
                position, row = np.argwhere(np.isinf(slab))[0]
                name = str(self.numeric[position].name)
                raise DataError(
                    f"Column {name!r} holds an infinite value in row {rows.start + row + 1}."
                )
            for column, transform in transformed:
                outside.append(int(transform.outside(slab[column.position]).sum()))
                slab[column.position] = transform.forward(slab[column.position])
            slab -= center
            slab *= inverse_scale
            slab.clip(-_FARTHEST, _FARTHEST, out=slab)
            return outside

        counts = map(
            sum, zip(*spread(encode_slab, self._slabs(source.n_rows), source.threads), strict=True)
        )
        outside = {
            own[0].name: count for own, count in zip(transformed, counts, strict=True) if count
        }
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
        for rows in self._slabs(table.n_rows):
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
