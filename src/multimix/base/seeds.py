"""Random states as scikit-learn takes them, and independent seeds for named tasks."""

import zlib
from numbers import Integral
from typing import Any

import numpy as np


def as_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int((random_state or np.random).randint(2**31))


def child_seed(seed: int, *task: object) -> int:
    """A seed that depends on the task's name alone, not on which other tasks run."""
    key = [zlib.crc32(str(word).encode()) for word in task]
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1)[0])


def stream(seed: int, *task: object) -> np.random.Generator:
    """A task's own generator. It is never `default_rng(seed)`, which may have made the data."""
    return np.random.default_rng(child_seed(seed, *task))
