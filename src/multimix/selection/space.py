"""The models that the search can reach, on one sample of rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from multimix.cells.base import Cell, Sharing
from multimix.cells.registry import automatic_family, make_cell
from multimix.data.columns import Categorical, Column, Numeric
from multimix.data.table import Table, aligned_zeros
from multimix.data.transforms import Transform
from multimix.em.engine import Engine
from multimix.em.fitting import Fit
from multimix.model import criteria
from multimix.model.estimator import Multimix
from multimix.model.structure import build_engine
from multimix.model.training import Training
from multimix.selection.trials import Trial
from multimix.selection.variants import fitted_power, named_transforms

_MOST_JOINT_LEVELS = 256
_MOST_LOCATION_LEVELS = 16
_ROWS_PER_COLUMN = 4  # of a cell; with fewer, chance alone makes its covariance nearly singular


class Spec(NamedTuple):
    """A cell: indices into `Variants.columns`, and what clusters share."""

    members: tuple[int, ...]
    sharing: Sharing


Structure = tuple[Spec, ...]


class Variants:
    """The table's columns, followed by each continuous one under each transform on offer."""

    def __init__(self, training: Training, base: Multimix) -> None:
        self.training, self.base = training, base
        self.columns: list[Column] = list(training.schema.columns)
        self.n_rows = training.table.total_weight / training.table.row_weight
        self.n_original = len(self.columns)
        self.origin = list(range(self.n_original))
        self.scales = {at: [at] for at in self.origin}  # none, square root, log
        self.powers: dict[int, int] = {}
        self.families = {
            at: name
            for at, column in enumerate(self.columns)
            if isinstance(column, Numeric) and (name := (base.families or {}).get(column.name))
        }
        for at, column in enumerate(training.schema.columns):
            given = column.name in (base.transforms or {}) or at in self.families
            if isinstance(column, Numeric) and not given:
                x = self.raw(column)
                added = (self._add(at, Transform.parse(name)) for name in named_transforms(x))
                self.scales[at] += [index for index in added if index]
                if (power := fitted_power(x)) and (index := self._add(at, power)):
                    self.powers[at] = index

    def raw(self, column: Column) -> np.ndarray:
        source = self.training.source
        return source.column(source.names.index(column.name)).numbers

    def _add(self, at: int, transform: Transform | None) -> int | None:
        column = self.columns[at]
        position = len(self.training.table.values) + len(self.columns) - self.n_original
        variant = Numeric.measure(column.name, position, self.raw(column), transform)
        if variant is None:
            return None
        self.columns.append(variant)
        self.origin.append(at)
        return len(self.columns) - 1

    def group(self, members: Iterable[int]) -> tuple[int, ...]:
        return tuple(sorted(members, key=self.origin.__getitem__))

    def structure(self, specs: Iterable[Spec]) -> Structure:
        return tuple(sorted(specs, key=lambda spec: self.origin[spec.members[0]]))

    def n_numeric(self, members: Iterable[int]) -> int:
        return sum(isinstance(self.columns[member], Numeric) for member in members)

    def can_hold(self, members: Sequence[int]) -> bool:
        """Whether these columns can form one cell of a sensible size."""
        if len(members) == 1:
            return True
        own = [self.columns[member] for member in members]
        levels = [len(column.levels) for column in own if isinstance(column, Categorical)]
        n_numeric = len(own) - len(levels)
        most = _MOST_LOCATION_LEVELS if n_numeric else _MOST_JOINT_LEVELS
        return (
            automatic_family(n_numeric, len(levels)) is not None
            and np.prod(levels, dtype=float) <= most
            and 1 not in levels
            and _ROWS_PER_COLUMN * (n_numeric + sum(levels)) <= self.n_rows
            and not any(member in self.families for member in members)
        )

    def settings(self, structure: Structure, n_clusters: int) -> dict[str, Any]:
        """The arguments with which `Multimix` builds the same cells in the same order."""
        names = {spec: [self.columns[m].name for m in spec.members] for spec in structure}
        used = [self.columns[m] for spec in structure for m in spec.members if m >= self.n_original]
        chosen = {c.name: c.transform.spec for c in used if isinstance(c, Numeric) and c.transform}

        def sharing(kind: Sharing) -> list[Any]:
            return [name for spec in structure if spec.sharing == kind for name in names[spec]]

        return {
            "n_components": n_clusters,
            "cells": list(names.values()),
            "transforms": dict(self.base.transforms or {}) | chosen or None,
            "shared_covariance": sharing("covariance") or False,
            "common": sharing("all") or None,
        }


class Space:
    def __init__(self, variants: Variants, most_rows: int, criterion: str, seed: int) -> None:
        self.variants, self.criterion = variants, criterion
        whole = variants.training.table
        self.n_rows = min(most_rows, whole.n_rows)
        rows = np.sort(np.random.default_rng(seed).choice(whole.n_rows, self.n_rows, replace=False))
        table = whole.take(rows)
        extra = variants.columns[variants.n_original :]
        values = aligned_zeros(len(table.values) + len(extra), len(table.weights))
        values[: len(table.values)] = table.values
        table = replace(table, values=values)
        for column in extra:
            assert isinstance(column, Numeric)
            table[column][:] = column.encode(variants.raw(column)[rows].astype(float))
        self.table: Table = table.collapsed()
        self.table.group_patterns(variants.training.schema.numeric)
        self.penalty = criteria.penalty(criterion, self.table.total_weight)
        self._jacobians = [self._log_jacobian(column) for column in variants.columns]
        self._cells: dict[tuple[Spec, int], Cell] = {}

    def _log_jacobian(self, column: Column) -> float:
        if not isinstance(column, Numeric):
            return 0.0
        scaling = np.log(column.scale) * ~self.table.missing(column)
        return self.table.weighted_sum(column.transform_log_slope(self.table[column]) - scaling)

    def log_jacobian(self, specs: Iterable[Spec]) -> float:
        return sum(self._jacobians[member] for spec in specs for member in spec.members)

    def cell(self, spec: Spec, n_clusters: int) -> Cell:
        if (spec, n_clusters) not in self._cells:
            columns = [self.variants.columns[member] for member in spec.members]
            family = self.variants.families.get(spec.members[0])
            self._cells[spec, n_clusters] = make_cell(columns, n_clusters, spec.sharing, family)
        return self._cells[spec, n_clusters]

    def forget_cells(self) -> None:
        self._cells.clear()

    def engine(self, structure: Structure, n_clusters: int) -> Engine:
        training = self.variants.training
        cells = [self.cell(spec, n_clusters) for spec in structure]
        return build_engine(cells, training.schema, training.design)

    def trial(self, fit: Fit, structure: Structure, step: str) -> Trial:
        trial = Trial.of(
            fit, self.table, self.log_jacobian(structure), self.criterion, step, self.n_rows
        )
        trial.structure = structure
        return trial
