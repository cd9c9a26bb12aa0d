"""A model with further categorical columns, such as each row's cohort or which values it lacks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from multimix.cells.base import Sharing
from multimix.data.columns import Categorical
from multimix.data.table import Table
from multimix.em import fitting
from multimix.model.mixture import FittedMixture
from multimix.model.spec import CellSpec


def with_columns(table: Table, codes: Sequence[np.ndarray]) -> Table:
    added = [
        Categorical(("added", at), len(table.codes) + at, tuple(range(max(2, int(own.max()) + 1))))
        for at, own in enumerate(codes)
    ]
    padded = np.pad(
        np.array(codes, dtype=np.int16), ((0, 0), (0, len(table.weights) - table.n_rows))
    )
    schema = replace(table.schema, columns=(*table.schema.columns, *added))
    return replace(table, schema=schema, codes=np.vstack([table.codes, padded]))


def refitted(
    mixture: FittedMixture, table: Table, sharing: Sharing, effort: fitting.Effort
) -> FittedMixture:
    """From the mixture's own parameters, with a cell for each column that `table` has gained."""
    added = table.schema.columns[len(mixture.schema.columns) :]
    cells = (*mixture.spec.cells, *(CellSpec.of([column], sharing) for column in added))
    spec = mixture.spec._replace(cells=cells)
    engine = spec.engine(table.schema)
    start = np.append(mixture.smoothed.params, engine.start[len(mixture.params) :])
    found = FittedMixture.of(spec, engine, table, fitting.refit(engine, table, start, effort))
    return replace(found, cluster_of=mixture.cluster_of)
