"""How sure the assignments are, and how firm the clusters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from multimix.base.arguments import replicate_numbers
from multimix.base.seeds import as_seed
from multimix.inference.bootstrap import over_resamples
from multimix.inference.models import Model, mixture_of, training_rows
from multimix.model.mixture import FittedMixture


def classification_table(model: Model) -> pd.DataFrame:
    """Mean cluster probabilities (columns) of the training rows assigned to each cluster (rows)."""
    table, n_clusters = training_rows(model), mixture_of(model).n_clusters
    weighted = mixture_of(model).probabilities(table) * table.weights[: table.n_rows, None]
    assigned = weighted.argmax(axis=1)
    sums = pd.DataFrame([np.bincount(assigned, share, n_clusters) for share in weighted.T]).T
    return sums.div(sums.sum(axis=1), axis=0).rename_axis(index="assigned", columns="cluster")


def stability(
    model: Model,
    *,
    n_replicates: int | Sequence[int] = 100,
    n_init: int = 4,
    random_state: Any = None,
) -> pd.DataFrame:
    """A row per resample: each cluster's Jaccard similarity with its match in the refit."""
    table = training_rows(model).sample(20_000, np.random.default_rng(0))
    weights, clusters = (
        table.weights[: table.n_rows],
        np.arange(mixture_of(model).n_clusters)[:, None],
    )
    before = mixture_of(model).probabilities(table).argmax(axis=1) == clusters

    def jaccard(mixture: FittedMixture, *_: Any) -> np.ndarray:
        after = mixture.probabilities(table).argmax(axis=1) == clusters
        return (before & after) @ weights / np.maximum((before | after) @ weights, 1e-300)

    numbers, seed = replicate_numbers(n_replicates), as_seed(random_state)
    return pd.DataFrame(over_resamples(model, jaccard, numbers, seed, n_init)).rename_axis(
        columns="cluster"
    )
