from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from multimix import inference
from multimix.base.errors import DataError
from multimix.estimator.enumeration import with_tests
from multimix.estimator.mixture import Multimix
from multimix.files.writing import write_csv
from multimix.inference.bootstrap import bootstrap_notes
from multimix.inference.enumeration import LikelihoodRatioTest
from multimix.inference.summary import summarize
from multimix.pipeline import outputs
from multimix.pipeline.bundles import read_bundle, write_bundle
from multimix.pipeline.dataset_file import read_dataset
from multimix.pipeline.models import model_with_rows


def _estimates(model: Multimix, draws: list[np.ndarray]) -> pd.DataFrame:
    estimates = summarize(model.mixture_, model.errors_)
    if not draws:
        return estimates
    resampled = summarize(model.mixture_, bootstrap_notes(model), draws=np.vstack(draws))
    return estimates.join(resampled[["se", "lower", "upper"]].add_prefix("bootstrap_"))


def run(
    *,
    dataset: Path,
    model: Path,
    replicates: Sequence[Path] = (),
    fits: Path | None = None,
    enumeration: Path,
    diagnostics: Path,
    parameters: Path,
    residuals: Path,
    unusual: Path,
) -> None:
    data, shares = read_dataset(dataset), [read_bundle(path) for path in replicates]
    fitted = model_with_rows(model, data)

    def gathered(key: str) -> list[Any]:
        return [share[key] for share in shares if key in share]

    tests = {
        parts[0]["n_components"] + 1: LikelihoodRatioTest(
            **parts[0] | {"simulated": np.concatenate([part["simulated"] for part in parts])}
        )
        for parts in zip(*gathered("lrt"), strict=True)
    }
    results = {
        "parameters": _estimates(fitted, gathered("bootstrap")),
        "n_bootstrap": sum(map(len, gathered("bootstrap"))),
        "residuals": inference.bivariate_residuals(fitted),
        "margins": inference.margins(fitted),
        "classification": inference.classification_table(fitted),
        "stability": pd.concat(gathered("stability")) if gathered("stability") else None,
        "enumeration": with_tests(read_bundle(fits), tests) if fits else None,
        "n_lrt": max((len(test.simulated) for test in tests.values()), default=0),
        "g_squared": None,
    }
    with suppress(DataError):  # it applies to small tables of categories only
        results["g_squared"] = inference.g_squared(fitted)._asdict()
    write_bundle(results, diagnostics)
    write_csv(
        results["enumeration"] if fits else pd.DataFrame(columns=["n_components"]), enumeration
    )
    write_csv(results["parameters"], parameters)
    write_csv(results["residuals"], residuals)
    rows = inference.unusual_rows(fitted, data.X, covariates=data.covariates)
    named = outputs.beside(data.identifiers.to_frame(), data.X, added_first=True).iloc[rows.row]
    write_csv(outputs.beside(rows[["surprise"]], named.set_axis(rows.index)), unusual)
