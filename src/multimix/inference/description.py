"""Table 1: the observed values of the rows that are assigned to each cluster."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from multimix.base.levels import level_text
from multimix.data.columns import Categorical
from multimix.data.schema import Schema
from multimix.data.source import RawColumn, Source
from multimix.data.table import Table
from multimix.inference.models import Model, mixture_of, training_rows

OVERALL = "all"
_SUMMARIES = ["mean", "sd", "q1", "median", "q3"]
_COLUMNS = ["column", "label", "kind", "modelled", "level", "cluster", "n", "missing", "share"]
_COLUMNS += [*_SUMMARIES, "smd", "effective_n"]


def _summary(ordered: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """As pandas gives for sorted values, each repeated as its weight says."""
    if not len(ordered):
        return dict.fromkeys(_SUMMARIES, np.nan)
    ends = weights.cumsum()
    mean, places = weights @ ordered / ends[-1], np.array([0.25, 0.5, 0.75]) * max(ends[-1] - 1, 0)
    squares = weights @ (ordered - mean) ** 2
    low, high = (
        ordered[ends.searchsorted(np.floor(places) + step + 1e-9).clip(max=len(ordered) - 1)]
        for step in (0, 1)
    )
    sd = np.sqrt(squares / (ends[-1] - 1)) if ends[-1] > 1 + 1e-9 else np.nan
    return dict(zip(_SUMMARIES, [mean, sd, *low + places % 1 * (high - low)], strict=True))


def standardized_differences(
    means: np.ndarray, variances: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Each cluster against all other rows, and then the largest difference between two clusters."""
    with np.errstate(invalid="ignore", divide="ignore"):
        others = sizes * (1 - np.eye(len(sizes)))
        others /= others.sum(axis=1, keepdims=True)
        known, spread = np.nan_to_num(means), np.nan_to_num(variances)
        rest = others @ known
        rest_variance = (others * (spread + (known - rest[:, None]) ** 2)).sum(axis=1)
        against_rest = (means - rest) / np.sqrt((variances + rest_variance) / 2)
        pairs = np.abs(means[:, None] - means) / np.sqrt((variances[:, None] + variances) / 2)
    largest = np.fmax.reduce(pairs.ravel()) if len(means) > 1 else np.nan
    return np.append(against_rest, largest)


class _Groups:
    """The clusters, and then all rows."""

    def __init__(self, clusters: np.ndarray, count: int, table: Table) -> None:
        self.weights, self.survey = table.weights[: table.n_rows], table.survey
        self.clusters, self.count = clusters, count
        self.is_sampled = table.survey.weight_kind == "sampling"
        self.repeats = np.sign(self.weights) if self.is_sampled else self.weights
        self.names = [*range(count), OVERALL]
        self.sizes = self._sums(self.repeats, np.zeros(len(clusters), int), 1)[:, 0]

    def _sums(self, weights: np.ndarray, codes: np.ndarray, width: int) -> np.ndarray:
        """(groups, codes), without the code -1."""
        cells = self.clusters * (width + 1) + codes + 1
        sums = np.bincount(cells, weights, self.count * (width + 1)).reshape(self.count, -1)[:, 1:]
        return np.vstack([sums, sums.sum(axis=0)])

    def _counts(self, n: np.ndarray) -> list[dict[str, Any]]:
        return [
            {"cluster": name, "missing": size - seen, "effective_n": seen / self.survey.effect}
            for name, size, seen in zip(self.names, self.sizes, n, strict=True)
        ]

    def numbers(self, values: np.ndarray) -> Iterator[dict[str, Any]]:
        order = np.flatnonzero(~np.isnan(values) & (self.weights > 0))
        order = order[values[order].argsort()]
        values, weights, clusters = values[order], self.weights[order], self.clusters[order]
        summaries, n, totals = [], [], []
        for rows in [*(clusters == k for k in range(self.count)), slice(None)]:
            own = weights[rows]
            totals.append(own.sum())
            n.append(len(own) if self.is_sampled else totals[-1])
            summaries.append(_summary(values[rows], own * (n[-1] / (totals[-1] or 1))))
        means, sds = (np.array([s[key] for s in summaries[:-1]]) for key in ("mean", "sd"))
        differences = standardized_differences(means, sds**2, np.array(totals[:-1]))
        for counts, seen, summary, smd in zip(
            self._counts(np.array(n)), n, summaries, differences, strict=True
        ):
            yield counts | summary | {"level": "", "n": seen, "smd": smd}

    def levels(self, codes: np.ndarray, levels: tuple[Any, ...]) -> Iterator[dict[str, Any]]:
        n, totals = (self._sums(w, codes, len(levels)) for w in (self.repeats, self.weights))
        with np.errstate(invalid="ignore"):
            shares = totals / totals.sum(axis=1, keepdims=True)
        summaries: list[dict[str, float]] = [{} for _ in self.names]
        if all(type(level) in (int, float) for level in levels):
            values, order = np.sort(levels), np.argsort(levels)
            scaled = np.nan_to_num(shares[:, order]) * n.sum(axis=1, keepdims=True)
            summaries = [_summary(values[own > 0], own[own > 0]) for own in scaled]
        counts = self._counts(n.sum(axis=1))
        for at, level in enumerate(levels):
            share = shares[:-1, at]
            differences = standardized_differences(
                share, share * (1 - share), totals[:-1].sum(axis=1)
            )
            for group, smd in enumerate(differences):
                own = {"n": n[group, at], "share": shares[group, at], "smd": smd}
                yield counts[group] | summaries[group] | own | {"level": level_text(level)}


