from typing import Any

from multimix.inference.bootstrap import bootstrap_estimates
from multimix.inference.clusters import likelihood_ratio_test, stability
from multimix.pipeline.steps import Job, dump, load


def run(job: Job) -> None:
    model, settings = load(job.inputs[0]).best_, job.settings
    seed, n_init, share, shares = (settings[key] for key in ("seed", "n_init", "share", "shares"))

    def numbers(key: str) -> range:
        return range(settings[key] * share // shares, settings[key] * (share + 1) // shares)

    results: dict[str, Any] = {}
    if own := numbers("bootstrap"):
        results["bootstrap"] = bootstrap_estimates(model, own, seed)
    if own := numbers("stability"):
        results["stability"] = stability(model, n_replicates=own, n_init=n_init, random_state=seed)
    if own := numbers("lrt"):
        results["lrt"] = [
            likelihood_ratio_test(model, count, n_replicates=own, n_init=n_init, random_state=seed)
            for count in range(max(1, model.n_components - 1), model.n_components + 1)
        ]
    dump(results, job.outputs[0])
