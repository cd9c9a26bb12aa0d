"""What a cell family must provide. To add one, subclass `Cell` and list it in `registry.py`."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from multimix.base.errors import DataError, quoted
from multimix.cells.distributions import Distribution
from multimix.data.columns import Categorical, Column, Kind, Numeric
from multimix.data.table import Table
from multimix.kernels.caching import Kernel

Sharing = Literal["none", "covariance", "all"]
Arrays = dict[str, np.ndarray]
ANY = range(10**9)
MANY = ANY[1:]
ONE = range(1, 2)


class Constraint(Enum):
    """Where a parameter lies. It sets its guard in EM, and the scale of its interval."""

    REAL = auto()
    POSITIVE = auto()
    RATE = auto()  # positive, and on the boundary once no event is expected
    PROBABILITY = auto()  # a rate below one
    WEIGHT = auto()  # a component's share of the rows

    @property
    def is_positive(self) -> bool:
        return self is not Constraint.REAL

    @property
    def is_share(self) -> bool:
        return self in (Constraint.PROBABILITY, Constraint.WEIGHT)

    @property
    def counts_events(self) -> bool:
        return self in (Constraint.RATE, Constraint.PROBABILITY)


class Layout(NamedTuple):
    """A cell's inputs to its kernels, and the sizes of the buffers that they need."""

    spec: Sequence[int]
    constants: Sequence[float]
    derived: int
    scratch: int
    stats: int
    private: int = 0  # how much of `scratch`, at its end, only the kernels read


@dataclass(frozen=True)
class Parameter:
    """One reported number: `offset + scale * params[slots[0]]`."""

    name: str
    constraint: Constraint
    component: int | None  # None where all components share it
    column: str
    level: str
    slots: tuple[int, ...]  # every place in the cell's parameters that holds it
    offset: float = 0.0
    scale: float = 1.0
    simplex: int | None = None  # probabilities with the same number here sum to one
    adjuster: int | None = None  # for an effect, the whitened term that it belongs to


class Features(NamedTuple):
    """What a family starts from."""

    scores: np.ndarray  # (features, rows), for starting partitions
    regressions: Sequence[Any] = ()  # on the adjusters, which the scores leave out