def _has_levels(raw: RawColumn, schema: Schema, continuous: Collection[Hashable]) -> bool:
    if raw.name in schema.named:
        return schema.named[raw.name].has_levels
    return raw.name not in continuous and raw.looks_categorical()


def described(
    source: Source,
    schema: Schema,
    table: Table,
    clusters: np.ndarray,
    count: int,
    continuous: Collection[Hashable] = (),
) -> pd.DataFrame:
    """`table` has the weights of the rows of `source`, and `clusters` their clusters."""
    groups, rows = _Groups(clusters, count, table), list[dict[str, Any]]()
    attrs: Mapping[str, Any] = {} if source.frame is None else source.frame.attrs
    codebook = {**schema.codebook, **attrs.get("codebook", {})}
    for raw in map(source.column, range(len(source.names))):
        column = schema.named.get(raw.name)
        if not _has_levels(raw, schema, continuous):
            kind, found = "continuous", groups.numbers(raw.numbers.astype(float))
        elif levels := column.levels if isinstance(column, Categorical) else raw.levels():
            if not isinstance(column, Categorical):
                column = Categorical(raw.name, 0, levels, raw.order())
            # Numbers and labelled codes come in an order, unless they were declared to have none.
            kind = "categorical" if column.ordered is False else "ordinal"
            found = groups.levels(column.encode(raw, schema.value_labels(column)), levels)
        else:
            continue
        label = codebook.get(raw.name, {}).get("label", "")
        about = {"column": raw.name, "label": label, "kind": kind}
        rows += [about | {"modelled": raw.name in schema.named} | row for row in found]
    result = pd.DataFrame(rows, columns=_COLUMNS)
    whole = [name for name in ("n", "missing") if not (result[name].round(6) % 1).any()]
    return result.assign(**{name: result[name].round().astype(int) for name in whole})


def described_training(model: Model) -> pd.DataFrame:
    """From the encoded rows that a model keeps, whose outermost values may be rounded inwards."""
    mixture, table, columns = mixture_of(model), training_rows(model), {}
    for column in mixture.schema.columns:
        missing = table.missing(column)
        columns[column.name] = pd.Series(column.decode(np.where(missing, 0, table[column]))).mask(
            missing
        )
    frame = pd.DataFrame(columns)
    clusters = mixture.probabilities(table).argmax(axis=1)
    return described(Source(frame), mixture.schema, table, clusters, mixture.n_clusters)
