"""A modelled column: its kind, and how its values map to what the kernels read."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from multimix.base.errors import DataError, quoted, warn
from multimix.base.levels import level_key, level_text
from multimix.data.grid import Grid
from multimix.data.source import RawColumn
from multimix.data.transforms import Transform

_SCALE_SAMPLE = 20_000
_SMALLEST_SPREAD = 1e-4  # of the robust scale

Kind = Literal["nominal", "ordered", "measured", "counted"]


class Variable(NamedTuple):
    """A column on one scale, as a model's spec names it."""

    name: Hashable
    transform: str | Transform = "none"


@dataclass(frozen=True, eq=False)
class Categorical:
    has_levels: ClassVar[bool] = True
    kind: ClassVar[Kind] = "nominal"

    name: Hashable
    position: int  # its row in Table.codes
    levels: tuple[Any, ...]
    ordered: bool | None = False  # None for whole numbers, which may be a scale or mere codes
    shares: tuple[float, ...] = ()  # of the levels; measured only for a latent cell

    @property
    def label(self) -> str:
        return str(self.name)

    @cached_property
    def variable(self) -> Variable:
        return Variable(self.name)

    @cached_property
    def _code_of(self) -> dict[str, int]:
        texts = [level_text(level) for level in self.levels]
        folded = {level_key(text): code for code, text in enumerate(texts)}
        return folded | {text: code for code, text in enumerate(texts)}

    def code(self, text: str, labels: Mapping[str, str]) -> int:
        """A level may be written as its code or as its label, by the training file's `labels`."""
        known = self._code_of
        if text in known:
            return known[text]
        others = [labels.get(text), *(code for code, label in labels.items() if label == text)]
        return next((known[other] for other in (level_key(text), *others) if other in known), -1)

    def encode(self, raw: RawColumn, labels: Mapping[str, str]) -> np.ndarray:
        """Level numbers, with -1 for a missing value or a level not seen in training."""
        codes, values = raw.factors
        texts = [level_text(value) for value in values]
        lookup = [self.code(text, labels) for text in texts]
        encoded = np.array([*lookup, -1], dtype=np.int16).take(codes)
        if -1 in lookup:
            count = np.count_nonzero((encoded < 0) & (codes >= 0))
            unseen = [text for text, code in zip(texts, lookup, strict=True) if code < 0]
            warn(
                f"Column {self.label!r}: {count} value(s) with a level unseen in training "
                f"({quoted(unseen)}) count as missing."
            )
        return encoded

    def decode(self, codes: np.ndarray) -> np.ndarray:
        same_type = len({type(level) for level in self.levels}) == 1
        text = any(isinstance(level, str) for level in self.levels)
        return np.array(self.levels, dtype=None if same_type and not text else object)[codes]


@dataclass(frozen=True, eq=False)
class Numeric:
    """The kernels see `(transform(x) - center) / scale`."""

    has_levels: ClassVar[bool] = False

    name: Hashable
    position: int  # its row in Table.values
    center: float = 0.0
    scale: float = 1.0
    resolution: float = 0.0  # the smallest step between transformed values
    transform: Transform | Grid | None = None
    kind: Kind = "measured"  # counts, and ordered columns on their grid, are not centered or scaled
    bounds: tuple[float, float] | None = None  # of imputed values, in the user's units

    @staticmethod
    def measure(
        name: Hashable, position: int, x: np.ndarray, transform: Transform | None = None
    ) -> "Numeric | None":
        """Find a column's robust center and scale. None if it has fewer than two values."""
        if transform is not None:
            transform = transform.fitted(x, name)
        # Distinct values, so that repeating rows and weighting them come to the same thing.
        distinct = _distinct(x[:: max(1, len(x) // _SCALE_SAMPLE)])
        if len(distinct) < 100 and len(x) >= 2 * _SCALE_SAMPLE:
            distinct = _distinct(x)
        if len(distinct) and not (np.isfinite(distinct[0]) and np.isfinite(distinct[-1])):
            row = np.isinf(x).argmax() + 1
            raise DataError(f"Column {str(name)!r} holds an infinite value in row {row}.")
        if transform is not None:
            distinct = _distinct(transform.forward(distinct))
        last = len(distinct) - 1
        if last < 1:
            return None
        quarter = (last + 1) // 4
        # Not the median, which is one row's value, and would be saved with the model.
        center = distinct[quarter : last + 1 - quarter].sum() / (last + 1 - 2 * quarter)
        scale = (distinct[last - quarter] - distinct[quarter]) / 1.349
        steps = distinct[1:] - distinct[:-1]
        # Steps of rounding-error size, as between 0.3 and 0.1 + 0.2, are not a resolution.
        resolution = steps.min(where=steps > 1e-9 * scale, initial=scale * 1.349)
        return Numeric(name, position, float(center), float(scale), float(resolution), transform)

    @property
    def label(self) -> str:
        return str(self.name) if self.transform is None else self.transform.label(self.name)

    @cached_property
    def variable(self) -> Variable:
        return Variable(self.name, "none" if self.transform is None else self.transform.key)

    @property
    def variance_floor(self) -> float:
        """In standard units: the variance of rounding to the resolution, or a sliver of scale."""
        return max((self.resolution / self.scale) ** 2 / 12, _SMALLEST_SPREAD**2)

    def encode(self, x: np.ndarray) -> np.ndarray:
        y = x if self.transform is None else self.transform.forward(x)
        return (y - self.center) / self.scale

    def decode(self, z: np.ndarray) -> np.ndarray:
        y = z * self.scale + self.center
        return y if self.transform is None else self.transform.inverse(y)

    def log_jacobian(self, z: Any) -> Any:
        """Add this to a log-density of `z` to have it in the user's units. 0 where missing."""
        slope: Any = -math.log(self.scale)
        if self.transform is not None:
            slope += self.transform.log_slope(z * self.scale + self.center)
        return slope if isinstance(z, float) else np.where(np.isnan(z), 0.0, slope)


Column = Categorical | Numeric


def _distinct(x: np.ndarray) -> np.ndarray:
    ordered = np.array(x, dtype=float)
    ordered.sort()
    ordered = ordered[: ordered.searchsorted(np.nan)]
    is_new = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
    return ordered[is_new]
