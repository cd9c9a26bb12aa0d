from pathlib import Path
from typing import Any

from multimix import inference
from multimix.inference.bootstrap import bootstrap_estimates
from multimix.pipeline.bundles import write_bundle
from multimix.pipeline.dataset_file import read_dataset
from multimix.pipeline.models import model_with_rows


def run(
    *,
    dataset: Path,
    model: Path,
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
    if numbers := share_of(lrt):
        results["lrt"] = [
            vars(inference.likelihood_ratio_test(fitted, count, n_replicates=numbers, **starts))
            for count in range(max(1, fitted.n_components - 1), fitted.n_components + 1)
        ]
    write_bundle(results, replicates)