class Part(ABC):
    """One factor of a component's density, with its kernels: a cell, or the membership model."""

    kernels: tuple[Kernel, Kernel, Kernel, Kernel]  # see kernels/protocol.py
    constraints: ClassVar[Mapping[str, Constraint]]  # for each array of parameters
    cost = 1  # a row's work for each statistic, beside a normal cell's; for sharing among threads
    closed_form = True  # whether, given responsibilities, one M-step is exact
    n_components: int

    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def initial(self) -> Arrays:
        """Neutral parameters by name, components first. This fixes their shapes and order."""

    @property
    @abstractmethod
    def n_parameters(self) -> int: ...

    @abstractmethod
    def parameters(self) -> Iterator[Parameter]: ...

    @abstractmethod
    def gradient(self, params: Arrays, stats: np.ndarray) -> Arrays:
        """The log-likelihood's derivative in each slot, from the statistics of a pass."""

    def prior_gradient(self, params: Arrays, row_weight: float) -> Arrays:
        """The derivative of the log-prior that `prepare` reports, for the arrays that have one."""
        return {}

    def natural_scales(self, params: Arrays) -> Arrays:
        """For each slot, roughly how far it can move before the likelihood bends."""
        return {
            name: array if self.constraints[name].is_positive else np.ones_like(array)
            for name, array in params.items()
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
            name: np.full(array.size, float(self.constraints[name].is_positive))
            for name, array in self._template.items()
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
    """Columns with a joint distribution within each component, independent of other cells."""

    family: ClassVar[str]
    holds: ClassVar[Mapping[Kind, range]]  # how many columns of each kind
    sharings: ClassVar[tuple[Sharing, ...]] = ("none", "all")
    saturated = True  # whether each pair of its columns has parameters for their dependence
    adjustable: ClassVar[bool] = False  # whether it takes `adjusters`, their rows in the values
    default_options: ClassVar[Mapping[str, Any]] = {}

    def __init__(
        self, columns: Sequence[Column], n_components: int, sharing: Sharing, **options: Any
    ) -> None:
        if unknown := options.keys() - self.default_options.keys():
            raise DataError(f"The {self.family} family has no option {quoted(sorted(unknown))}.")
        self.columns = tuple(columns)
        self.numeric = [column for column in columns if isinstance(column, Numeric)]
        self.categorical = [column for column in columns if isinstance(column, Categorical)]
        self.n_components, self.sharing = n_components, sharing
        self.options = {**self.default_options, **options}

    @classmethod
    def accepts(cls, kinds: Sequence[Kind]) -> bool:
        counts = Counter(kinds)
        return counts.keys() <= cls.holds.keys() and all(
            counts[kind] in allowed for kind, allowed in cls.holds.items()
        )

    @abstractmethod
    def marginal(self, params: Arrays, column: Column) -> Distribution:
        """The column's distribution in each component, with its quantile function."""

    def conditional(
        self, params: Arrays, table: Table, scratch: Callable[[], np.ndarray]
    ) -> dict[Column, Distribution]:
        """Like `marginal`, given each row's observed values. Read only where one is missing.

        `scratch()` is what the density kernel leaves behind, (blocks, scratch less `private`).
        """
        return {column: self.marginal(params, column) for column in self.columns}

    def at_rows(self, params: Arrays, table: Table) -> Arrays:
        """`params` for drawing values for these rows, whose adjusters may shift them."""
        return params

    def draw(
        self, params: Arrays, components: np.ndarray, rng: np.random.Generator
    ) -> dict[Column, np.ndarray]:
        (column,) = self.columns
        return {column: self.marginal(params, column).draw(components, rng)}

    def draw_given(
        self,
        params: Arrays,
        scratch: Callable[[], np.ndarray],
        components: np.ndarray,
        rng: np.random.Generator,
    ) -> dict[Column, np.ndarray] | None:
        """Like `draw`, given each row's observed values. None leaves it to `conditional`."""
        return None

    def start_features(self, table: Table) -> Features | None:
        """None if the stored values serve."""
        return None

    def start_params(self, features: Features, posterior: np.ndarray) -> Arrays:
        """For a family with `start_features`: parameters near a weighted (rows, components)."""
        raise NotImplementedError

    def check(self, table: Table, training: bool) -> None:
        """Raise if the table holds values that this family cannot model."""
        for column in (column for column in self.numeric if column.kind == "counted"):
            counts = table[column]
            # New rows may hold fractions, since an imputed count is a mean.
            wrong = counts[(counts < 0) | ((counts > np.floor(counts)) & training)]
            if wrong.size:
                raise DataError(
                    f"Column {column.label!r} is modelled as counts, but holds {wrong[0]:g}."
                )

    def smoothed(self, params: Arrays, sizes: np.ndarray) -> Arrays:
        """The parameters with one pseudo-observation per component, for assigning rows."""
        return params

    def matched_across_levels(
        self, params: Arrays, weights: np.ndarray
    ) -> tuple[Arrays, np.ndarray] | None:
        """If only this cell tells the components apart, several parameters and weights may have the
        same likelihood. Return the most natural ones, or None if there is no choice.
        """
        return None

    def floored(self, params: Arrays) -> list[tuple[int, Numeric]]:
        """The (component, column) pairs whose spread rests on the floor."""
        return []

    @property
    def fits_pairs_exactly(self) -> bool:
        """Whether each component has parameters of its own for every pair of its columns."""
        return self.saturated and (self.sharing == "none" or self.n_components == 1)

    @property
    def rows_needed(self) -> int:
        """How many rows a component needs to have these parameters of its own."""
        return 0

    @property
    def n_combinations(self) -> int:
        return math.prod(len(column.levels) for column in self.categorical)

    @property
    def width(self) -> int:
        """About how many numbers `conditional` holds per row and component."""
        return self.n_combinations * (2 * len(self.numeric) + 1)

    @property
    def n_transform_parameters(self) -> int:
        return sum(column.transform.n_parameters for column in self.numeric if column.transform)

    def copies(self, shared: bool) -> int:
        return 1 if shared else self.n_components

    def slots_of(self, name: str, shared: bool) -> Iterator[tuple[int | None, np.ndarray]]:
        """For each distinct copy of a parameter array: its component, and its slots."""
        slots = self.unpack(np.arange(len(self.start)))[name]
        if shared:
            yield None, slots
        else:
            yield from ((k, slots[k : k + 1]) for k in range(self.n_components))

    def array_parameters(
        self, name: str, shared: bool, offset: float = 0.0, scale: float = 1.0
    ) -> Iterator[Parameter]:
        """The entries of an array with one number per component, in a cell of one column."""
        label, constraint = self.columns[0].label, self.constraints[name]
        for component, slots in self.slots_of(name, shared):
            yield Parameter(name, constraint, component, label, "", tuple(slots), offset, scale)

    def level_probabilities(self) -> Iterator[Parameter]:
        """The entries of the array "probability", one per combination of levels."""
        label = " × ".join(column.label for column in self.categorical)
        shape = [len(column.levels) for column in self.categorical]
        for component, slots in self.slots_of("probability", self.sharing == "all"):
            flat = slots.reshape(len(slots), -1)
            for at, codes in enumerate(np.ndindex(*shape)):
                pairs = zip(self.categorical, codes, strict=True)
                level = " × ".join(str(column.levels[code]) for column, code in pairs)
                yield Parameter(
                    "probability",
                    Constraint.PROBABILITY,
                    component,
                    label,
                    level,
                    tuple(flat[:, at]),
                    simplex=flat[0, 0],
                )

    def with_pseudo_observation(self, params: Arrays, sizes: np.ndarray) -> Arrays:
        probability = params["probability"]
        sizes = np.full_like(sizes, sizes.sum()) if self.sharing == "all" else sizes
        sizes = sizes.reshape(-1, *[1] * (probability.ndim - 1))
        smooth = (probability * sizes + 1 / self.n_combinations) / (sizes + 1)
        return params | {"probability": smooth}

    def with_pseudo_count(self, params: Arrays, sizes: np.ndarray) -> Arrays:
        """The array "rate", with one row at the overall rate added to each component."""
        overall = sizes @ params["rate"] / sizes.sum()
        return params | {"rate": (params["rate"] * sizes + overall) / (sizes + 1)}
