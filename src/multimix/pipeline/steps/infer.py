from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from multimix import inference
from multimix.base.errors import DataError
from multimix.files.writing import write_csv
from multimix.inference.summary import summarize
from multimix.pipeline.steps import Job, dump, load


def _with_draws(model: Any, draws: np.ndarray) -> pd.DataFrame:
    model.summary()  # the bootstrap leaves out what the information matrix cannot identify
    return summarize(model.mixture_, model.errors_, draws=draws)


def run(job: Job) -> None:
    dataset, selection, *shares = map(load, job.inputs)
    model = selection.best_

    def gathered(key: str) -> list[Any]:
        return [share[key] for share in shares if key in share]

    parameters = summarize(model.mixture_, model.errors_)
    if draws := gathered("bootstrap"):
        resampled = _with_draws(model, np.vstack(draws))[["se", "lower", "upper"]]
        parameters = parameters.join(resampled.add_prefix("bootstrap_"))
    results = {
        "parameters": parameters,
        "n_bootstrap": sum(map(len, draws)),
        "residuals": inference.bivariate_residuals(model),
        "margins": inference.margins(model),
        "classification": inference.classification_table(model),
        "unusual": inference.unusual_rows(model, dataset.X, covariates=dataset.covariates),
        "stability": pd.concat(gathered("stability")) if gathered("stability") else None,
        "lrt": [
            replace(parts[0], simulated=np.concatenate([part.simulated for part in parts]))
            for parts in zip(*gathered("lrt"), strict=True)
        ],
        "g_squared": None,
    }
    with suppress(DataError):  # it applies to small tables of categories only
        results["g_squared"] = inference.g_squared(model)
    dump(results, job.outputs[0])
    write_csv(parameters, job.outputs[1])
    write_csv(results["residuals"], job.outputs[2])
