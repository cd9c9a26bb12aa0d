"""From a spec and a table to a `FittedMixture`, or to an error that says why there is none."""

import numpy as np

from multimix.data.table import Table
from multimix.em import fitting, starts
from multimix.em.fitting import Effort
from multimix.model import caveats
from multimix.model.mixture import FittedMixture
from multimix.model.spec import ModelSpec


def fit_spec(
    spec: ModelSpec, table: Table, effort: Effort, seed: int, labels: np.ndarray | None = None
) -> tuple[FittedMixture, Table]:
    """The best of many starts, or one run from `labels`, which has a code per input row.

    Also returns the table in the order that the kernels read fastest.
    """
    engine = spec.engine(table.schema)
    caveats.require_fittable(engine, table)
    table = engine.arranged(table)
    if labels is None:
        run = starts.fit_from_starts(engine, table, seed, effort)
    else:
        run = fitting.fit_from_labels(engine, table, labels[table.rows], effort)
    mixture = FittedMixture.of(spec, engine, table, run)
    caveats.require_usable(mixture, table)
    return mixture, table


def merged_by_overlap(mixture: FittedMixture, table: Table, n_clusters: int) -> FittedMixture:
    """In canonical order, with the components that overlap most merged down to `n_clusters`."""
    if n_clusters == mixture.n_components:
        return mixture.canonical()
    from scipy.cluster.hierarchy import cut_tree, linkage

    sample = table.sample(20_000, np.random.default_rng(0))
    roots = np.sqrt(mixture.engine.weighted_posterior(sample, mixture.params) + 1e-300)
    # The cosine between these columns is Bhattacharyya's coefficient.
    tree = linkage(roots.T, method="single", metric="cosine")
    return mixture.merged(cut_tree(tree, n_clusters)[:, 0])
