"""Progress bars for long calls, shown only inside `show_progress`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from multimix.base.threads import Item, Result, spread

_BARS: ContextVar[Any] = ContextVar("bars", default=None)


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
