"""What a cell family must provide. To add one, subclass `Cell` in a new file in this folder."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from multimix.cells.distributions import Distribution
from multimix.data.columns import Categorical, Column, Numeric
from multimix.data.table import Table
from multimix.kernels.caching import Kernel

Sharing = Literal["none", "covariance", "all"]
Arrays = dict[str, np.ndarray]
_POSITIVE = ("probability", "variance", "rate")


class Layout(NamedTuple):
    """A cell's inputs to its kernels, and the sizes of the buffers that they need."""

    spec: Sequence[int]
    constants: Sequence[float]
    derived: int
    scratch: int
    stats: int


@dataclass(frozen=True)
class Parameter:
    """One reported number: `offset + scale * params[slots[0]]`."""

    name: str  # "probability", "variance" and "rate" are positive
    cluster: int | None  # None where all clusters share it
    column: str
    level: str
    slots: tuple[int, ...]  # every place in the cell's parameters that holds it
    offset: float = 0.0
    scale: float = 1.0
    simplex: int | None = None  # probabilities with the same number here sum to one


class Part(ABC):
    """One factor of a cluster's density, with its kernels: a cell, or the membership model."""

    kernels: ClassVar[tuple[Kernel, Kernel, Kernel, Kernel]]  # see kernels/protocol.py
    closed_form = True  # whether, given responsibilities, one M-step is exact
    n_clusters: int

    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def initial(self) -> Arrays:
        """Neutral parameters by name, clusters first. This fixes their shapes and order."""

    @property
    @abstractmethod
    def n_parameters(self) -> int: ...

    @abstractmethod
    def parameters(self) -> Iterator[Parameter]: ...

    @abstractmethod
    def gradient(self, params: Arrays, stats: np.ndarray) -> Arrays:
        """The log-likelihood's derivative in each slot, from the statistics of a pass."""

    def natural_scales(self, params: Arrays) -> Arrays:
        """For each slot, roughly how far it can move before the likelihood bends."""
        return {
            name: own if name in _POSITIVE else np.ones_like(own) for name, own in params.items()
        }

    @cached_property
    def _template(self) -> Arrays:
        return self.initial()

    @cached_property
    def start(self) -> np.ndarray:
        return self.pack(self._template)

    @cached_property
    def positive(self) -> np.ndarray:
        """1 for each slot that must stay above zero."""
        flags = {
            name: np.full(a.size, float(name in _POSITIVE)) for name, a in self._template.items()
        }
        return self.pack(flags)

    @cached_property
    def compiled_layout(self) -> tuple[list[int], Layout]:
        return [kernel.compiled().address for kernel in self.kernels], self.layout()

    def pack(self, params: Arrays) -> np.ndarray:
        return np.concatenate([params[name].ravel() for name in self._template])

    def unpack(self, flat: np.ndarray) -> Arrays:
        """Named views of the flat parameters."""
        arrays, at = {}, 0
        for name, template in self._template.items():
            arrays[name] = flat[at : at + template.size].reshape(template.shape)
            at += template.size
        return arrays

    def __getstate__(self) -> dict[str, Any]:
        # Addresses of compiled code mean nothing in another process.
        return {key: value for key, value in vars(self).items() if key != "compiled_layout"}


class Cell(Part):
    """Columns with a joint distribution within each cluster, independent of other cells."""

    family: ClassVar[str]
    automatic: ClassVar[bool] = True  # whether it is used without being asked for by name
    standardized: ClassVar[bool] = True  # whether its numbers are centered and scaled
    sharings: ClassVar[tuple[Sharing, ...]] = ("none", "all")

    def __init__(self, columns: Sequence[Column], n_clusters: int, sharing: Sharing) -> None:
        self.columns = tuple(columns)
        self.numeric = [column for column in columns if isinstance(column, Numeric)]
        self.categorical = [column for column in columns if isinstance(column, Categorical)]
        self.n_clusters = n_clusters
        self.sharing: Sharing = sharing if sharing in self.sharings else "none"

    @staticmethod
    @abstractmethod
    def accepts(n_numeric: int, n_categorical: int) -> bool: ...

    @abstractmethod
    def marginal(self, params: Arrays, column: Column) -> Any:
        """A `Distribution`, or for a categorical column probabilities (clusters, levels, 1)."""

    def conditional(
        self, params: Arrays, table: Table, scratch: Callable[[], np.ndarray]
    ) -> dict[Column, Any]:
        """Like `marginal`, given each row's observed values. Read only where one is missing.

        `scratch()` is what the density kernel leaves behind, (blocks, scratch size).
        """
        return {column: self.marginal(params, column) for column in self.columns}

    def draw(
        self, params: Arrays, clusters: np.ndarray, rng: np.random.Generator
    ) -> dict[Column, np.ndarray]:
        (column,) = self.columns
        distribution: Distribution = self.marginal(params, column)
        return {column: distribution.draw(clusters, rng)}

    def check(self, table: Table, training: bool) -> None:
        """Raise if the table holds values that this family cannot model."""

    def smoothed(self, params: Arrays, sizes: np.ndarray) -> Arrays:
        """The parameters with one pseudo-observation per cluster, for assigning rows."""
        return params

    def untangled(self, params: Arrays, weights: np.ndarray) -> tuple[Arrays, np.ndarray] | None:
        """Where no other cell tells the clusters apart: the most natural of the parameters and
        weights that have this same likelihood. None if there is nothing to choose.
        """
        return None

    def floored(self, params: Arrays) -> list[tuple[int, Numeric]]:
        """The (cluster, column) pairs whose spread rests on the floor."""
        return []

    @property
    def rows_needed(self) -> int:
        """How many rows a cluster needs to have these parameters of its own."""
        return 0

    @property
    def n_combinations(self) -> int:
        return math.prod(len(column.levels) for column in self.categorical)

    @property
    def n_transform_parameters(self) -> int:
        return sum(column.transform.n_parameters for column in self.numeric if column.transform)

    def copies(self, shared: bool) -> int:
        return 1 if shared else self.n_clusters

    def slots_of(self, name: str, shared: bool) -> Iterator[tuple[int | None, np.ndarray]]:
        """For each distinct copy of a parameter array, its cluster and its slots (copies, ...)."""
        slots = self.unpack(np.arange(len(self.start)))[name]
        if shared:
            yield None, slots
        else:
            yield from ((k, slots[k : k + 1]) for k in range(self.n_clusters))

    def level_probabilities(self) -> Iterator[Parameter]:
        """The entries of the array "probability", one per combination of levels."""
        label = " × ".join(column.label for column in self.categorical)
        shape = [len(column.levels) for column in self.categorical]
        for cluster, slots in self.slots_of("probability", self.sharing == "all"):
            flat = slots.reshape(len(slots), -1)
            for at, codes in enumerate(np.ndindex(*shape)):
                pairs = zip(self.categorical, codes, strict=True)
                level = " × ".join(str(column.levels[code]) for column, code in pairs)
                yield Parameter(
                    "probability", cluster, label, level, tuple(flat[:, at]), simplex=flat[0, 0]
                )

    def with_pseudo_observation(self, params: Arrays, sizes: np.ndarray) -> Arrays:
        probability = params["probability"]
        sizes = np.full_like(sizes, sizes.sum()) if self.sharing == "all" else sizes
        sizes = sizes.reshape(-1, *[1] * (probability.ndim - 1))
        smooth = (probability * sizes + 1 / self.n_combinations) / (sizes + 1)
        return params | {"probability": smooth}
