"""Run GIL-free kernels side by side."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """None means every core that this process was given; Snakemake and joblib say how many."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    granted = os.environ.get("MULTIMIX_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    cores = min(cores or 1, int(granted)) if granted.isdigit() else cores or 1
    return max(1, cores + 1 + (n_jobs or -1))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One per process, since threads do not survive a fork."""
    return ThreadPoolExecutor(256, thread_name_prefix="multimix")


def spread(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Map in order. After an error or Ctrl-C, no further item is started."""
    if threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending = iter(range(len(items)))

    def work() -> None:
        try:
            for at in pending:
                results[at] = function(items[at])
        finally:
            list(pending)

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(threads, len(items)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results
