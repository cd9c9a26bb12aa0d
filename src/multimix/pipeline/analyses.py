"""The three-step analyses that a data set's roles ask for."""

from typing import Any

import pandas as pd

from multimix.base.errors import DataError, quoted
from multimix.data.dataset import Dataset, spelled_as_in
from multimix.inference.three_step.analysis import ThreeStep


def reference_levels_of(data: Dataset, typed: dict[str, str]) -> dict[Any, str]:
    levels = {
        name: level for key, level in typed.items() for name in spelled_as_in(data.frame, [key])
    }
    if others := [n for n in levels if n not in data.roles["predictors"] + data.roles["treatment"]]:
        raise DataError(
            f"A reference level is for a predictor or the treatment, not {quoted(others)}."
        )
    return levels


def comparisons(
    steps: ThreeStep, data: Dataset, cluster: int, levels: dict[Any, str]
) -> dict[str, pd.DataFrame]:
    """The `contrasts` between clusters and the `effects` of treatment, if they were asked for."""
    keywords, found = data.outcome_keywords | data.survival_keywords, {}
    if data.roles["outcomes"] or data.roles["time"]:
        found["contrasts"] = steps.contrasts(reference=cluster, **keywords)
    if (treatment := data.series("treatment")) is not None:
        found["effects"] = steps.treatment_effects(
            treatment, control=levels.get(treatment.name), **keywords
        )
    return found
