"""Increasing maps from a column's own units to the scale on which it is modelled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from multimix.base.errors import DataError


@dataclass(frozen=True)
class Transform:
    """`sign * distance ** power`, where `distance = sign * (x - origin)`; power 0 is the log.

    `nearest` is the smallest positive distance in the training data, rounded down to a power of
    two so that it gives no value away. It stands in where the map or its slope is not finite.
    """

    power: float
    origin: float = 0.0
    sign: float = 1.0
    nearest: float = 1.0

    @staticmethod
    def parse(spec: "str | Mapping[str, Any] | Transform | None") -> "Transform | None":
        if spec is None or isinstance(spec, Transform):
            return spec
        if isinstance(spec, Mapping):
            return Transform(**spec)
        if spec not in NAMED:
            raise DataError(f"Unknown transform {spec!r}. Choose from {', '.join(NAMED)}.")
        return NAMED[spec]

    @property
    def spec(self) -> str | dict[str, float]:
        """What `parse` takes to make this transform."""
        for name, known in NAMED.items():
            if known == replace(self, nearest=1.0):
                return name
        return {"power": self.power, "origin": self.origin, "sign": self.sign}

    @cached_property
    def key(self) -> "str | Transform":
        """Its name, or else itself without what was measured on the training data."""
        return self.spec if isinstance(self.spec, str) else replace(self, nearest=1.0)

    @cached_property
    def n_parameters(self) -> int:
        """A transform without a name had its power and origin fitted to the data."""
        return 0 if isinstance(self.spec, str) else 2

    def label(self, column: object) -> str:
        if isinstance(self.spec, str):
            return f"{self.spec}({column})"
        if self.sign < 0:
            minus, inner = "-", f"{self.origin:.4g} - {column}"
        else:
            minus, inner = "", f"{column} {'-' if self.origin > 0 else '+'} {abs(self.origin):.4g}"
        return f"{minus}log({inner})" if self.power == 0 else f"{minus}({inner})^{self.power:.3g}"

    def distance(self, x: np.ndarray) -> np.ndarray:
        return self.sign * (x - self.origin)

    def outside(self, x: np.ndarray) -> np.ndarray:
        return self.distance(x) <= 0 if self.power == 0 else self.distance(x) < 0

    def fitted(self, x: np.ndarray, column: object) -> "Transform":
        outside = self.outside(x)
        if outside.any():
            raise DataError(
                f"Column {str(column)!r} holds {x[outside][0]:g}, where {self.label(column)} is "
                "undefined. 'sqrt' and 'log1p' take zeros; nothing takes negative values."
            )
        distance = self.distance(x)
        smallest = np.min(distance, where=distance > 0, initial=1e300)
        return replace(self, nearest=float(2 ** np.floor(np.log2(smallest))))

    def forward(self, x: np.ndarray) -> np.ndarray:
        distance = self.distance(x)
        if self.power == 0:
            return self.sign * np.log(np.where(distance <= 0, self.nearest, distance))
        return self.sign * np.maximum(distance, 0) ** self.power

    def inverse(self, y: np.ndarray) -> np.ndarray:
        y = self.sign * y
        if self.power == 0:
            return self.origin + self.sign * np.exp(np.minimum(y, 700))
        return self.origin + self.sign * np.maximum(y, 0) ** (1 / self.power)

    def log_slope(self, y: np.ndarray) -> np.ndarray:
        """The log of the Jacobian at transformed values `y`."""
        y = self.sign * y
        if self.power == 0:
            return -y
        # The slope at zero is infinite: use that of the chord to the nearest positive value.
        chord = (self.power - 1) * np.log(self.nearest)
        at_zero = y < 1e-6 * self.nearest**self.power
        tangent = np.log(self.power) + (1 - 1 / self.power) * np.log(np.where(at_zero, 1.0, y))
        return np.where(at_zero, chord, tangent)


NAMED: dict[str, Transform | None] = {
    "none": None,
    "sqrt": Transform(0.5),
    "log": Transform(0.0),
    "log1p": Transform(0.0, origin=-1.0),
}
