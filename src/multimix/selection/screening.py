"""Before any mixture is fitted: which columns can hold clusters, and what margin each needs."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri

from multimix.cells.latent.items import default_margin, items_of
from multimix.cells.latent.starting import leading_axes
from multimix.data.columns import Categorical, Column
from multimix.data.table import Table
from multimix.selection.sampling import shares_of
from multimix.selection.valleys import deepest_valley

_LEVEL = 0.005  # the chance that a column unrelated to all others is kept
_MOST_INDICATORS = 12
_GAP_DEPTH, _GAP_RATIO, _EMPTY_RATIO = 4.0, 0.6, 0.15
_LEAST_SPIKE = 0.03


class Screen(NamedTuple):
    related: list[Column]  # to some other column, or with a gap; the most related first
    unrelated: list[Column]
    gapped: list[Column]
    margins: dict[Column, str]
    doubtful_order: list[Column]  # whole numbers that do not act like a scale


def screen(table: Table, columns: Sequence[Column], scales: Mapping[Hashable, str]) -> Screen:
    """`table` is unweighted, `columns` are graded, and `scales` has the user's transforms."""
    varying = [column for column in columns if len(shares_of(column)) > 1]
    gaps = {c: margin for c in varying if not c.has_levels and (margin := _gap_margin(table, c))}
    gapped, margins = list(gaps), {column: default_margin(column) for column in columns} | gaps
    strength, significant = _associations(table, varying)
    ranked = np.lexsort([np.array([shares_of(c)[0] for c in varying]), -strength.round(6)])
    related = [varying[at] for at in ranked if significant[at] or varying[at] in gapped]
    kept = set(related)
    unrelated = [varying[at] for at in ranked if varying[at] not in kept]
    unrelated += [column for column in columns if len(shares_of(column)) == 1]
    ordered = [column for column in related if margins[column] != "nominal"]
    margins |= dict.fromkeys(_spiked(table, ordered), "spike")
    margins |= {c: scales[c.name] for c in columns if c.name in scales and not c.has_levels}
    return Screen(related, unrelated, gapped, margins, _out_of_order(table, ordered, margins))


def _segments(table: Table, column: Column) -> np.ndarray:
    """Each row's level or segment, and -1 if its value is missing or wild."""
    stored = table[column]
    return np.where((stored >= 0) & (stored < len(shares_of(column))), stored, -1).astype(int)


def _features(table: Table, column: Column) -> np.ndarray:
    """(features, rows), orthonormal over the observed rows and zero in the others.

    They are a trend, a bend and a wave in the ranks, or else indicators of levels.
    """
    segments, shares = _segments(table, column), shares_of(column)
    seen = segments >= 0
    if isinstance(column, Categorical) and not column.ordered:
        commonest = np.argsort(-shares, kind="stable")[: min(len(shares) - 1, _MOST_INDICATORS)]
        by_segment = np.arange(len(shares))[:, None] == commonest
        if column.ordered is None and len(shares) > 2:
            by_segment = np.column_stack([shares.cumsum() - shares / 2, by_segment[:, :-1]])
    else:
        by_segment = np.vander(shares.cumsum() - shares / 2 - 0.5, min(4, len(shares)), True)[:, 1:]
    raw = by_segment[segments[seen]].astype(float)
    if table.schema.adjusters is not None:
        known = np.column_stack([np.ones(seen.sum()), table.adjuster_terms[:, seen].T])
        raw -= known @ np.linalg.lstsq(known, raw, rcond=None)[0]
    basis, triangle = np.linalg.qr(np.column_stack([np.ones(seen.sum()), raw]))
    varies = np.abs(np.diag(triangle))[1:] > 1e-8
    features = np.zeros((max(varies.sum(), 1), table.n_rows), dtype=np.float32)
    features[: varies.sum(), seen] = basis[:, 1:][:, varies].T * math.sqrt(seen.sum())
    return features


def _associations(table: Table, columns: Sequence[Column]) -> tuple[np.ndarray, np.ndarray]:
    """How strongly each column is tied to the others, and whether that is beyond chance.

    Either one feature's tie to another column is, or all ties of its first feature together are.
    """
    if len(columns) < 2:
        return np.zeros(len(columns)), np.zeros(len(columns), dtype=bool)
    each = [_features(table, column) for column in columns]
    features, widths = np.vstack(each), np.array([len(block) for block in each])
    firsts, owner = widths.cumsum() - widths, np.repeat(np.arange(len(each)), widths)
    # Where two rare levels meet once, the observed variance is the larger, and the safer.
    seen = np.array([_segments(table, column) >= 0 for column in columns], dtype=np.float32)
    variance = np.maximum(features**2 @ (features**2).T, (seen @ seen.T)[np.ix_(owner, owner)])
    squares = (features @ features.T).astype(float) ** 2 / np.maximum(variance, 1)
    squares[owner[:, None] == owner] = 0
    largest = np.maximum.reduceat(squares.max(axis=1), firsts)
    one_tie = largest > ndtri(_LEVEL / (4 * widths * (len(features) - widths))) ** 2
    together = squares[np.ix_(firsts, firsts)].sum(axis=1)
    return together, one_tie | (together > chdtri(len(columns) - 1, _LEVEL / 2))


