"""Run one step: `python launch.py STEP --files JSON --settings JSON`.

Rules call this file by its path. So a job runs the copy of multimix that planned it, even in a
conda environment that holds only the dependencies.
"""

import argparse
import gc
import json
import os
import sys
import warnings
from collections.abc import Iterator
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

# These import little, and ingest runs while the warm process is still loading.
_QUICK_STEPS = ("ingest", "name", "release", "publish", "check")
_RARE_KERNELS = ("poisson", "negative_binomial", "logit", "normal_patterns")


def _import_this_copy() -> None:
    # Not through sys.path: the folder above may hold another environment's libraries.
    spec = spec_from_file_location("multimix", Path(__file__).parents[1] / "__init__.py")
    assert spec is not None
    assert spec.loader is not None
    sys.modules["multimix"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["multimix"])


def _loading() -> Iterator[None]:
    """For the warm process: what the search needs, and during the search all the rest."""
    from multimix.kernels.caching import load_kernels

    for steps in (["select"], ["assign", "impute", "discretize", "infer", "hand_back", "report"]):
        for step in steps:
            import_module(f"multimix.pipeline.steps.{step}")
        # Once jobs run, the system reaps this process's children, so it cannot wait for a helper.
        load_kernels(_RARE_KERNELS, helped="select" in steps)
        gc.freeze()  # or each job's first collection would copy every page
        yield


def _run(args: argparse.Namespace) -> None:
    os.environ.update(MULTIMIX_THREADS=args.threads)
    from multimix.base.errors import DataError, MultimixWarning
    from multimix.base.progress import log_progress
    from multimix.pipeline import checksums
    from multimix.pipeline.failures import reporting_failures

    warnings.simplefilter("ignore", MultimixWarning)  # the report states them
    log_progress()
    files = {
        name: Path(paths) if isinstance(paths, str) else [Path(path) for path in paths]
        for name, paths in args.files.items()
    }
    paths = [p for given in files.values() for p in (given if isinstance(given, list) else [given])]
    with reporting_failures():
        if damaged := checksums.discard_damaged(set(paths) - set(args.outputs)):
            raise DataError(f"{str(damaged[0])!r} was damaged, and is now deleted. Run again.")
        import_module(f"multimix.pipeline.steps.{args.step}").run(**files, **args.settings)
        checksums.remember(args.outputs)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("step", nargs="?")
    parser.add_argument("--code", help="a hash of the step's code, for Snakemake to compare")
    parser.add_argument("--threads", default="1")
    parser.add_argument("--files", type=json.loads, help="inputs and outputs, by name")
    parser.add_argument("--outputs", nargs="*", type=Path, default=[], help="the intermediates")
    parser.add_argument("--settings", type=json.loads, default={})
    parser.add_argument("--serve", type=int, help="be the warm process, on this socket")
    args = parser.parse_args()
    # The kernels get the job's threads. Libraries get one, or their sums would depend on --cores.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    gc.set_threshold(100_000)  # imports and figures make many objects, and little garbage
    _import_this_copy()
    from multimix.pipeline import warm

    if args.serve is not None:
        warm.serve(args.serve, _loading(), lambda words: _run(parser.parse_args(words)))
    elif args.step in _QUICK_STEPS or (status := warm.delegated(sys.argv[1:])) is None:
        _run(args)
    else:
        sys.exit(status)


if __name__ == "__main__":
    main()
