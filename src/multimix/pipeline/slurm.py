"""Jobs that an interrupted run left on a Slurm cluster."""

import os
import subprocess
import sys
import time
from pathlib import Path

_PAUSE_SECONDS = 10


def _left_jobs() -> list[str]:
    """Snakemake gives each job a comment that starts with `rule_`."""
    command = ["squeue", "--me", "--noheader", "--format=%i|%k|%Z"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    jobs = [line.split("|", 2) for line in lines if line.count("|") >= 2]
    return [
        job
        for job, comment, folder in jobs
        if comment.startswith("rule_")
        and Path(folder).resolve() == Path.cwd()
        and job != os.environ.get("SLURM_JOB_ID")
    ]


def wait_for_earlier_jobs() -> None:
    if jobs := _left_jobs():
        listed = " ".join(jobs)
        print(f"multimix: waiting for earlier jobs. To end them: scancel {listed}", file=sys.stderr)
    while jobs:
        time.sleep(_PAUSE_SECONDS)
        jobs = _left_jobs()
