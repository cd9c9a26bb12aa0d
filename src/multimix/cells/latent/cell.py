"""Columns of any kind, dependent within a component through a few normal traits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtr

from multimix.base.errors import DataError
from multimix.cells.base import ANY, Arrays, Cell, Constraint, Features, Layout, Parameter, Sharing
from multimix.cells.distributions import Distribution, Levels
from multimix.cells.latent import kernels, layout, steps
from multimix.cells.latent.distribution import Graded, segment_probabilities
from multimix.cells.latent.items import default_margin, items_of
from multimix.cells.latent.layout import DEGREE, LOADING, MEAN, VARIANCE
from multimix.cells.latent.starting import starting_params
from multimix.data.columns import Column
from multimix.data.table import Table
from multimix.kernels.lanes import STRIP
from multimix.kernels.protocol import BLOCK

# The arrays that differ between components, under a shared covariance and under each `differ`.
_DIFFERING = {
    "all": (),
    "covariance": ("mean",),
    "traits": ("trait_mean", "trait_log_variance"),
    "spread": ("mean", "variance", "trait_log_variance"),
    "loadings": ("mean", "variance", "loading"),
}
_TRAIT_DRAWS = 4096


class LatentCell(Cell):
    """Options: `traits`, their number; `margins`, one of `items.MARGINS` for each column; and
    `differ`, which says what differs between components that share nothing else: the "traits"
    alone, the means and "spread", or the means, variances and "loadings".
    """

    family = "latent"
    kernels = (kernels.prepare, kernels.density, kernels.accumulate, steps.update)
    sharings = ("none", "covariance", "all")
    closed_form = False
    saturated = False
    adjustable = True
    cost = 12
    holds: ClassVar = {"ordered": ANY, "nominal": ANY}
    default_options: ClassVar = {"traits": 1, "differ": "spread", "margins": None}
    constraints: ClassVar = {
        "mean": Constraint.REAL,
        "variance": Constraint.POSITIVE,
        "loading": Constraint.REAL,
        "trait_mean": Constraint.REAL,
        "trait_log_variance": Constraint.REAL,
        "shape": Constraint.REAL,
        "effect": Constraint.REAL,
    }

    def __init__(
        self,
        columns: Sequence[Column],
        n_components: int,
        sharing: Sharing,
        adjusters: range = range(0),
        **options: Any,
    ) -> None:
        super().__init__(columns, n_components, sharing, **options)
        self.adjusters = adjusters
        margins, differ = (
            self.options["margins"] or list(map(default_margin, columns)),
            self.options["differ"],
        )
        if differ not in ("traits", "spread", "loadings") or len(margins) != len(columns):
            raise DataError(f"The latent family cannot take the options {options!r}.")
        self.items = [i for c, m in zip(columns, margins, strict=True) for i in items_of(c, m)]
        self._items_of: dict[Column, list[int]] = {column: [] for column in columns}
        for j, item in enumerate(self.items):
            self._items_of[item.column].append(j)
        self.loads = np.array([item.loads for item in self.items], dtype=bool)
        self.has_variance = np.array([item.n_segments > 2 for item in self.items], dtype=bool)
        self.q = min(int(self.options["traits"]), len(columns) - 1, int(self.loads.sum()))
        differing = _DIFFERING[differ if sharing == "none" else sharing] if n_components > 1 else ()
        self.differing = {name for name in differing if self.q or "trait" not in name}

    def layout(self) -> Layout:
        p, q, count = len(self.items), self.q, self.n_components
        shared = (name not in self.differing for name in ("mean", "variance", "loading"))
        free = (name in self.differing for name in ("trait_mean", "trait_log_variance"))
        most = max((len(item.lookup) for item in self.items), default=0)
        spec: list[int] = [p, q, *shared, *free, most, self.adjusters.start, len(self.adjusters)]
        is_tied = not any(item.exact.any() for item in self.items)
        spec.append(is_tied and not q and not self.adjusters and p > 0 and most < STRIP)
        tables: list[int] = []
        first_table, constants, derived = len(spec) + p * len(layout.ItemRow._fields), 0, 0
        for item in self.items:
            column, sizes = item.column, (len(item.lookup), item.n_segments)
            starts = first_table + len(tables), constants, derived
            spec += [column.position, column.has_levels, *sizes, item.degree, item.loads, *starts]
            tables += [*item.lookup.tolist(), *item.exact.tolist()]
            constants += len(item.constants)
            derived += (item.n_segments + 1) * layout.DERIVED_WIDTH
            derived += (len(item.lookup) + 1) * layout.STORED_WIDTH
        scratch = layout.work_start(p, q, count) + layout.work_size(p, q, count, most)
        return Layout(
            spec + tables,
            [value for item in self.items for value in item.constants.tolist()],
            derived,
            scratch,
            count * layout.component_stats(p, q) + p * (DEGREE + len(self.adjusters)),
            scratch - count * layout.state_size(q) * BLOCK,
        )

    def initial(self) -> Arrays:
        """Loadings of zero are a stationary point, so they start from small waves."""
        p, q, count = len(self.items), self.q, self.n_components
        waves = np.cos(np.pi * np.outer(np.arange(p) + 0.5, np.arange(q)) / max(p, 1))
        return {
            "mean": np.zeros((count, p)),
            "variance": np.ones((count, p)),
            "loading": np.tile(0.3 * waves * self.loads[:, None], (count, 1, 1)),
            "trait_mean": np.zeros((count, q)),
            "trait_log_variance": np.zeros((count, 1)),
            "shape": np.zeros((count, p, DEGREE)),
        } | self._if_adjusted(np.zeros((count, p, len(self.adjusters))))

    def _if_adjusted(self, effect: np.ndarray) -> Arrays:
        return {"effect": effect} if self.adjusters else {}

    @cached_property
    def _free(self) -> dict[str, np.ndarray]:
        """For each array, which of a component's entries are parameters.

        The traits can be rotated freely, so a triangle of the loadings is not.
        """
        triangle = (self.loads.cumsum()[:, None] > np.arange(self.q)) & self.loads[:, None]
        return {
            "mean": np.ones(len(self.items), dtype=bool),
            "variance": self.has_variance,
            "loading": triangle,
            "trait_mean": np.full(self.q, "trait_mean" in self.differing),
            "trait_log_variance": np.array(["trait_log_variance" in self.differing]),
            "shape": np.array([item.degree for item in self.items])[:, None] > np.arange(DEGREE),
        } | self._if_adjusted(np.ones((len(self.items), len(self.adjusters)), dtype=bool))

    @property
    def n_parameters(self) -> int:
        """The first component's traits are the reference for the others'."""
        return sum(
            int(free.sum()) * (self.copies(name not in self.differing) - name.startswith("trait"))
            for name, free in self._free.items()
        )

    @property
    def n_transform_parameters(self) -> int:
        return sum(item.n_fixed for item in self.items)

    @property
    def rows_needed(self) -> int:
        needs = {"mean": 2, "trait_mean": 2, "variance": 5, "loading": 5 + 2 * self.q}
        return max((needs.get(name, 0) for name in self.differing), default=0)

    @property
    def width(self) -> int:
        most = max((item.n_segments for item in self.items), default=0)
        return layout.state_size(self.q) + 6 * len(self.items) + most

    def parameters(self) -> Iterator[Parameter]:
        for name, free in self._free.items():
            title, of_traits = name.replace("_", " "), name.startswith("trait")
            title = f"latent {name}" if name in ("mean", "variance") else title
            for component, slots in self.slots_of(name, name not in self.differing):
                for index in np.argwhere(free).tolist() if component or not of_traits else ():
                    item = None if of_traits else self.items[index[0]]
                    number = f"{'term' if name == 'shape' else 'trait'} {index[-1] + 1}"
                    numbered = name in ("loading", "trait_mean", "shape")
                    words = [item.level if item else "", number if numbered else ""]
                    label, level = item.column.label if item else "", ", ".join(filter(None, words))
                    places = tuple(np.moveaxis(slots, 0, -1)[tuple(index)])
                    found = Parameter(
                        title, self.constraints[name], component, label, level, places
                    )
                    yield replace(found, adjuster=index[-1]) if name == "effect" else found

    def gradient(self, params: Arrays, stats: np.ndarray) -> Arrays:
        p, q, count = len(self.items), self.q, self.n_components
        size = layout.component_stats(p, q)
        sums, shape = stats[: count * size].reshape(count, size), np.zeros((count, p, DEGREE))
        by_item = sums[:, : size - q - 2].reshape(count, p, LOADING + q)
        shape[0] = stats[count * size :][: p * DEGREE].reshape(p, DEGREE)
        effect = np.zeros((count, p, len(self.adjusters)))
        effect[0].flat = stats[count * size + p * DEGREE :][: effect[0].size]
        return {
            "mean": by_item[..., MEAN],
            "variance": by_item[..., VARIANCE],
            "loading": by_item[..., LOADING:],
            "trait_mean": sums[:, -q - 2 : -2],
            "trait_log_variance": sums[:, -2:-1],
            "shape": shape,
        } | self._if_adjusted(effect)

    def prior_gradient(self, params: Arrays, row_weight: float) -> Arrays:
        variance = params["variance"]
        slopes = {
            name: -steps.PRECISIONS[name] * params[name] for name in params if name != "variance"
        }
        slopes["variance"] = (steps.PRIOR_VARIANCE / variance - 1) / (2 * variance)
        return {
            name: slope * row_weight / (1 if name in self.differing else self.n_components)
            for name, slope in slopes.items()
        }

    def latent_moments(self, params: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """The items' latent means, (components, items), and the factors of their covariances."""
        means = params["mean"] + np.einsum("kjr,kr->kj", params["loading"], params["trait_mean"])
        return means, params["loading"] * np.exp(params["trait_log_variance"] / 2)[..., None]

    def marginal(self, params: Arrays, column: Column) -> Distribution:
        (means, factors), at = self.latent_moments(params), self._items_of[column]
        means, factors, variances = (
            means[:, at, None],
            factors[:, at],
            params["variance"][:, at, None],
        )
        if column.has_levels and len(at) > 1:
            # The levels' items depend on each other through the traits, so average over those.
            traits = np.random.default_rng(0).standard_normal((self.q, _TRAIT_DRAWS // 2))
            means = means + factors @ np.hstack([traits, -traits])
            levels = self._level_probabilities(params, column, means, np.sqrt(variances))
            return Levels(levels.mean(axis=2, keepdims=True))
        spreads = np.sqrt(variances + (factors**2).sum(axis=2, keepdims=True))
        return self._distribution(params, column, means, spreads)

    def conditional(
        self, params: Arrays, table: Table, scratch: Callable[[], np.ndarray]
    ) -> dict[Column, Distribution]:
        q, count = self.q, self.n_components
        if not q and not self.adjusters:
            return super().conditional(params, table, scratch)
        states = self._states(scratch, table.n_rows)
        loading = params["loading"]
        means = params["mean"][..., None] + loading @ states[:, :q]
        means += self.at_rows(params, table).get("shift", 0.0)
        squares = (loading[..., None] * loading[:, :, None]).reshape(count, len(self.items), q * q)
        spreads = np.sqrt(params["variance"][..., None] + np.maximum(squares @ states[:, q:], 0))
        return {
            column: self._distribution(params, column, means[:, at], spreads[:, at])
            for column, at in self._items_of.items()
        }

    def _states(self, scratch: Callable[[], np.ndarray], n_rows: int) -> np.ndarray:
        """(components, q + q², rows): the traits' mean and covariance given each row."""
        shape = self.n_components, layout.state_size(self.q)
        if not self.q:
            return np.empty((*shape, n_rows))
        blocks = scratch().reshape(-1, *shape, BLOCK)
        return np.moveaxis(blocks, 0, 2).reshape(*shape, -1)[..., :n_rows]

    def at_rows(self, params: Arrays, table: Table) -> Arrays:
        """With "shift", (items, rows), which the adjusters add to the latent means."""
        return (
            params | {"shift": params["effect"][0] @ table.adjuster_terms}
            if self.adjusters
            else params
        )

    def _knots(self, params: Arrays, j: int) -> np.ndarray:
        return self.items[j].knots(params["shape"][0, j])

    def _level_probabilities(
        self, params: Arrays, column: Column, means: np.ndarray, spreads: np.ndarray
    ) -> np.ndarray:
        """(components, levels, rows), from the column's items' (components, items, rows)."""
        probabilities = np.ones((self.n_components, 1, 1))
        for at, j in enumerate(self._items_of[column]):
            lookup = self.items[j].lookup
            mass = segment_probabilities(self._knots(params, j), means[:, at], spreads[:, at])
            probabilities = probabilities * np.where(lookup[:, None] < 0, 1.0, mass[:, lookup])
        return probabilities

    def _distribution(
        self, params: Arrays, column: Column, means: np.ndarray, spreads: np.ndarray
    ) -> Any:
        if column.has_levels:
            return Levels(self._level_probabilities(params, column, means, spreads))
        *spiked, j = self._items_of[column]
        spike = np.zeros((self.n_components, 1))
        for first in spiked:
            spike = ndtr(self._knots(params, first)[1] - means[:, 0])
        knots = tuple(self._knots(params, j))
        return Graded(self.items[j], knots, means[:, -1], spreads[:, -1], spike)

    def draw(
        self, params: Arrays, components: np.ndarray, rng: np.random.Generator
    ) -> dict[Column, np.ndarray]:
        spreads = np.exp(params["trait_log_variance"] / 2)[components]
        noise = rng.standard_normal((len(components), self.q))
        return self._draw_at(
            params, params["trait_mean"][components] + spreads * noise, components, rng
        )

    def draw_given(
        self,
        params: Arrays,
        scratch: Callable[[], np.ndarray],
        components: np.ndarray,
        rng: np.random.Generator,
    ) -> dict[Column, np.ndarray]:
        q, n_rows = self.q, len(components)
        if not q:
            return self.draw(params, components, rng)
        states = self._states(scratch, n_rows)[components, :, np.arange(n_rows)]
        roots = np.linalg.cholesky(states[:, q:].reshape(-1, q, q) + 1e-10 * np.eye(q))
        traits = states[:, :q] + np.einsum("irc,ic->ir", roots, rng.standard_normal((n_rows, q)))
        return self._draw_at(params, traits, components, rng)

    def _draw_at(
        self, params: Arrays, traits: np.ndarray, components: np.ndarray, rng: np.random.Generator
    ) -> dict[Column, np.ndarray]:
        n_rows, drawn = len(components), {}
        for column, at in self._items_of.items():
            centers = params["mean"][:, at][components]
            centers += np.einsum("ijr,ir->ij", params["loading"][:, at][components], traits)
            centers += params["shift"][at].T if "shift" in params else 0.0
            latent = rng.normal(centers, np.sqrt(params["variance"][:, at])[components])
            if not column.has_levels:
                graded: Any = self.marginal(params, column)
                if len(at) > 1:
                    spike = ndtr(self._knots(params, at[0])[1] - centers[:, 0])
                    graded = replace(graded, spike=np.tile(spike, (self.n_components, 1)))
                drawn[column] = graded.observed(latent[:, -1], components, rng)
                continue
            # Going through the items in reverse leaves each row at the first that it says yes to.
            codes = np.full(n_rows, self.items[at[-1]].lookup.tolist().index(0) if at else 0)
            for z, j in zip(latent.T[::-1], at[::-1], strict=True):
                lookup, segments = (
                    self.items[j].lookup,
                    self._knots(params, j)[1:-1].searchsorted(z),
                )
                levels = (lookup == np.arange(lookup.max() + 1)[:, None]).argmax(axis=1)
                codes = np.where(segments > 0, levels[segments], codes)
            drawn[column] = codes
        return drawn

    def start_features(self, table: Table) -> Features:
        scores = np.array([item.scores(table) for item in self.items]).reshape(-1, table.n_rows)
        return Features(scores, [item.regression(table) for item in self.items if self.adjusters])

    def start_params(self, features: Features, posterior: np.ndarray) -> Arrays:
        params = starting_params(
            self._template, features.scores, posterior, self.differing, self.items
        )
        for j, (intercept, effects, spread) in enumerate(features.regressions):
            params["mean"][:, j] = intercept + spread * params["mean"][:, j]
            params["loading"][:, j] *= spread
            params["variance"][:, j] *= spread**2
            params["effect"][:, j] = effects
        return params
