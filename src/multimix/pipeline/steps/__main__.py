"""`python -m multimix.pipeline.steps STEP ...`, as the rules call it."""

import argparse
import json
import os
import warnings
from importlib import import_module
from pathlib import Path

from multimix.base.errors import MultimixWarning
from multimix.pipeline.failures import reporting_failures
from multimix.pipeline.steps import Job


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("step")
    parser.add_argument("--code", help="a hash of the step's code, for Snakemake to compare")
    parser.add_argument("--settings", type=json.loads)
    parser.add_argument("--threads")
    parser.add_argument("--input", nargs="*", type=Path)
    parser.add_argument("--output", nargs="*", type=Path)
    args = parser.parse_args()
    # The kernels get the job's threads. Libraries get one, or their sums would depend on --cores.
    os.environ.update(MULTIMIX_THREADS=args.threads)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    warnings.simplefilter("ignore", MultimixWarning)  # the report states them
    with reporting_failures():
        import_module(f"multimix.pipeline.steps.{args.step}").run(
            Job(args.settings, args.input, args.output)
        )


if __name__ == "__main__":
    main()
