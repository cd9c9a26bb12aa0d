"""The distribution of one column in standard units, given a component and maybe a row."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from multimix.data.columns import Column

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_NODE_WEIGHTS /= _NODE_WEIGHTS.sum()
_MOST_INDICATORS = 15
Function = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Distribution(ABC):
    """Fields end in an axis of rows, of length 1 if no row is given.

    Results have the shape (components, rows), or (components, points) if no row is given.
    """

    @abstractmethod
    def expect(self, function: Function) -> np.ndarray: ...

    @abstractmethod
    def log_density(self, z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def cdf(self, z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def quantile(self, probabilities: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...

    def at(self, rows: np.ndarray) -> Self:
        arrays = ((field.name, getattr(self, field.name)) for field in fields(self))
        by_row = {n: a for n, a in arrays if isinstance(a, np.ndarray) and a.shape[-1] > 1}
        return replace(self, **{name: array[..., rows] for name, array in by_row.items()})

    def mean(self) -> np.ndarray:
        return self.expect(lambda z: z)

    def variance(self) -> np.ndarray:
        return self.expect(np.square) - self.mean() ** 2

    def grid(self, points: int = 81) -> np.ndarray:
        """Values that resolve every component, however narrow."""
        return np.unique(self.mean() + np.sqrt(self.variance()) * np.linspace(-5, 5, points))

    def bin_probabilities(self, edges: np.ndarray) -> np.ndarray:
        """(components, edges + 1), the outer bins open-ended."""
        return np.maximum(np.diff(self.cdf(edges), prepend=0, append=1, axis=1), 0)

    def pooled(self, shares: np.ndarray) -> "Distribution":
        """A mixture of the components for each row of `shares`, (clusters, components)."""
        return Pooled(self, shares)

    def expected(self, posterior: np.ndarray, column: Column) -> np.ndarray:
        """Each row's mean in the user's units, given its (components, rows) probabilities."""
        linear = column.variable.transform == "none"
        means = column.decode(self.mean()) if linear else self.expect(column.decode)
        return (posterior * means).sum(axis=0)

    def residuals(
        self, given: Any, values: np.ndarray, missing: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """(components, features, rows): each value, or its mean `given` its row, less this mean."""
        mean, rows = self.mean(), np.flatnonzero(missing)
        residuals = values - mean
        residuals[:, rows] = given.at(rows).mean() - mean
        return residuals[:, None]


@dataclass(frozen=True)
class Levels(Distribution):
    """A categorical column, whose values are the codes of its levels."""

    probabilities: np.ndarray  # (components, levels, rows or 1)

    @property
    def _codes(self) -> np.ndarray:
        return np.arange(self.probabilities.shape[1])

    def expect(self, function: Function) -> np.ndarray:
        return np.einsum("klr,l->kr", self.probabilities, function(self._codes))

    def log_density(self, z: np.ndarray) -> np.ndarray:
        return np.log((self.probabilities * (self._codes[:, None] == z)).sum(axis=1))

    def cdf(self, z: np.ndarray) -> np.ndarray:
        return (self.probabilities * (self._codes[:, None] <= z)).sum(axis=1)

    def quantile(self, probabilities: np.ndarray) -> np.ndarray:
        return (self.probabilities.cumsum(axis=1)[:, :-1] < probabilities).sum(axis=1)

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return choose(of_component(self.probabilities, components), rng)

    def grid(self, points: int = 81) -> np.ndarray:
        return self._codes[1:] - 0.5

    def pooled(self, shares: np.ndarray) -> "Levels":
        return Levels(np.einsum("ck,klr->clr", shares, self.probabilities))

    def expected(self, posterior: np.ndarray, column: Column) -> np.ndarray:
        """(levels, rows) of probabilities."""
        return (posterior[:, None] * self.probabilities).sum(axis=0)

    def residuals(
        self, given: Any, values: np.ndarray, missing: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """The features are indicators of the commonest levels."""
        commonest = np.argsort(-(weights @ self.probabilities[..., 0]), kind="stable")
        kept = commonest[: max(1, min(len(commonest) - 1, _MOST_INDICATORS))]
        expected = np.where(missing, given.probabilities[:, kept], values == kept[:, None])
        return expected - self.probabilities[:, kept]


@dataclass(frozen=True)
class NormalMixture(Distribution):
    """One normal per level of a location cell; a single one otherwise."""

    weights: np.ndarray  # (components, levels, rows or 1)
    means: np.ndarray  # (components, levels, rows or 1)
    variances: np.ndarray  # (components, 1, rows or 1)

    def mean(self) -> np.ndarray:
        return (self.weights * self.means).sum(axis=1)

    def variance(self) -> np.ndarray:
        between = (self.means - self.mean()[:, None]) ** 2
        return (self.weights * (self.variances + between)).sum(axis=1)

    def expect(self, function: Function) -> np.ndarray:
        spread = np.sqrt(self.variances)
        at_nodes = (function(self.means + node * spread) for node in _NODES)
        expected = sum(w * value for w, value in zip(_NODE_WEIGHTS, at_nodes, strict=True))
        return (self.weights * expected).sum(axis=1)

    def log_density(self, z: np.ndarray) -> np.ndarray:
        each = -0.5 * ((z - self.means) ** 2 / self.variances + np.log(2 * np.pi * self.variances))
        return np.logaddexp.reduce(np.log(self.weights) + each, axis=1)

    def cdf(self, z: np.ndarray) -> np.ndarray:
        z = z[:, None] if z.ndim == 2 else z
        return (self.weights * ndtr((z - self.means) / np.sqrt(self.variances))).sum(axis=1)

    def quantile(self, probabilities: np.ndarray) -> np.ndarray:
        by_level = self.means + np.sqrt(self.variances) * ndtri(probabilities)
        return bisect(self.cdf, probabilities, by_level.min(axis=1), by_level.max(axis=1))

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        levels = choose(of_component(self.weights, components), rng)
        means = of_component(self.means, components)[levels, np.arange(len(components))]
        return rng.normal(means, np.sqrt(of_component(self.variances, components)[0]))


@dataclass(frozen=True)
class Counts(Distribution):
    """Whole numbers from zero, under one of SciPy's discrete distributions."""

    law: Any  # such as `scipy.stats.poisson`
    arguments: tuple[np.ndarray, ...]  # each (components, 1)

    def mean(self) -> np.ndarray:
        return self.law.mean(*self.arguments)

    def variance(self) -> np.ndarray:
        return self.law.var(*self.arguments)

    def expect(self, function: Function) -> np.ndarray:
        counts = np.arange(self.quantile(np.array([1 - 1e-12])).max() + 1)
        return (np.exp(self.log_density(counts)) @ function(counts))[:, None]

    def log_density(self, z: np.ndarray) -> np.ndarray:
        """Between counts, that of the nearest one."""
        return self.law.logpmf(np.maximum(z, 0).round(), *self.arguments)

    def cdf(self, z: np.ndarray) -> np.ndarray:
        return self.law.cdf(z, *self.arguments)

    def quantile(self, probabilities: np.ndarray) -> np.ndarray:
        return self.law.ppf(probabilities, *self.arguments)

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        arguments = (argument[components, 0] for argument in self.arguments)
        return self.law.rvs(*arguments, size=len(components), random_state=rng).astype(float)


