"""The distribution of a column on its grid, when its latent value is normal."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from multimix.cells.distributions import Distribution, Function, bisect, of_component
from multimix.cells.latent.items import Item
from multimix.data.columns import Column


def segment_probabilities(knots: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """(components, segments, rows), from (components, rows)."""
    return np.diff(ndtr((knots[:, None] - mean[:, None]) / sd[:, None]), axis=1)


@dataclass(frozen=True)
class Graded(Distribution):
    item: Item
    knots: tuple[float, ...]
    center: np.ndarray  # (components, rows or 1), of the latent value
    spread: np.ndarray  # (components, rows or 1)
    spike: np.ndarray  # (components, rows or 1): the chance of the segment that the item leaves out

    @property
    def _segments(self) -> np.ndarray:
        """The column's segment for each of the item's."""
        return np.flatnonzero(self.item.lookup >= 0)

    @property
    def _spike_position(self) -> float:
        return float(self.item.lookup.argmin() + 0.5)

    def _position(self, z: np.ndarray, outer_fraction: np.ndarray) -> np.ndarray:
        """Where latent values lie on the grid. In an open segment they do not say how far."""
        knots = np.array(self.knots)
        s = (knots.searchsorted(z, side="right") - 1).clip(0, len(knots) - 2)
        fraction = ((z - knots[s]) / (knots[s + 1] - knots[s])).clip(0, 1 - 1e-12)
        open_ended = np.where(self._is_tied[s], 0.5, outer_fraction)
        return self._segments[s] + np.where(self.item.exact[s], fraction, open_ended)

    @property
    def _is_tied(self) -> np.ndarray:
        return self.item.column.transform.is_tied[self._segments]  # type: ignore[union-attr]

    def expect(self, function: Function) -> np.ndarray:
        """Each segment counts at its mean latent value."""
        knots, exact = np.array(self.knots)[:, None], self.item.exact
        center, spread = self.center[:, None], self.spread[:, None]
        scores = (knots - center) / spread
        mass = np.diff(ndtr(scores), axis=1)
        rest = np.einsum("ksr,s->kr", mass[:, ~exact], function(self._segments[~exact] + 0.5))
        if exact.any():
            falls, mass = -np.diff(np.exp(-0.5 * scores**2), axis=1)[:, exact], mass[:, exact]
            means = center + spread / np.sqrt(2 * np.pi) * falls / np.maximum(mass, 1e-300)
            within = ((means - knots[:-1][exact]) / np.diff(knots, axis=0)[exact]).clip(
                0, 1 - 1e-12
            )
            rest += (mass * function(self._segments[exact, None] + within)).sum(axis=1)
        return (1 - self.spike) * rest + self.spike * function(np.array([self._spike_position]))

    def expected(self, posterior: np.ndarray, column: Column) -> np.ndarray:
        """Only where a row may belong to a component, since each segment costs a normal tail."""
        components, rows = np.nonzero(posterior > 1e-9)
        pairs: dict[str, Any] = {
            name: np.broadcast_to(getattr(self, name), posterior.shape)[None, components, rows]
            for name in ("center", "spread", "spike")
        }
        means = replace(self, **pairs).expect(column.decode)[0]
        weights = posterior[components, rows]
        return np.bincount(rows, weights * means, posterior.shape[1]) / np.bincount(
            rows, weights, posterior.shape[1]
        )

    def cdf(self, z: np.ndarray) -> np.ndarray:
        knots, segments = np.array(self.knots), self._segments
        s = (segments.searchsorted(z, side="right") - 1).clip(0)
        fraction = (z - segments[s]).clip(0, 1)
        low, high = (ndtr((knots[at] - self.center) / self.spread) for at in (s, s + 1))
        exact = ndtr((knots[s] + fraction * (knots[s + 1] - knots[s]) - self.center) / self.spread)
        fraction = np.where(self._is_tied[s], fraction >= 0.5, fraction)
        rest = np.where(self.item.exact[s], exact, low + fraction * (high - low))
        return (1 - self.spike) * rest + self.spike * (z >= self._spike_position)

    def log_density(self, z: np.ndarray) -> np.ndarray:
        """Over a twentieth of a segment, or the whole of a tied one."""
        segment = np.floor(z).clip(0, len(self.item.lookup) - 1)
        whole = self.item.column.transform.is_tied[segment.astype(int)]  # type: ignore[union-attr]
        middle, half = np.where(whole, segment + 0.5, z), np.where(whole, 0.49, 0.025)
        mass = self.cdf(middle + half) - self.cdf(middle - half)
        return np.log(np.maximum(mass, 1e-300) / np.where(whole, 1.0, 0.05))

    def quantile(self, probabilities: np.ndarray) -> np.ndarray:
        low = np.zeros((len(self.center), len(probabilities)))
        return bisect(self.cdf, probabilities, low, low + len(self.item.lookup))

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        center, spread = (
            of_component(a[:, None], components)[0] for a in (self.center, self.spread)
        )
        return self.observed(rng.normal(center, spread), components, rng)

    def observed(
        self, z: np.ndarray, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The positions that are seen, for drawn latent values."""
        spiked = rng.random(len(z)) < of_component(self.spike[:, None], components)[0]
        return np.where(spiked, self._spike_position, self._position(z, rng.random(len(z))))

    def grid(self, points: int = 81) -> np.ndarray:
        return np.arange(1.0, len(self.item.lookup))
