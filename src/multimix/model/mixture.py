"""A fitted model, on encoded tables. Every step after fitting takes one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np

from multimix.cells.base import Arrays, Cell
from multimix.cells.distributions import Distribution
from multimix.data.columns import Column, Numeric
from multimix.data.schema import Schema
from multimix.data.source import Source
from multimix.data.table import Survey, Table
from multimix.data.training import encode
from multimix.em.engine import Engine
from multimix.em.fitting import HEALTHY, Run
from multimix.em.membership import Membership, Weights
from multimix.model.spec import ModelSpec

_SLAB_VALUES = 2**20


class FitRecord(NamedTuple):
    """How the fit went."""

    log_likelihood: float  # in the user's units
    n_iter: int
    converged: bool
    n_starts: int
    n_starts_at_best: int
    health: int = HEALTHY


@dataclass(frozen=True, eq=False)
class FittedMixture:
    """A component is one term of the mixture's sum, and a cluster is one component or several."""

    spec: ModelSpec
    schema: Schema
    engine: Engine  # the spec laid out for the kernels: the membership model, then the cells
    params: np.ndarray
    sizes: np.ndarray  # the components' total weights in the training rows
    cluster_of: np.ndarray  # each component's cluster
    survey: Survey
    record: FitRecord

    def __post_init__(self) -> None:
        for array in (self.params, self.sizes, self.cluster_of):
            array.flags.writeable = False

    @staticmethod
    def of(spec: ModelSpec, engine: Engine, table: Table, run: Run) -> "FittedMixture":
        """The end of an EM run on `table`, with a cluster for each component."""
        jacobian = table.log_jacobian(c for cell in engine.cells for c in cell.columns)
        counts = run.n_starts, run.n_starts_at_best, run.health
        record = FitRecord(run.log_likelihood + jacobian, run.n_iter, run.converged, *counts)
        survey, clusters = table.survey._replace(groups=None), np.arange(spec.n_components)
        mixture = FittedMixture(
            spec, table.schema, engine, run.params, run.sizes, clusters, survey, record
        )
        return mixture._matched_across_levels() if run.health == HEALTHY else mixture

    @property
    def n_components(self) -> int:
        return self.spec.n_components

    @cached_property
    def n_clusters(self) -> int:
        return int(self.cluster_of.max()) + 1

    @property
    def membership(self) -> Membership:
        return cast(Membership, self.engine.parts[0])

    @property
    def cells(self) -> tuple[Cell, ...]:
        return self.engine.cells

    @property
    def columns(self) -> list[Column]:
        return [column for cell in self.cells for column in cell.columns]

    @property
    def component_weights(self) -> np.ndarray:
        return self.sizes / self.sizes.sum()

    @property
    def weights(self) -> np.ndarray:
        """The clusters' shares."""
        return self.by_cluster(self.component_weights)

    @cached_property
    def _members(self) -> np.ndarray:
        """(components, clusters): 1 where a component belongs."""
        return np.eye(self.n_clusters)[self.cluster_of]

    @cached_property
    def _is_one_to_one(self) -> bool:
        return bool((self.cluster_of == np.arange(self.n_components)).all())

    def by_cluster(self, by_component: np.ndarray) -> np.ndarray:
        """Sum the last axis, which has an entry per component, within each cluster."""
        if self._is_one_to_one:
            return by_component
        return np.einsum("...k,kc->...c", by_component, self._members)

    @cached_property
    def n_parameters(self) -> int:
        return sum(part.n_parameters for part in self.engine.parts) + sum(
            cell.n_transform_parameters for cell in self.cells
        )

    @cached_property
    def arrays(self) -> list[Arrays]:
        """Each part's parameters by name."""
        return self.engine.unpack(self.params)

    def cell_arrays(self) -> Iterator[tuple[Cell, Arrays]]:
        return zip(self.cells, self.arrays[1:], strict=True)

    def parameter_rows(self) -> np.ndarray:
        """The cells' parameters, a row per component."""
        return np.hstack([a.reshape(len(a), -1) for cell in self.arrays[1:] for a in cell.values()])

    def floored(self) -> list[tuple[int, Numeric]]:
        return [pair for cell, arrays in self.cell_arrays() for pair in cell.floored(arrays)]

    def reordered(self, order: np.ndarray) -> "FittedMixture":
        """With component `order[k]` in place k. Each place keeps its cluster."""
        if (order[1:] > order[:-1]).all():
            return self
        arrays = [{name: array[order] for name, array in part.items()} for part in self.arrays]
        return replace(self, params=self.engine.pack(arrays), sizes=self.sizes[order])

    def merged(self, cluster_of: np.ndarray) -> "FittedMixture":
        """With these clusters, renumbered: the largest first, and equals by their parameters."""
        weights = self.component_weights.round(6)
        totals = np.bincount(cluster_of, weights)[cluster_of]
        keys = [-weights]
        if len(set(weights.tolist())) < len(weights):
            keys = [*self.parameter_rows().round(4).T[::-1], -weights]
        order = np.lexsort([*keys, -totals])
        numbers = {cluster: at for at, cluster in enumerate(dict.fromkeys(cluster_of[order]))}
        renumbered = np.array([numbers[cluster] for cluster in cluster_of[order]])
        return replace(self.reordered(order), cluster_of=renumbered)

    def canonical(self) -> "FittedMixture":
        weights = self.component_weights.round(6).tolist()
        if self.n_clusters < len(weights) or len(set(weights)) < len(weights):
            return self.merged(self.cluster_of)
        return self.reordered(np.argsort(weights)[::-1])  # the usual case, in less time

    def _matched_across_levels(self) -> "FittedMixture":
        """See `Cell.matched_across_levels`."""
        distinct = [at for at, cell in enumerate(self.cells, 1) if cell.sharing != "all"]
        if len(distinct) != 1 or not isinstance(self.membership, Weights):
            return self
        arrays, (at,) = list(self.arrays), distinct
        found = self.cells[at - 1].matched_across_levels(arrays[at], arrays[0]["probability"])
        if found is None:
            return self
        arrays[at], arrays[0] = found[0], {"probability": found[1]}
        return replace(self, params=self.engine.pack(arrays), sizes=found[1] * self.sizes.sum())

    @cached_property
    def smoothed(self) -> "FittedMixture":
        """With a pseudo-observation per component, so that no rare level overrules all else."""
        rows = self.sizes / self.survey.row_weight
        cells = [cell.smoothed(arrays, rows) for cell, arrays in self.cell_arrays()]
        return replace(self, params=self.engine.pack([self.arrays[0], *cells]))

    def encode(self, source: Source, sample_weight: Any = None, covariates: Any = None) -> Table:
        """New rows as the kernels read them."""
        table = encode(self.schema, source, sample_weight, covariates, self.survey.weight_kind)
        for cell in self._checking_cells:
            cell.check(table, training=False)
        return table

    @cached_property
    def _checking_cells(self) -> list[Cell]:
        return [cell for cell in self.cells if any(c.kind == "counted" for c in cell.columns)]

    def row_log_likelihoods(self, table: Table, threads: int = 1) -> np.ndarray:
        """In standard units."""
        return self.engine.row_log_likelihoods(table, self.params, threads)

    def responsibilities(self, table: Table, threads: int = 1) -> np.ndarray:
        """(rows, components), as EM has them."""
        return self.engine.posterior(table, self.params, threads)

    def probabilities(self, table: Table, threads: int = 1) -> np.ndarray:
        """(rows, clusters). Assignments, entropy and every correction for them use these."""
        return self.by_cluster(self.smoothed.responsibilities(table, threads))

    @cached_property
    def component_marginals(self) -> dict[Column, Distribution]:
        return {
            column: cell.marginal(arrays, column)
            for cell, arrays in self.cell_arrays()
            for column in cell.columns
        }

    @cached_property
    def marginals(self) -> dict[Column, Distribution]:
        """Each column's distribution in each cluster."""
        if self._is_one_to_one:
            return self.component_marginals
        shares = self._members.T * self.component_weights / self.weights[:, None]
        return {column: each.pooled(shares) for column, each in self.component_marginals.items()}

    def conditionals(self, table: Table) -> dict[Column, Distribution]:
        """Each column's distribution in each component, given each row's observed values."""
        given: dict[Column, Distribution] = {}
        for (cell, arrays), scratch in zip(self.cell_arrays(), self.scratches(table), strict=True):
            given |= cell.conditional(arrays, table, scratch)
        return given

    def scratches(self, table: Table) -> list[Callable[[], np.ndarray]]:
        """For each cell, a function that gives what its density kernel leaves behind."""
        kept = cache(lambda: self.engine.scratches(table, self.params))
        return [partial(lambda at: kept()[at], at) for at in range(1, len(self.cells) + 1)]

    def slabs(self, table: Table) -> Iterator[tuple[slice, Table]]:
        """The table in pieces small enough for (components, columns, rows) temporaries."""
        step = max(256, _SLAB_VALUES // (sum(c.width for c in self.cells) * self.n_components))
        for first in range(0, table.n_rows, step):
            rows = slice(first, first + step)
            yield rows, table if step >= table.n_rows else table.take(rows)
