"""The models that the search can reach, on one sample of rows."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cache

import numpy as np

from multimix.base.criteria import PENALTIES
from multimix.cells.base import Cell, Sharing
from multimix.cells.registry import default_family, family_named
from multimix.data.columns import Column, Numeric, Variable
from multimix.data.schema import Schema
from multimix.data.source import Source
from multimix.data.table import Table
from multimix.data.training import reencoded
from multimix.data.transforms import Transform
from multimix.em.engine import Engine
from multimix.model.spec import CellSpec, ModelSpec
from multimix.selection.variants import fitted_power, named_transforms

_MOST_JOINT_LEVELS = 256
_MOST_LOCATION_LEVELS = 16
_ROWS_PER_COLUMN = 4  # of a cell; with fewer, chance alone makes its covariance nearly singular
Group = tuple[Variable, ...]


class Variants:
    """The table's columns, and each continuous one under each transform on offer."""

    def __init__(
        self, source: Source, table: Table, singles: ModelSpec, fixed_scales: Collection[Hashable]
    ) -> None:
        """`singles` has each column alone, under the family that the user gave it, if any."""
        self.source, self.table = source, table
        self.n_rows = table.total_weight / table.row_weight
        self.place = {column.name: at for at, column in enumerate(table.schema.columns)}
        self.originals = [column.variable for column in table.schema.columns]
        self.scales = {variable.name: [variable] for variable in self.originals}
        self.powers: dict[Hashable, Variable] = {}
        self.given_families = {
            cell.variables[0]: cell.family
            for cell in singles.cells
            if family_named(cell.family)
            is not default_family((table.schema.named[cell.names[0]].kind,))
        }
        columns: list[Column] = list(table.schema.columns)
        for column in table.schema.numeric:
            if column.name in fixed_scales or column.variable in self.given_families:
                continue
            x = source.column(source.names.index(column.name)).numbers
            x = x if table.origins is None else x[table.rows]
            for name in named_transforms(x):
                if variant := Numeric.measure(column.name, 0, x, Transform.parse(name)):
                    columns.append(variant)
                    self.scales[column.name].append(variant.variable)
            if (power := fitted_power(x)) and (
                variant := Numeric.measure(column.name, 0, x, power)
            ):
                columns.append(variant)
                self.powers[column.name] = variant.variable
        self.schema = table.schema.holding(columns)
        self.columns = self.schema.variables

    def is_rescaled(self, variable: Variable) -> bool:
        return variable != self.scales[variable.name][0]

    def group(self, variables: Iterable[Variable]) -> Group:
        return tuple(sorted(variables, key=lambda variable: self.place[variable.name]))

    def cell(self, group: Group, sharing: Sharing = "none") -> CellSpec:
        columns = [self.columns[variable] for variable in group]
        return CellSpec.of(columns, sharing, self.given_families.get(group[0]))

    def spec(self, cells: Iterable[CellSpec], n_components: int) -> ModelSpec:
        ordered = sorted(cells, key=lambda cell: self.place[cell.variables[0].name])
        return ModelSpec(tuple(ordered), n_components)

    def all_numeric(self, group: Group) -> bool:
        return not any(self.columns[variable].has_levels for variable in group)

    def can_hold(self, group: Sequence[Variable]) -> bool:
        """Whether these columns can form one cell of a sensible size."""
        if len(group) == 1:
            return True
        columns = [self.columns[variable] for variable in group]
        levels = [len(getattr(column, "levels", ())) for column in columns if column.has_levels]
        n_numeric = len(columns) - len(levels)
        most = _MOST_LOCATION_LEVELS if n_numeric else _MOST_JOINT_LEVELS
        return (
            default_family(tuple(sorted(column.kind for column in columns))) is not None
            and np.prod(levels, dtype=float) <= most
            and 1 not in levels
            and _ROWS_PER_COLUMN * (n_numeric + sum(levels)) <= self.n_rows
            and not any(variable in self.given_families for variable in group)
        )

    def schema_for(self, spec: ModelSpec) -> Schema:
        """With each column on the one scale that `spec` has for it."""
        return self.schema.holding(self.columns[v] for v in self.group(spec.variables))


class Space:
    def __init__(self, variants: Variants, most_rows: int, criterion: str, seed: int) -> None:
        self.variants, self.criterion = variants, criterion
        sample = variants.table.sample(most_rows, np.random.default_rng(seed))
        self.n_rows, schema = sample.n_rows, variants.schema
        originals = [c for c in schema.numeric if not variants.is_rescaled(c.variable)]
        self.table = reencoded(sample, variants.source, schema).collapsed().grouped(originals)
        self.penalty = PENALTIES[criterion](self.table.total_weight)
        self._build = cache(CellSpec.build)

    def cell(self, spec: CellSpec, n_components: int) -> Cell:
        return self._build(spec, self.table.schema, n_components)

    def forget_cells(self) -> None:
        self._build.cache_clear()

    def engine(self, spec: ModelSpec) -> Engine:
        return spec.engine(self.table.schema, self._build)