@dataclass(frozen=True)
class Pooled(Distribution):
    """A column's distribution in each cluster, where a cluster may be several components."""

    by_component: Distribution
    shares: np.ndarray  # (clusters, components); each row sums to one

    def expect(self, function: Function) -> np.ndarray:
        return self.shares @ self.by_component.expect(function)

    def log_density(self, z: np.ndarray) -> np.ndarray:
        return logsumexp(self.by_component.log_density(z)[None], 1, self.shares[..., None])

    def cdf(self, z: np.ndarray) -> np.ndarray:
        return self.shares @ self.by_component.cdf(z)

    def quantile(self, probabilities: np.ndarray) -> np.ndarray:
        def cdf(z: np.ndarray) -> np.ndarray:
            return np.array([self.cdf(points)[k] for k, points in enumerate(z)])

        each, ones = self.by_component.quantile(probabilities), np.ones((len(self.shares), 1))
        return bisect(cdf, probabilities, ones * each.min(axis=0), ones * each.max(axis=0))

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.by_component.draw(choose_by_component(self.shares, components, rng), rng)

    def grid(self, points: int = 81) -> np.ndarray:
        return self.by_component.grid(points)


def bisect(cdf: Function, targets: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The smallest values between `low` and `high` at which `cdf` reaches `targets`."""
    for _ in range(60 if (low < high).any() else 0):
        middle = (low + high) / 2
        below = cdf(middle) < targets
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return high.round(12)


def of_component(array: np.ndarray, components: np.ndarray) -> np.ndarray:
    """From (components, any, rows or 1), each row's entries for its component: (any, rows)."""
    rows = np.arange(len(components)) if array.shape[-1] > 1 else 0
    return array[components, :, rows].T


def choose(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One draw per row from (outcomes, rows)."""
    cumulative = probabilities.cumsum(axis=0)
    return (cumulative[:-1] < rng.random(cumulative.shape[1]) * cumulative[-1]).sum(axis=0)


def choose_by_component(
    probabilities: np.ndarray, components: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One draw per row from its component's row of (components, outcomes)."""
    n_outcomes = probabilities.shape[1]
    # Laid end to end, component k's outcomes share out the interval from k to k + 1.
    drawn = probabilities.cumsum().searchsorted(components + rng.random(len(components)))
    return (drawn - components * n_outcomes).clip(0, n_outcomes - 1)
