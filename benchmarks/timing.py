"""Timing and printing, shared by the benchmarks."""

import time

from multimix.report.numbers import fixed, number


def best_seconds(function, patience=1.0, most=200):
    """The fastest of as many calls as fit in `patience` seconds, and the last call's result."""
    times = []
    while sum(times) < patience and len(times) < most:
        began = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - began)
    return min(times), result


def show(table, decimals=None):
    """As a Markdown table, with three significant digits unless `decimals` is given."""
    style = number if decimals is None else lambda value: fixed(value, decimals)
    text = table.map(lambda value: style(value) if isinstance(value, float) else str(value))
    for row in [text.columns, ["---"] * text.shape[1], *text.to_numpy()]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
