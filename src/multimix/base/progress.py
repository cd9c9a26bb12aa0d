"""Progress of long calls: bars inside `show_progress`, and lines inside `log_progress`."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from multimix.base.threads import Item, Result, spread

_BARS: ContextVar[Any] = ContextVar("bars", default=None)
_QUIET_SECONDS = 15
PREFIX = "multimix: still "


@contextmanager
def show_progress() -> Iterator[None]:
    """Within this block, searches and replicates show a bar with the time left."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True)) as bars:
        token = _BARS.set(bars)
        try:
            yield
        finally:
            _BARS.reset(token)


class _Lines:
    """Takes the place of the bars in a job, whose output is a log."""

    def __init__(self) -> None:
        self.last_line = time.monotonic()

    def add_task(self, title: str, total: float) -> dict[str, Any]:
        return {"title": title, "total": total, "done": 0.0, "began": time.monotonic()}

    def advance(self, task: dict[str, Any], steps: float) -> None:
        task["done"] += steps
        now, left = time.monotonic(), task["total"] - task["done"]
        if now - self.last_line > _QUIET_SECONDS and left > 0:
            spent, self.last_line = now - task["began"], now
            ahead = _duration(spent * left / task["done"])
            line = f"{task['title']} after {_duration(spent)}; up to about {ahead} more"
            print(f"{PREFIX}{line}", file=sys.stderr, flush=True)

    def update(self, task: dict[str, Any], completed: float) -> None:
        task["done"] = completed


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"


def log_progress() -> None:
    """From now on in this thread."""
    _BARS.set(_Lines())


@contextmanager
def task(title: str, steps: float) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the number of steps just done. A task may end early."""
    if (bars := _BARS.get()) is None:
        yield lambda _: None
        return
    bar = bars.add_task(title, total=steps)
    yield lambda done: bars.advance(bar, done)
    bars.update(bar, completed=steps)


def spread_with_progress(
    title: str, function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    with task(title, len(items)) as advance:

        def counted(item: Item) -> Result:
            result = function(item)
            advance(1)
            return result

        return spread(counted, items, threads)
