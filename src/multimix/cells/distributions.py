"""The distribution of one numeric column in standard units, given a cluster and maybe a row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import ndtr

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_NODE_WEIGHTS /= _NODE_WEIGHTS.sum()


class Distribution(Protocol):
    """Its results have the shape (clusters, rows), or (clusters, 1) if no row is given."""

    def at(self, rows: np.ndarray) -> "Distribution": ...
    def mean(self) -> np.ndarray: ...
    def variance(self) -> np.ndarray: ...
    def expect(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray: ...
    def log_density(self, z: np.ndarray) -> np.ndarray: ...
    def cdf(self, z: np.ndarray) -> np.ndarray: ...
    def draw(self, clusters: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...


@dataclass(frozen=True)
class NormalMixture:
    """One normal per level of a location cell; a single one otherwise."""

    weights: np.ndarray  # (clusters, levels, rows or 1)
    means: np.ndarray  # (clusters, levels, rows or 1)
    variances: np.ndarray  # (clusters, 1, rows or 1)

    def at(self, rows: np.ndarray) -> "NormalMixture":
        arrays = (self.weights, self.means, self.variances)
        return NormalMixture(*(a[..., rows] if a.shape[-1] > 1 else a for a in arrays))

    def mean(self) -> np.ndarray:
        return (self.weights * self.means).sum(axis=1)

    def variance(self) -> np.ndarray:
        between = (self.means - self.mean()[:, None]) ** 2
        return (self.weights * (self.variances + between)).sum(axis=1)

    def expect(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        spread = np.sqrt(self.variances)
        at_nodes = (function(self.means + node * spread) for node in _NODES)
        expected = sum(w * value for w, value in zip(_NODE_WEIGHTS, at_nodes, strict=True))
        return (self.weights * expected).sum(axis=1)

    def log_density(self, z: np.ndarray) -> np.ndarray:
        each = -0.5 * ((z - self.means) ** 2 / self.variances + np.log(2 * np.pi * self.variances))
        return np.logaddexp.reduce(np.log(self.weights) + each, axis=1)

    def cdf(self, z: np.ndarray) -> np.ndarray:
        return (self.weights * ndtr((z - self.means) / np.sqrt(self.variances))).sum(axis=1)

    def draw(self, clusters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        levels = choose(own_cluster(self.weights, clusters), rng)
        means = own_cluster(self.means, clusters)[levels, np.arange(len(clusters))]
        return rng.normal(means, np.sqrt(own_cluster(self.variances, clusters)[0]))


def own_cluster(array: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """From (clusters, any, rows or 1), each row's entries for its own cluster: (any, rows)."""
    rows = np.arange(len(clusters)) if array.shape[-1] > 1 else 0
    return array[clusters, :, rows].T


def choose(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One draw per row from (outcomes, rows)."""
    cumulative = probabilities.cumsum(axis=0)
    return (cumulative[:-1] < rng.random(cumulative.shape[1]) * cumulative[-1]).sum(axis=0)


def choose_by_cluster(
    probabilities: np.ndarray, clusters: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One draw per row from its cluster's row of (clusters, outcomes)."""
    n_outcomes = probabilities.shape[1]
    # Laid end to end, cluster k's outcomes share out the interval from k to k + 1.
    drawn = probabilities.cumsum().searchsorted(clusters + rng.random(len(clusters)))
    return (drawn - clusters * n_outcomes).clip(0, n_outcomes - 1)
