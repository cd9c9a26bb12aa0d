"""What `multimix run` shows."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from rich.table import Table


def _printable(text: object) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))


class Terminal:
    def __init__(self) -> None:
        self.console = Console(markup=False, emoji=False, highlight=False)

    def say(self, text: object) -> None:
        self.console.print(_printable(text), soft_wrap=True)

    @contextmanager
    def progress(self) -> Iterator[Callable[..., None]]:
        columns = *Progress.get_default_columns()[:3], TimeElapsedColumn()
        with Progress(
            *columns, console=self.console, transient=True, disable=not self.console.is_terminal
        ) as bar:
            yield partial(bar.update, bar.add_task("starting", total=None))

    def columns(self, read: dict[str, Any]) -> None:
        self.say(f"Read {read['rows']:,} rows and {len(read['columns'])} columns.")
        table = Table(box=None)
        for heading in ("column", "kind", "missing"):
            table.add_column(
                heading, overflow="fold", justify="right" if heading == "missing" else "left"
            )
        for column in read["columns"]:
            kind = column["kind"] or f"set aside: {column['set_aside']}"
            table.add_row(_printable(column["column"]), kind, f"{column['missing']:.1%}")
        self.console.print(table)
        for note in read["notes"]:
            self.say(f"Note: {note}")

    def choice(self, choice: dict[str, Any], report: Path) -> None:
        shares = ", ".join(f"{weight:.0%}" for weight in choice["weights"])
        self.say(f"Verdict: {choice['verdict']}. {choice['evidence']}")
        if choice["segments"]:
            self.say("The clusters below are segments: the data show no such boundaries.")
        self.say(
            f"Model: K = {choice['n_components']} ({shares}), "
            f"{choice['criterion']} {choice['value']:,.1f}"
        )
        self.say(f"Cells: {choice['cells']}")
        for note in choice["notes"]:
            self.say(f"Note: {note}")
        self.say(f"Report: {report}")
