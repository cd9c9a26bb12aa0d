"""Run one step: `python launch.py STEP --files JSON --settings JSON`.

Rules call this file by its path. So a job runs the copy of multimix that planned it, even in a
conda environment that holds only the dependencies.
"""

import argparse
import json
import os
import sys
import warnings
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path


def _import_this_copy() -> None:
    # Not through sys.path: the folder above may hold another environment's libraries.
    spec = spec_from_file_location("multimix", Path(__file__).parents[1] / "__init__.py")
    assert spec is not None
    assert spec.loader is not None
    sys.modules["multimix"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["multimix"])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("step")
    parser.add_argument("--code", help="a hash of the step's code, for Snakemake to compare")
    parser.add_argument("--threads", default="1")
    parser.add_argument("--files", type=json.loads, help="inputs and outputs, by name")
    parser.add_argument("--outputs", nargs="*", type=Path, default=[], help="the intermediates")
    parser.add_argument("--settings", type=json.loads, default={})
    args = parser.parse_args()
    # The kernels get the job's threads. Libraries get one, or their sums would depend on --cores.
    os.environ.update(MULTIMIX_THREADS=args.threads)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    _import_this_copy()
    from multimix.base.errors import DataError, MultimixWarning
    from multimix.pipeline import checksums
    from multimix.pipeline.failures import reporting_failures

    warnings.simplefilter("ignore", MultimixWarning)  # the report states them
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


if __name__ == "__main__":
    main()
