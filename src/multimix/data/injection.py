"""Delete values on purpose, to measure what missing values cost."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from multimix.base.errors import DataError
from multimix.base.seeds import as_seed, stream
from multimix.data.schema import require_columns
from multimix.data.source import Source


def _by_rank(series: pd.Series, rate: float) -> np.ndarray:
    codes, _ = pd.factorize(series, sort=True)
    rank = pd.Series(codes).where(codes >= 0).rank()
    return rate + 2 * min(rate, 1 - rate) * ((rank - 0.5) / rank.count() - 0.5).fillna(0).to_numpy()


def inject_missing(
    X: Any,
    rate: float,
    *,
    columns: Sequence[Hashable] | None = None,
    exclude: Sequence[Hashable] = (),
    depends_on: Hashable | None = None,
    not_at_random: bool = False,
    random_state: Any = None,
) -> Any:
    """A copy of `X` with each value of `columns` (default: all) deleted with probability `rate`.

    Columns in `exclude`, such as an id or a label, are left whole. With `depends_on`, that
    column is left whole too, and a row's probability rises linearly with its rank in it,
    keeping the mean at `rate`: missing at random, but not completely at random. With
    `not_at_random`, it rises likewise with the rank of the very value that is deleted.
    """
    if not 0 <= rate < 1:
        raise DataError(f"rate must be at least 0 and below 1, not {rate!r}.")
    source = Source(X)
    spared = [*exclude, *([] if depends_on is None else [depends_on])]
    columns = source.names if columns is None else columns
    require_columns([*columns, *spared], source.names)
    frame = source.as_frame().copy()
    if not_at_random and depends_on is not None:
        raise DataError("Deletion depends on another column or on the value itself, not on both.")
    chance: Any = (
        rate
        if depends_on is None
        else _by_rank(frame.iloc[:, source.names.index(depends_on)], rate)
    )
    rng = stream(as_seed(random_state), "inject")
    for position, name in enumerate(source.names):
        if name in columns and name not in spared:
            series = frame.iloc[:, position]
            deleted = rng.random(len(frame)) < (_by_rank(series, rate) if not_at_random else chance)
            if deleted.any():
                frame.isetitem(position, series.mask(deleted))
    return frame if source.frame is not None else frame.to_numpy()


class Deletion(NamedTuple):
    """How a study deletes values, at whatever rate."""

    depends_on: Hashable | None = None
    not_at_random: bool = False
    exclude: Sequence[Hashable] = ()

    def applied(self, X: Any, rate: float, seed: int) -> Any:
        return inject_missing(X, rate, random_state=seed, **self._asdict())