def _gap_margin(table: Table, column: Column) -> str | None:
    """None unless the values have a deep valley, once floors, ceilings and heaps are levelled.

    A flexible margin would hide the valley, so such a column gets one only if it has heaps.
    """
    (item,) = items_of(column, "skew")
    lower, upper = item.bounds(table)
    inner = (lower > -100) & (upper < 100)
    values, first, counts = np.unique(lower[inner], return_index=True, return_counts=True)
    if len(values) <= 12:
        return None
    padded = np.pad(counts, 1)
    counts = np.minimum(counts, np.ceil(1.5 * np.maximum(padded[:-2], padded[2:]))).astype(int)
    # Tied rows are spread evenly over the step to the nearest value.
    middles, steps = (values + upper[inner][first]) / 2, np.diff(values)
    step = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))
    within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts) + 0.5
    spread = np.repeat(middles, counts) + (within / np.repeat(counts, counts) - 0.5) * np.repeat(
        step, counts
    )
    low, lower_tenth, upper_tenth, high = np.quantile(spread, [0.01, 0.1, 0.9, 0.99])
    widths = spread.std() * np.array([0.3, 0.6, 1.0])
    depth, ratio = deepest_valley(spread[None], low, high, widths)
    # A bounded measurement can pile up against both bounds: denser there than if uniform.
    piled = max(lower_tenth - low, high - upper_tenth) < 0.09 / 0.98 * (high - low)
    if depth < _GAP_DEPTH or ratio > (_EMPTY_RATIO if piled else _GAP_RATIO):
        return None
    return "auto" if len(spread) < 0.85 * inner.sum() and ratio > _EMPTY_RATIO else "skew"


def _centered(scores: np.ndarray) -> np.ndarray:
    """With mean zero in each array row, and zero for NaN."""
    seen = ~np.isnan(scores)
    filled = np.where(seen, scores, 0.0)
    return (
        filled - filled.sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True).clip(1)
    ) * seen


def _end_spike(column: Column) -> bool:
    """Whether a column's commonest value is its lowest or highest, and stands out."""
    if isinstance(column, Categorical) or len(shares := shares_of(column)) <= 12:
        return False
    tied = shares * column.transform.is_tied  # type: ignore[union-attr]
    return tied.max() >= _LEAST_SPIKE and tied.argmax() in (0, len(shares) - 1)


def _spiked(table: Table, columns: Sequence[Column]) -> list[Column]:
    """Columns whose tied end is not the end of a scale.

    Rows on a true floor are lower in related columns than the rows just above it.
    """
    suspects = [column for column in columns if _end_spike(column)]
    if not suspects or len(columns) < 2:
        return []
    items = [items_of(c, "spike" if c in suspects else "auto")[-1] for c in columns]
    scores = np.array([item.scores(table) for item in items])
    centered, found = _centered(scores), []
    for column in suspects:
        at = columns.index(column)
        spike, ties = int(items[at].lookup.argmin()), centered @ centered[at]
        ties[at] = 0
        ties[np.abs(ties) < np.sort(np.abs(ties))[-5:][0]] = 0
        inward = 1 if spike == 0 else -1
        predicted, values = inward * ties @ centered, inward * scores[at]
        on, beside = _segments(table, column) == spike, values <= np.nanquantile(values, 1 / 3)
        error = predicted.std() * math.sqrt(1 / max(on.sum(), 1) + 1 / beside.sum())
        halfway = (predicted[~np.isnan(values)].mean() - predicted[beside].mean()) / 2
        if on.any() and predicted[on].mean() - predicted[beside].mean() > max(2 * error, halfway):
            found.append(column)
    return found


def _out_of_order(
    table: Table, columns: Sequence[Column], margins: Mapping[Column, str]
) -> list[Column]:
    """Whole-number codes whose levels do not line up along the other columns' main axes."""
    coded = [
        c for c in columns if isinstance(c, Categorical) and c.ordered is None and len(c.levels) > 2
    ]
    if not coded or len(columns) < 2:
        return []
    scores = _centered(np.array([items_of(c, margins[c])[-1].scores(table) for c in columns]))
    loadings, excess = leading_axes(scores, min(3, len(columns) - 1))[1], {}
    axes = loadings.T @ scores
    for column in coded:
        at, features = columns.index(column), _features(table, column)
        others = np.linalg.qr((axes - np.outer(loadings[at], scores[at])).T)[0]
        squares = ((features @ others) ** 2).sum(axis=1)
        # An effect that is small beside the trend is a bend in a scale, not another order.
        cost = max(
            others.shape[1] * (len(features) - 1) * math.log(table.n_rows) / 2, squares[0] / 4
        )
        excess[column] = squares[1:].sum() - cost
    return [column for column in sorted(coded, key=lambda c: -excess[c]) if excess[column] > 0]
