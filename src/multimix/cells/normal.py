"""Several continuous columns with a full covariance, and the location cell built on them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate, combinations_with_replacement
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import linear_sum_assignment

from multimix.base import limits
from multimix.base.errors import DataError, quoted
from multimix.cells import normal_kernels, normal_layout, normal_patterns
from multimix.cells.base import MANY, ONE, Arrays, Cell, Constraint, Layout, Parameter, Sharing
from multimix.cells.distributions import Distribution, Levels, NormalMixture, choose_by_component
from multimix.data.columns import Column, Kind, Numeric
from multimix.data.table import Table
from multimix.kernels.buffers import round_up
from multimix.kernels.lanes import NARROW
from multimix.kernels.matrices import RELATIVE_FLOOR, eigensolver_address
from multimix.kernels.protocol import BLOCK


@cache
def _pattern_terms(p: int) -> list[float]:
    """Their sum over a row's missing columns is exact, and names its pattern.

    Past 44 columns the terms are random, and two patterns collide with probability 2 ** -44.
    """
    spare = np.random.default_rng(0).integers(1, 2**44, max(p - 44, 0))
    return [2.0**j for j in range(min(p, 44))] + spare.astype(float).tolist()


class NormalCell(Cell):
    """The option `equal` makes the "variances" alone the same in all components, or the
    "covariances" alone.
    """

    family = "normal"
    kernels = (
        normal_kernels.prepare,
        normal_kernels.density,
        normal_kernels.accumulate,
        normal_kernels.update,
    )
    sharings = ("none", "covariance", "all")
    closed_form = False
    default_options: ClassVar = {"equal": None}
    holds: ClassVar[Mapping[Kind, range]] = {"measured": MANY[1:]}
    constraints: ClassVar = {
        "probability": Constraint.PROBABILITY,
        "mean": Constraint.REAL,
        "covariance": Constraint.REAL,  # `prepare` keeps it positive definite
    }

    def __init__(
        self, columns: Sequence[Column], n_components: int, sharing: Sharing, **options: Any
    ) -> None:
        super().__init__(columns, n_components, sharing, **options)
        self.p, self.n_levels = len(self.numeric), self.n_combinations
        self.floors = np.array([column.variance_floor for column in self.numeric])
        if self.options["equal"] not in (None, "variances", "covariances"):
            raise DataError(
                f"equal must be 'variances' or 'covariances', not {options['equal']!r}."
            )
        self.equal = self.options["equal"] if sharing == "none" and n_components > 1 else None
        if self.equal:
            self.kernels = (*self.kernels[:3], normal_patterns.update)
        if self.p > limits.MAX_CELL_COLUMNS:
            what = f"continuous columns in the cell {quoted(c.name for c in columns)}"
            limits.within(limits.MAX_CELL_COLUMNS, self.p, what)

    def layout(self) -> Layout:
        p, q, n_components = self.p, normal_layout.padded_order(self.p), self.n_components
        n_normals, width = n_components * self.n_levels, round_up(n_components, NARROW)
        *in_derived, derived = accumulate([n_components * (p + 1) * p, n_normals, p * p * width])
        rows = [n_normals * q, n_normals, n_components * p, 2]
        in_scratch = [BLOCK * count for count in accumulate(rows)]
        level_position = self.categorical[0].position if self.categorical else 0
        head = [p, self.n_levels, level_position, self.sharing != "none", self.sharing == "all"]
        spec = normal_layout.Header(*[*head, eigensolver_address(), *in_derived, *in_scratch])
        scratch = spec.work + max(
            normal_layout.work_size(p, n_components),
            normal_patterns.work_size(p, n_components) if self.equal else 0,
        )
        return Layout(
            [*spec, *(column.position for column in self.numeric)],
            [*self.floors, *_pattern_terms(p), self.equal == "variances"],
            derived,
            scratch,
            n_normals * q * q,
            scratch - spec.keys,
        )

    def initial(self) -> Arrays:
        return {
            "probability": np.full((self.n_components, self.n_levels), 1 / self.n_levels),
            "mean": np.zeros((self.n_components, self.n_levels, self.p)),
            "covariance": np.tile(np.eye(self.p), (self.n_components, 1, 1)),
        }

    @property
    def n_parameters(self) -> int:
        location = self.copies(self.sharing == "all") * (self.n_levels * (1 + self.p) - 1)
        variances, covariances = (
            self.copies(self._shares(name)) for name in ("variance", "covariance")
        )
        return location + variances * self.p + covariances * self.p * (self.p - 1) // 2

    def _shares(self, name: str) -> bool:
        return self.sharing != "none" or self.equal == f"{name}s"

    @property
    def fits_pairs_exactly(self) -> bool:
        return super().fits_pairs_exactly and not self.equal

    @property
    def rows_needed(self) -> int:
        by_sharing = {"none": self.p + self.n_levels + 1, "covariance": 2, "all": 0}
        return by_sharing[self.sharing]

    def _level_label(self, level: int) -> str:
        return ""

    def parameters(self) -> Iterator[Parameter]:
        for component, slots in self.slots_of("mean", self.sharing == "all"):
            for j, c in enumerate(self.numeric):
                for level in range(self.n_levels):
                    label, places = self._level_label(level), tuple(slots[:, level, j])
                    yield Parameter(
                        "mean",
                        Constraint.REAL,
                        component,
                        c.label,
                        label,
                        places,
                        c.center,
                        c.scale,
                    )
        for component, slots in (
            *self.slots_of("covariance", False),
            *self.slots_of("covariance", True),
        ):
            for (a, one), (b, two) in combinations_with_replacement(enumerate(self.numeric), 2):
                name = "variance" if a == b else "covariance"
                if self._shares(name) != (component is None):
                    continue
                constraint = Constraint.POSITIVE if a == b else Constraint.REAL
                label = one.label if a == b else f"{one.label} × {two.label}"
                places = tuple({*slots[:, a, b], *slots[:, b, a]})
                yield Parameter(
                    name, constraint, component, label, "", places, scale=one.scale * two.scale
                )

    def gradient(self, params: Arrays, stats: np.ndarray) -> Arrays:
        p, q = self.p, normal_layout.padded_order(self.p)
        sums = stats[: self.n_components * self.n_levels * q * q].reshape(
            self.n_components, -1, q, q
        )
        counts, lower = sums[..., p, p], sums[..., :p, :p].sum(axis=1)
        scatter = np.tril(lower) + np.tril(lower, -1).swapaxes(1, 2)
        precision = np.linalg.inv(params["covariance"])
        excess = scatter - counts.sum(axis=1)[:, None, None] * params["covariance"]
        return {
            "probability": counts / params["probability"],
            "mean": sums[..., p, :p] @ precision,
            "covariance": 0.5 * precision @ excess @ precision,
        }

    def natural_scales(self, params: Arrays) -> Arrays:
        spread = 1 / np.sqrt(np.diagonal(np.linalg.inv(params["covariance"]), axis1=1, axis2=2))
        return super().natural_scales(params) | {"covariance": spread[:, :, None] * spread[:, None]}

    def marginal(self, params: Arrays, column: Column) -> Distribution:
        probability = params["probability"][..., None]
        if not isinstance(column, Numeric):
            return Levels(probability)
        j = self.numeric.index(column)
        variance = params["covariance"][:, j, j, None, None]
        return NormalMixture(probability, params["mean"][..., j, None], variance)

    def conditional(
        self, params: Arrays, table: Table, scratch: Callable[[], np.ndarray]
    ) -> dict[Column, Distribution]:
        spec = normal_layout.Header(
            *self.compiled_layout[1].spec[: len(normal_layout.Header._fields)]
        )
        blocks = scratch().reshape(-1, spec.keys // BLOCK, BLOCK)
        by_row = blocks.swapaxes(0, 1).reshape(blocks.shape[1], -1)[:, : table.n_rows]
        deviations, shares, variances = np.split(
            by_row, [spec.shares // BLOCK, spec.variances // BLOCK]
        )
        deviations = deviations.reshape(self.n_components, self.n_levels, -1, table.n_rows)
        variances = variances.reshape(self.n_components, 1, self.p, table.n_rows)
        shares = shares.reshape(self.n_components, self.n_levels, table.n_rows)
        if self.n_levels == 1:
            shares = np.ones((self.n_components, 1, 1))
        given: dict[Column, Distribution] = dict.fromkeys(self.categorical, Levels(shares))
        for j, column in enumerate(self.numeric):
            means = params["mean"][..., j, None] + deviations[:, :, j]
            given[column] = NormalMixture(shares, means, np.maximum(variances[:, :, j], 1e-300))
        return given

    def draw(
        self, params: Arrays, components: np.ndarray, rng: np.random.Generator
    ) -> dict[Column, np.ndarray]:
        levels = choose_by_component(params["probability"], components, rng)
        drawn = params["mean"][components, levels]
        for k, factor in enumerate(np.linalg.cholesky(params["covariance"])):
            rows = np.flatnonzero(components == k)
            drawn[rows] += rng.standard_normal((len(rows), self.p)) @ factor.T
        columns: dict[Column, np.ndarray] = dict(zip(self.numeric, drawn.T, strict=True))
        return columns | dict.fromkeys(self.categorical, levels)

    def floored(self, params: Arrays) -> list[tuple[int, Numeric]]:
        variances = np.diagonal(params["covariance"], axis1=1, axis2=2)
        floors = np.maximum(self.floors, RELATIVE_FLOOR * variances)
        units = np.sqrt(floors[:, :, None] * floors[:, None])
        eigenvalues, vectors = np.linalg.eigh(params["covariance"] / units)
        low = eigenvalues <= 1 + 1e-6 + 1e-14 * eigenvalues[:, -1:]
        involvement = (vectors**2 * low[:, None, :]).sum(axis=2)
        return [(int(k), self.numeric[j]) for k, j in np.argwhere(involvement > 0.01 / self.p)]


class LocationCell(NormalCell):
    """One categorical column, and continuous ones whose means depend on its level."""

    family = "location"
    holds: ClassVar = {"measured": MANY, "nominal": ONE}

    def _level_label(self, level: int) -> str:
        (column,) = self.categorical
        return f"{column.name} = {column.levels[level]}"

    def parameters(self) -> Iterator[Parameter]:
        yield from self.level_probabilities()
        yield from super().parameters()

    def smoothed(self, params: Arrays, sizes: np.ndarray) -> Arrays:
        # A level that a component has never seen has no mean of its own: it gets the component's.
        probability, mean = params["probability"][..., None], params["mean"]
        smooth = self.with_pseudo_observation(params, sizes)
        unseen = probability * sizes[:, None, None] < 1e-3
        if self.sharing == "all":
            return smooth
        overall = (probability * mean).sum(axis=1, keepdims=True)
        return smooth | {"mean": np.where(unseen, overall, mean)}

    def matched_across_levels(
        self, params: Arrays, weights: np.ndarray
    ) -> tuple[Arrays, np.ndarray] | None:
        # With one covariance, the components can be renumbered within each level separately.
        # Match them across levels by where they lie about their level's mean.
        if self.sharing != "covariance":
            return None
        joint, mean = params["probability"] * weights[:, None], params["mean"].copy()
        centered = mean - np.einsum("kl,klp->lp", joint / joint.sum(axis=0), mean)
        whitened = centered @ np.linalg.inv(np.linalg.cholesky(params["covariance"][0])).T
        anchor = whitened[:, joint.sum(axis=0).argmax()]
        for level in range(self.n_levels):
            distances = ((anchor[:, None] - whitened[:, level]) ** 2).sum(axis=2)
            order = linear_sum_assignment(distances * joint[:, level])[1]
            joint[:, level], mean[:, level] = joint[order, level], mean[order, level]
        weights = joint.sum(axis=1)
        return params | {"probability": joint / weights[:, None], "mean": mean}, weights
