"""What a model is, before it has parameters: plain data that any step can store or compare."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from multimix.base import limits
from multimix.cells.base import Cell, Sharing
from multimix.cells.registry import family_for
from multimix.data.columns import Column, Variable
from multimix.data.grid import Grid
from multimix.data.schema import Schema
from multimix.data.transforms import Transform
from multimix.em.engine import Engine
from multimix.em.membership import Logit, Membership, Weights

_SHARING_WORDS = {"none": "", "covariance": " shared", "all": " common"}


class CellSpec(NamedTuple):
    variables: tuple[Variable, ...]
    family: str
    sharing: Sharing = "none"  # what all components have in common here
    options: tuple[tuple[str, Any], ...] = ()  # the family's, by name

    @staticmethod
    def of(
        columns: Sequence[Column], sharing: Sharing = "none", family: str | None = None
    ) -> "CellSpec":
        """Under the default family, unless one is named. A sharing that it lacks becomes "none"."""
        chosen = family_for(columns, family)
        variables = tuple(column.variable for column in columns)
        return CellSpec(variables, chosen.family, sharing if sharing in chosen.sharings else "none")

    @property
    def names(self) -> list[Hashable]:
        return [variable.name for variable in self.variables]

    def build(self, schema: Schema, n_components: int) -> Cell:
        columns = [schema.variables[variable] for variable in self.variables]
        family = family_for(columns, self.family)
        adjusters = {"adjusters": schema.adjuster_rows} if family.adjustable else {}
        return family(columns, n_components, self.sharing, **adjusters, **dict(self.options))


class ModelSpec(NamedTuple):
    cells: tuple[CellSpec, ...]
    n_components: int

    @property
    def variables(self) -> list[Variable]:
        return [variable for cell in self.cells for variable in cell.variables]

    def resized(self, n_components: int) -> "ModelSpec":
        return ModelSpec(self.cells, n_components)

    def engine(
        self, schema: Schema, build: Callable[[CellSpec, Schema, int], Cell] = CellSpec.build
    ) -> Engine:
        """A search passes a `build` that remembers cells, since its models share most of them."""
        count = self.n_components
        limits.within(limits.MAX_COMPONENTS, count, "clusters")
        cells = [build(cell, schema, count) for cell in self.cells]
        limits.within(limits.MAX_PARAMETERS, sum(cell.n_parameters for cell in cells), "parameters")
        membership: Membership = Weights(count)
        if schema.n_terms:
            membership = Logit(count, len(schema.numeric), schema.n_terms)
        return Engine([membership, *cells])

    def describe(self, schema: Schema) -> str:
        """The cells in a line. An untransformed column alone in its cell is left out."""
        notable = (
            "{"
            + ", ".join(schema.variables[variable].label for variable in cell.variables)
            + "}"
            + _SHARING_WORDS[cell.sharing]
            + _options_in_words(dict(cell.options))
            for cell in self.cells
            if cell.variables != (Variable(cell.names[0]),) or cell.sharing != "none"
        )
        return "; ".join(notable) or "independent"

    def record(self) -> dict[str, Any]:
        """As JSON can hold it."""
        cells = [
            {
                "family": cell.family,
                "columns": cell.names,
                "transforms": [_transform_record(v.transform) for v in cell.variables],
                "sharing": cell.sharing,
                "options": dict(cell.options),
            }
            for cell in self.cells
        ]
        return {"n_components": self.n_components, "cells": cells}

    @staticmethod
    def from_record(record: dict[str, Any]) -> "ModelSpec":
        cells = (
            CellSpec(
                tuple(map(Variable, cell["columns"], map(_transform_key, cell["transforms"]))),
                cell["family"],
                cell["sharing"],
                tuple(
                    (k, tuple(v) if isinstance(v, list) else v) for k, v in cell["options"].items()
                ),
            )
            for cell in record["cells"]
        )
        return ModelSpec(tuple(cells), record["n_components"])


def _options_in_words(options: dict[str, Any]) -> str:
    count = options.get("traits")
    if equal := options.get("equal"):
        return f" with equal {equal}"
    return f" with {count} trait{'s' * (count > 1)}" if count else ""


def _transform_record(key: str | Transform) -> Any:
    return key if isinstance(key, str) else key.spec


def _transform_key(record: Any) -> str | Transform:
    if record == Grid.key:
        return Grid.key
    transform = Transform.parse(record)
    return "none" if transform is None else transform.key
