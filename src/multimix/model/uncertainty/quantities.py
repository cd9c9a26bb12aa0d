"""The numbers that a summary reports, as functions of the flat parameters."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from multimix.cells.base import Parameter
from multimix.data.covariates import Design
from multimix.data.table import Table
from multimix.model.mixture import Mixture

BOUNDARY = "on the boundary"
_NO_ROWS = 0.01  # an expected count below this is taken as zero


class Quantities:
    """`rows` are reported. They are `parameters`, but for the membership model with covariates,
    whose whitened coefficients give way to mean weights and coefficients in the user's units.
    """

    def __init__(self, mixture: Mixture, design: Design | None, row_weight: float) -> None:
        self.mixture, self.design = mixture, design
        self.parameters: list[Parameter] = []
        on_boundary = []
        sizes = mixture.sizes / row_weight
        floors = [[], *(cell.floored(own) for cell, own in mixture.cell_arrays())]
        for part, where, floored in zip(
            mixture.engine.parts, mixture.engine.slots, floors, strict=True
        ):
            floored_clusters = {k for k, _ in floored}
            for own in part.parameters():
                slots = tuple(where.start + int(slot) for slot in own.slots)
                simplex = None if own.simplex is None else where.start + int(own.simplex)
                self.parameters.append(replace(own, slots=slots, simplex=simplex))
                size = sizes.sum() if own.cluster is None else sizes[own.cluster]
                if own.name in ("probability", "rate"):
                    on_boundary.append(mixture.params[slots[0]] * size < _NO_ROWS)
                else:
                    on_boundary.append(bool(floored) and own.cluster in {None, *floored_clusters})
        self._on_boundary = np.array(on_boundary)
        self._n_replaced = 0 if design is None else mixture.membership.n_parameters
        kept = self.parameters[self._n_replaced :]
        self.rows = self._membership_rows() + kept
        self._slots = np.array([own.slots[0] for own in kept])
        self._scales = np.array([own.scale for own in kept])
        self._offsets = np.array([own.offset for own in kept])

    def _membership_rows(self) -> list[Parameter]:
        if self.design is None:
            return []
        clusters, terms = range(self.mixture.n_clusters), ["intercept", *self.design.names]
        weights = [Parameter("weight", k, "", "", ()) for k in clusters]
        return weights + [
            Parameter("coefficient", k, t, "", ()) for k in clusters[1:] for t in terms
        ]

    def _membership_values(self, params: np.ndarray, table: Table | None) -> np.ndarray:
        if self.design is None:
            return np.empty(0)
        membership, weights = self.mixture.membership, self.mixture.weights
        own = membership.unpack(params)
        if table is not None:
            weights = (
                membership.priors(own, table) @ table.weights[: table.n_rows] / table.total_weight
            )
        contrasts = own["coefficient"][1:] - own["coefficient"][0]
        slopes = contrasts[:, 1:] @ self.design.whitening.T
        intercepts = contrasts[:, :1] - slopes @ self.design.center[:, None]
        return np.concatenate([weights, np.hstack([intercepts, slopes]).ravel()])

    def values(self, params: np.ndarray, table: Table | None) -> np.ndarray:
        linear = self._offsets + self._scales * params[self._slots]
        return np.concatenate([self._membership_values(params, table), linear])

    @cached_property
    def directions(self) -> sparse.csr_array:
        """(free parameters, slots). The largest probability of each simplex takes up the slack."""
        params, largest = self.mixture.params, dict[int, Parameter]()
        for own in self.parameters:
            if own.simplex is not None:
                rival = largest.get(own.simplex, own)
                largest[own.simplex] = max(rival, own, key=lambda p: params[p.slots[0]])
        entries: list[tuple[int, int, float]] = []
        n_free = 0
        for own, fixed in zip(self.parameters, self._on_boundary, strict=True):
            slack = None if own.simplex is None else largest[own.simplex]
            if not fixed and slack is not own:
                entries += [(n_free, slot, 1.0) for slot in own.slots]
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
            curved[:, free] = (up - down) / 2e-5
        return np.vstack([curved, linear])
