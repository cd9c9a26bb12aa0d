import atexit
import hashlib
import json
import os
import re
import shutil
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from snakemake.exceptions import WorkflowError
from snakemake.settings.types import DeploymentMethod

from multimix.base.errors import DataError, require_table, table_files
from multimix.pipeline import PACKAGE, warm
from multimix.pipeline.fingerprint import fingerprint
from multimix.pipeline.plan import MOST_THREADS, Plan
from multimix.pipeline.schema import SECTIONS
from multimix.pipeline.slurm import wait_for_earlier_jobs


@contextmanager
def without_traceback():
    try:
        yield
    except DataError as error:
        raise WorkflowError(str(error)) from None


with without_traceback():
    plan = Plan(config)

ENVIRONMENT = "../envs/steps.yaml"

# These paths reach a job through its environment. In its params or its command, another way of
# starting Python would count as a change, and rerun everything.
uses_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
os.environ.update(
    MULTIMIX_PYTHON="python" if uses_conda else sys.executable,
    MULTIMIX_LAUNCHER=str(PACKAGE / "pipeline/launch.py"),
)


wildcard_constraints:
    dataset="[A-Za-z0-9_-]+",
    share=r"\d+",
    rate=r"\d+(_\d+)?",
    protocol="simulated|observed",


# The system releases this lock when a run dies. Snakemake's would have to be removed by hand.
folder_lock = FileLock("work/workflow.lock")


onstart:
    try:
        folder_lock.acquire(timeout=0)
    except Timeout:
        raise WorkflowError("Another run is using this folder. Wait for it to end.") from None
    if workflow.non_local_exec and shutil.which("squeue"):
        wait_for_earlier_jobs()
    limit = workflow.scheduling_settings.max_jobs_per_timespan
    if workflow.local_exec and limit and (limit.max_jobs, limit.timespan) == (100, 1):
        # The default limit never binds here, but its timer would hold the exit for a second.
        workflow.scheduler.job_rate_limiter = None
    if workflow.non_local_exec or uses_conda:
        os.environ.pop(warm.ADDRESS, None)
    elif warm.ADDRESS not in os.environ:  # `multimix run` has started one already
        at_exit = ExitStack()
        at_exit.enter_context(warm.warm_process())
        atexit.register(at_exit.close)


def step(name, settings=True, intermediates=True):
    """The command that calls `run` in multimix.pipeline.steps.NAME.

    It holds a hash of the code that the step imports, so that an edit there reruns the rule.
    """
    return (
        f'"$MULTIMIX_PYTHON" -P "$MULTIMIX_LAUNCHER" {name} --code {fingerprint(name)}'
        + " --threads {threads} --files {params.files:q}"
        + " --outputs {output:q}" * intermediates
        + " --settings {params.settings:q}" * settings
        + " 2>&1 | tee {log:q}"
    )


def named_files(wildcards, input, output):
    """A job's files, for its step. An input called `after` is only waited for."""
    files = dict([*input.items(), *output.items()])
    return json.dumps({name: paths for name, paths in files.items() if paths and name != "after"})


def files_to_publish(wildcards, input, output):
    """A killed run leaves the backup that `update` made, which would stop this run or bring an old
    file back. It is cleared here, since a module's `onstart` does not run."""
    backup = Path(".snakemake/backups", output.published.lstrip("/"))
    if backup.resolve().is_relative_to(Path(".snakemake/backups").resolve()):  # not through ..
        shutil.rmtree(backup, ignore_errors=True)
        backup.unlink(missing_ok=True)
    return named_files(wildcards, input, output)


def as_json(**settings):
    """One param for all settings. Snakemake compares params without their names, so it would
    miss a change from `bootstrap: 100, lrt: 0` to `bootstrap: 0, lrt: 100`."""
    return lambda wildcards: json.dumps(
        {name: value(wildcards) if callable(value) else value for name, value in settings.items()}
    )


def setting(path):
    """A key of the config, such as `selection.tol`, as it applies to the job's data set."""
    section, key = path.split(".")
    return lambda wildcards: plan.datasets[wildcards.dataset][section][key]


def section(name):
    return lambda wildcards: plan.datasets[wildcards.dataset][name]


def local_threads(wildcards):
    """For work that gains seconds from threads on any table. On a cluster, a job that asks for
    more waits longer than that, and for ever if the nodes are smaller."""
    return plan.table_threads(wildcards) if workflow.non_local_exec else MOST_THREADS


def search_threads(wildcards):
    return (local_threads if plan.is_searched(wildcards) else plan.table_threads)(wildcards)


def drawing_threads(wildcards):
    return min(4, local_threads(wildcards))


def shared_threads(wildcards):
    """For the jobs that follow the search. Much of each is serial, so two run at once."""
    cores = None if workflow.non_local_exec else workflow.resource_settings.cores
    return max(1, min(plan.table_threads(wildcards), (cores or 10**6) // 2))


def writes(result):
    return lambda wildcards: result in plan.results_of(wildcards.dataset)


def data_keys(wildcards):
    """The keys of a data set that say where its table is, and what its columns are for."""
    others = ("title", "folder", "overwrite", "replica", *SECTIONS)
    entry = plan.datasets[wildcards.dataset]
    return {key: value for key, value in entry.items() if key not in others}


def is_made_upstream(path):
    return any(other.is_producer(path) for other in workflow.rules)


def table_file(path_of):
    """A table of the user's. `local` keeps a module's prefix off its path."""

    def file(wildcards):
        path = path_of(wildcards)
        if not path or is_made_upstream(path):
            return local(path) if path else []
        with without_traceback():
            require_table(Path(path))
        # Snakemake would take {name} for a wildcard and <name> for a path variable, with no way to
        # escape them. The step then takes the path from its settings.
        return [] if re.search("[{<]", path) else ancient(local(path))

    return file


def table_digest(path_of):
    """A given table is watched by its content, since its replacement may be an older file."""

    def digest(wildcards):
        path, total = path_of(wildcards), hashlib.sha256()
        if not path or is_made_upstream(path):
            return None
        for file in table_files(Path(path)):
            with file.open("rb") as stream:
                total.update(bytes(file.relative_to(path)))
                total.update(hashlib.file_digest(stream, "sha256").digest())
        return total.hexdigest()[:16]

    return digest


def entry_key(key):
    return lambda wildcards: plan.datasets[wildcards.dataset][key]


