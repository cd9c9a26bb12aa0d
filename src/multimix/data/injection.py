"""Delete values on purpose, to measure what missing values cost."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from multimix.base.errors import DataError
from multimix.base.seeds import as_seed, stream
from multimix.data.schema import require_columns
from multimix.data.source import Source


def inject_missing(
    X: Any,
    rate: float,
    *,
    columns: Sequence[Hashable] | None = None,
    exclude: Sequence[Hashable] = (),
    depends_on: Hashable | None = None,
    random_state: Any = None,
) -> Any:
    """A copy of `X` with each value of `columns` (default: all) deleted with probability `rate`.

    Columns in `exclude`, such as an id or a label, are left whole. With `depends_on`, that
    column is left whole too, and a row's probability rises linearly with its rank in it,
    keeping the mean at `rate`: missing at random, but not completely at random.
    """
    if not 0 <= rate < 1:
        raise DataError(f"rate must be at least 0 and below 1, not {rate!r}.")
    source = Source(X)
    spared = [*exclude, *([] if depends_on is None else [depends_on])]
    columns = source.names if columns is None else columns
    require_columns([*columns, *spared], source.names)
    frame = source.as_frame().copy()
    chance = np.full(len(frame), float(rate))
    if depends_on is not None:
        codes, _ = pd.factorize(frame.iloc[:, source.names.index(depends_on)], sort=True)
        rank = pd.Series(codes).where(codes >= 0).rank()
        centered = ((rank - 0.5) / rank.count() - 0.5).fillna(0).to_numpy()
        chance += 2 * min(rate, 1 - rate) * centered
    rng = stream(as_seed(random_state), "inject")
    for position, name in enumerate(source.names):
        if (
            name in columns
            and name not in spared
            and (deleted := rng.random(len(frame)) < chance).any()
        ):
            frame.isetitem(position, frame.iloc[:, position].mask(deleted))
    return frame if source.frame is not None else frame.to_numpy()
