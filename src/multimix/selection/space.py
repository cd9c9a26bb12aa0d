"""The columns and rows that the search works on, and how a fit to them is recorded."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from multimix.base.criteria import PENALTIES
from multimix.cells.base import Cell, Sharing
from multimix.cells.latent.items import items_of
from multimix.cells.registry import default_family
from multimix.data.columns import Column, Variable
from multimix.data.table import Table
from multimix.em.engine import Engine
from multimix.em.fitting import Run
from multimix.model.mixture import FittedMixture
from multimix.model.spec import CellSpec, ModelSpec
from multimix.selection.sampling import shares_of, standard_sample
from multimix.selection.screening import screen
from multimix.selection.trials import Trial
from multimix.selection.valleys import Scores

_SCREENING_ROWS = 20_000
_NARROW_COLUMNS = 40
_MOST_LATENT_LEVELS = 8  # a nominal column with more gets a categorical cell
_MOST_JOINT_LEVELS = 256
_MOST_LOCATION_LEVELS = 16
_ROWS_PER_COLUMN = 4  # of a cell; with fewer, chance alone makes its covariance nearly singular
Group = tuple[Variable, ...]


class Space:
    def __init__(
        self,
        whole: Table,
        families: Mapping[Hashable, str],
        scales: Mapping[Hashable, str],
        most_rows: int,
        criterion: str,
        needs_columns: bool,
    ) -> None:
        """`whole` has every numeric column twice: as it came, and on its grid.

        With `needs_columns`, as when K is given, unrelated columns serve if there are no others.
        """
        self.whole, self.families, self.criterion = whole, families, criterion
        self.columns = whole.schema.variables
        self.plain = {c.name: c for c in reversed(whole.schema.columns)}
        graded = list(whole.schema.named.values())
        self.screen = screen(standard_sample(whole, graded, _SCREENING_ROWS), graded, scales)
        self.margins = dict(self.screen.margins)
        self.related, self.unrelated = self.screen.related, self.screen.unrelated
        if needs_columns and not self.related:
            self.related = [column for column in self.unrelated if len(shares_of(column)) > 1]
            self.unrelated = self.unrelated[len(self.related) :]
        self.place = {column.name: at for at, column in enumerate(self.related + self.unrelated)}
        self.table = standard_sample(whole, self.related or graded, most_rows)
        self.n_rows, self.penalty = self.table.n_rows, PENALTIES[criterion](self.table.n_rows)
        self.is_sample = self.n_rows < round(whole.total_weight / whole.row_weight)
        self.trials: list[Trial] = []
        self._build = cache(CellSpec.build)
        scaled = [column for column in self.related if not self._has_many_levels(column)]
        self.scaled = scaled or self.related
        # The filter is exact on exact values, so they go first.
        self.latent = sorted(
            (column for column in self.scaled if column.name not in families),
            key=lambda column: not self.is_untied(column),
        )

    @property
    def wideness(self) -> float:
        """1 up to 40 columns. Beyond, fits differ by so much that they can be compared sooner."""
        return max(1.0, len(self.related) / _NARROW_COLUMNS)

    def _has_many_levels(self, column: Column) -> bool:
        return self.margins[column] == "nominal" and len(shares_of(column)) > _MOST_LATENT_LEVELS

    def is_untied(self, column: Column) -> bool:
        """Whether a normal density can model it: it has no tied value and no wild one."""
        grid = getattr(column, "transform", None)
        return grid is not None and not (
            grid.is_tied.any() or grid.is_wild(self.whole[column]).any()
        )

    def scores(self) -> Scores:
        return Scores([i for c in self.scaled for i in items_of(c, self.margins[c])], self.table)

    def latent_cell(
        self, columns: Sequence[Column], sharing: Sharing, traits: int = 0, differ: str = "spread"
    ) -> CellSpec:
        margins = tuple(self.margins[column] for column in columns)
        options = (("traits", traits), ("differ", differ), ("margins", margins))
        return CellSpec.of(columns, sharing, "latent")._replace(options=options)

    def single(self, column: Column, sharing: Sharing) -> CellSpec:
        """A graded column in a cell by itself."""
        if column.has_levels and self.whole.schema.adjusters is None:
            return CellSpec.of([column], sharing)
        if column.name in self.families:
            return CellSpec.of([self.plain[column.name]], sharing, self.families[column.name])
        return self.latent_cell([column], sharing)

    def latent_spec(self, n_components: int, traits: int, form: str) -> ModelSpec:
        """`form` is "means" for a shared covariance, or else the latent family's `differ`."""
        shared, inside = form == "means", set(self.latent)
        options = ("covariance", traits) if shared else ("none", traits, form)
        latent = [self.latent_cell(self.latent, *options)] if self.latent else []
        others = [self.single(column, "none") for column in self.related if column not in inside]
        return ModelSpec((*latent, *others), n_components)

    def classic_variable(self, column: Column) -> Variable:
        """The column as it came, if Hunt and Jorgensen's cells can hold it."""
        plain = column.name in self.families or self.is_untied(column)
        return (self.plain[column.name] if plain else column).variable

    def group(self, variables: Iterable[Variable]) -> Group:
        return tuple(sorted(variables, key=lambda variable: self.place[variable.name]))

    def classic_cell(self, group: Group, sharing: Sharing = "none") -> CellSpec:
        columns = [self.columns[variable] for variable in group]
        if columns[0].kind == "ordered":
            return self.latent_cell(columns, sharing)
        return CellSpec.of(
            columns, sharing, None if columns[0].has_levels else self.families.get(group[0].name)
        )

    def classic_spec(self, cells: Iterable[CellSpec], n_components: int) -> ModelSpec:
        ordered = sorted(cells, key=lambda cell: self.place[cell.variables[0].name])
        return ModelSpec(tuple(ordered), n_components)

    def all_numeric(self, group: Group) -> bool:
        return not any(self.columns[variable].has_levels for variable in group)

    def can_hold(self, group: Sequence[Variable]) -> bool:
        """Whether these columns can form one classic cell of a sensible size."""
        if len(group) == 1:
            return True
        columns = [self.columns[variable] for variable in group]
        levels = [len(shares_of(column)) for column in columns if column.has_levels]
        n_numeric = len(columns) - len(levels)
        most = _MOST_LOCATION_LEVELS if n_numeric else _MOST_JOINT_LEVELS
        return (
            not any(c.kind == "ordered" or c.name in self.families for c in columns)
            and default_family(tuple(sorted(column.kind for column in columns))) is not None
            and np.prod(levels, dtype=float) <= most
            and _ROWS_PER_COLUMN * (n_numeric + sum(levels)) <= self.n_rows
        )

    def cell(self, spec: CellSpec, n_components: int) -> Cell:
        return self._build(spec, self.table.schema, n_components)

    def engine(self, spec: ModelSpec) -> Engine:
        return spec.engine(self.table.schema, self._build)

    def record(
        self, spec: ModelSpec, engine: Engine, run: Run, step: str
    ) -> tuple[Trial, FittedMixture]:
        mixture = FittedMixture.of(spec, engine, self.table, run)
        self.trials.append(Trial.of(mixture, self.table, self.criterion, step, self.n_rows))
        return self.trials[-1], mixture

    def full_spec(self, spec: ModelSpec) -> ModelSpec:
        """With a cell for each unrelated column, the same in all components."""
        sharing: Sharing = "all" if spec.n_components > 1 else "none"
        return spec._replace(
            cells=(*spec.cells, *(self.single(c, sharing) for c in self.unrelated))
        )

    def table_for(self, spec: ModelSpec) -> Table:
        """All rows, with each column in the input's order and on the scale that `spec` has."""
        chosen = {variable.name: self.columns[variable] for variable in spec.variables}
        order = (name for name in self.whole.schema.names if name in chosen)
        return self.whole.holding([chosen[name] for name in order])
