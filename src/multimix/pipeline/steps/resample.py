from itertools import pairwise
from pathlib import Path
from typing import Any

from multimix import inference
from multimix.estimator.mixture import Multimix
from multimix.inference.bootstrap import bootstrap_estimates
from multimix.inference.enumeration import bootstrap_test
from multimix.pipeline.bundles import write_bundle
from multimix.pipeline.dataset_file import read_dataset
from multimix.pipeline.models import model_with_rows


def run(
    *,
    dataset: Path,
    model: Path,
    models: Path | None = None,
    replicates: Path,
    seed: int,
    share: int,
    shares: int,
    bootstrap: int,
    lrt: int,
    stability: int,
    n_init: int,
) -> None:
    fitted = model_with_rows(model, read_dataset(dataset))
    starts: dict[str, Any] = {"n_init": n_init, "random_state": seed}

    def share_of(total: int) -> range:
        return range(total * share // shares, total * (share + 1) // shares)

    results: dict[str, Any] = {}
    if numbers := share_of(bootstrap):
        results["bootstrap"] = bootstrap_estimates(fitted, numbers, seed)
    if numbers := share_of(stability):
        results["stability"] = inference.stability(fitted, n_replicates=numbers, **starts)
    if models and (numbers := share_of(lrt)):
        fits = sorted(
            (Multimix.load(path).mixture_ for path in models.glob("k*.json")),
            key=lambda fit: fit.n_components,
        )
        results["lrt"] = [
            vars(bootstrap_test(fitted, null, larger, numbers, n_init, seed))
            for null, larger in pairwise(fits)
        ]
    write_bundle(results, replicates)
