"""The row-by-row tables that `run` and `predict` write."""

import numpy as np
import pandas as pd

from multimix.base.naming import Naming


def with_columns(frame: pd.DataFrame, changed: pd.DataFrame) -> pd.DataFrame:
    """Every input column in its place, with the modelled ones replaced."""
    return pd.DataFrame({name: changed.get(name, old) for name, old in frame.items()}, copy=False)


def beside(added: pd.DataFrame, kept: pd.DataFrame, added_first: bool = False) -> pd.DataFrame:
    """New columns beside the user's. On a clash of names, the user's is marked, not lost."""
    names = {*added.columns, *kept.columns}
    for name in kept.columns.intersection(added.columns):
        marked = f"{name} (input)"
        while marked in names:
            marked += "*"
        kept = kept.rename(columns={name: marked})
    return pd.concat([added, kept] if added_first else [kept, added], axis=1)


def memberships(probabilities: np.ndarray, naming: Naming) -> pd.DataFrame:
    """`cluster`, its name if the clusters have names, and the probabilities."""
    added = pd.DataFrame(probabilities.round(10)).add_prefix("probability_")
    added.insert(0, "cluster", probabilities.argmax(axis=1))
    if naming.has_names:
        added.insert(1, "cluster_name", np.array(naming.labels, dtype=object)[added.cluster])
    return added
