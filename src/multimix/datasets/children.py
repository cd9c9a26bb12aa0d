"""The children of the tutorial "Data Discretization and Gaussian Mixture Models"."""

from typing import Any

import numpy as np
import pandas as pd

# Mean height, then the intercept and standard deviation of weight and of sleep.
_SEXES = {"boy": (60, 50, 20, 1.0, 1.5), "girl": (50, 45, 10, 1.5, 1.0)}


def make_children(n_per_sex: int = 1000, random_state: Any = 37) -> pd.DataFrame:
    """`height`, `weight`, `sleep` and `sex`. The defaults give the tutorial's own rows."""
    is_stream = isinstance(random_state, np.random.RandomState | np.random.Generator)
    stream, groups = random_state if is_stream else np.random.RandomState(random_state), []
    for sex, (tall, base_weight, weight_sd, base_sleep, sleep_sd) in _SEXES.items():
        height = stream.normal(tall, 5, n_per_sex)
        weight = stream.normal(base_weight + 0.5 * height, weight_sd)
        sleep = stream.normal(base_sleep + 0.1 * weight, sleep_sd)
        groups.append(
            pd.DataFrame({"height": height, "weight": weight, "sleep": sleep, "sex": sex})
        )
    return pd.concat(groups, ignore_index=True)
