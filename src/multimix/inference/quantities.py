"""The numbers that a summary reports, as functions of the flat parameters."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from multimix.cells.base import Constraint, Parameter
from multimix.data.table import Table
from multimix.model.mixture import FittedMixture

BOUNDARY = "on the boundary"
_NO_ROWS = 0.01  # an expected count below this is taken as zero


class Quantities:
    """`rows` are reported. They are `parameters`, but for the membership model. With covariates,
    or with clusters of several components, it is reported as the clusters' weights and as
    coefficients in the user's units.
    """

    def __init__(self, mixture: FittedMixture) -> None:
        self.mixture, self.covariates = mixture, mixture.schema.covariates
        self.parameters: list[Parameter] = []
        on_boundary = []
        sizes = mixture.sizes / mixture.survey.row_weight
        floors = [[], *(cell.floored(arrays) for cell, arrays in mixture.cell_arrays())]
        for part, where, floored in zip(
            mixture.engine.parts, mixture.engine.slots, floors, strict=True
        ):
            floored_components = {k for k, _ in floored}
            for parameter in part.parameters():
                slots = tuple(where.start + int(slot) for slot in parameter.slots)
                simplex = (
                    None if parameter.simplex is None else where.start + int(parameter.simplex)
                )
                self.parameters.append(replace(parameter, slots=slots, simplex=simplex))
                size = sizes.sum() if parameter.component is None else sizes[parameter.component]
                if parameter.constraint.counts_events:
                    on_boundary.append(mixture.params[slots[0]] * size < _NO_ROWS)
                else:
                    on_boundary.append(
                        bool(floored) and parameter.component in {None, *floored_components}
                    )
        self._on_boundary = np.array(on_boundary)
        self._restated = self.covariates is not None or mixture.n_clusters < mixture.n_components
        self._n_replaced = mixture.membership.n_parameters * self._restated
        kept = self.parameters[len(list(mixture.membership.parameters())) * self._restated :]
        self.rows = self._membership_rows() + [self._named(parameter) for parameter in kept]
        restated = np.zeros(len(self.rows) - len(kept), dtype=bool)
        self.fixed_rows = np.append(restated, self._on_boundary[len(self.parameters) - len(kept) :])
        self._slots = np.array([parameter.slots[0] for parameter in kept])
        self._scales = np.array([parameter.scale for parameter in kept])
        self._offsets = np.array([parameter.offset for parameter in kept])

    def _named(self, parameter: Parameter) -> Parameter:
        """An adjuster's effect stands under its term's name, and `_unwhitened` gives its units."""
        if parameter.adjuster is None or (adjusters := self.mixture.schema.adjusters) is None:
            return parameter
        words = [parameter.level, adjusters.term_names[parameter.adjuster]]
        return replace(parameter, level=", ".join(filter(None, words)))

    def _unwhitened(self, by_row: np.ndarray) -> np.ndarray:
        """(rows, ...), with each item's effects per unit of the user's terms."""
        if (adjusters := self.mixture.schema.adjusters) is not None:
            effects = np.flatnonzero([row.adjuster is not None for row in self.rows])
            at = effects.reshape(-1, len(adjusters.center))
            by_row[at] = np.einsum("ab,jb...->ja...", adjusters.whitening, by_row[at])
        return by_row

    def _membership_rows(self) -> list[Parameter]:
        """A cluster's weight stands under its first component."""
        firsts = np.unique(self.mixture.cluster_of, return_index=True)[1] if self._restated else ()
        rows = [Parameter("weight", Constraint.WEIGHT, int(k), "", "", ()) for k in firsts]
        terms = [] if self.covariates is None else ["intercept", *self.covariates.term_names]
        return rows + [
            Parameter("coefficient", Constraint.REAL, k, term, "", ())
            for k in range(1, self.mixture.n_components)
            for term in terms
        ]

    def _membership_values(self, params: np.ndarray, table: Table | None) -> np.ndarray:
        if not self._restated:
            return np.empty(0)
        membership, weights = self.mixture.membership, self.mixture.weights
        arrays = membership.unpack(params)
        if table is not None:
            by_row = membership.probabilities(arrays, table) * table.weights[: table.n_rows]
            weights = self.mixture.by_cluster(by_row.sum(axis=1) / table.total_weight)
        if self.covariates is None:
            return weights
        contrasts = arrays["coefficient"][1:] - arrays["coefficient"][0]
        slopes = contrasts[:, 1:] @ self.covariates.whitening.T
        intercepts = contrasts[:, :1] - slopes @ self.covariates.center[:, None]
        return np.concatenate([weights, np.hstack([intercepts, slopes]).ravel()])

    def values(self, params: np.ndarray, table: Table | None) -> np.ndarray:
        linear = self._offsets + self._scales * params[self._slots]
        return self._unwhitened(np.concatenate([self._membership_values(params, table), linear]))

    @cached_property
    def directions(self) -> sparse.csr_array:
        """(free parameters, slots). The largest probability of each simplex takes up the slack."""
        params, largest = self.mixture.params, dict[int, Parameter]()
        for parameter in self.parameters:
            if parameter.simplex is not None:
                rival = largest.get(parameter.simplex, parameter)
                largest[parameter.simplex] = max(rival, parameter, key=lambda p: params[p.slots[0]])
        entries: list[tuple[int, int, float]] = []
        n_free = 0
        for parameter, fixed in zip(self.parameters, self._on_boundary, strict=True):
            slack = None if parameter.simplex is None else largest[parameter.simplex]
            if not fixed and slack is not parameter:
                entries += [(n_free, slot, 1.0) for slot in parameter.slots]
                entries += [(n_free, slot, -1.0) for slot in (slack.slots if slack else ())]
                n_free += 1
        free, slots, signs = np.array(entries).reshape(-1, 3).T
        return sparse.csr_array(
            (signs, (free.astype(int), slots.astype(int))), (n_free, len(params))
        )

    def jacobian(self, table: Table) -> np.ndarray:
        """(rows, free parameters)."""
        directions, params = self.directions, self.mixture.params
        linear = directions[:, self._slots].toarray().T * self._scales[:, None]
        curved = np.zeros((len(self.rows) - len(linear), directions.shape[0]))
        for free in range(self._n_replaced):
            step = 1e-5 * directions[[free]].toarray()[0]
            up, down = (self._membership_values(params + s, table) for s in (step, -step))
            curved[:, free] = ((up - down) / 2e-5).round(9)
        return self._unwhitened(np.vstack([curved, linear]))
