"""The profile plot: the columns along x, and a line for each cluster."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from multimix.base.naming import Naming
from multimix.data.schema import require_columns
from multimix.estimator.mixture import Multimix
from multimix.inference.description import described_training
from multimix.report import style
from multimix.report.model_plots import plot_fitted
from multimix.report.style import Plot, styled

_Z = 1.959964
_ACROSS, _MOST_POINTS, _MOST_LEVELS = 36, 144, 7
_BATTERY = 4  # with more ordered columns than this, each is shown by its mean
_MARKERS = "os^Dv<>PX*"


class _Point(NamedTuple):
    """One place on the x axis, with an entry for each cluster."""

    column: Any
    level: str
    is_share: bool
    values: np.ndarray  # (3, clusters): the estimate, and the ends of its interval
    separation: float


def _wilson(share: np.ndarray, n: np.ndarray) -> np.ndarray:
    added = _Z**2 / n
    middle, half = share + added / 2, np.sqrt(added * share * (1 - share) + added**2 / 4)
    return np.array([share, (middle - half) / (1 + added), (middle + half) / (1 + added)])


def _points(table: pd.DataFrame, count: int, raw_scale: bool, as_means: bool) -> Iterator[_Point]:
    for name, rows in table.groupby("column", sort=False):

        def by_level(key: str, rows: pd.DataFrame = rows) -> np.ndarray:
            return rows[key].to_numpy(float).reshape(-1, count + 1)

        shares, levels, kind = by_level("share"), rows.level.unique(), rows.kind.iloc[0]
        n, size = by_level("effective_n")[0, :-1], np.nan_to_num(by_level("smd")[:, -1]).max()
        n = np.where(n > 0, n, np.nan)
        is_scale = (
            kind == "ordinal" and len(levels) > 2 and (as_means or len(levels) > _MOST_LEVELS)
        )
        if kind == "continuous" or is_scale:
            mean, sd = by_level("mean")[0], by_level("sd")[0]
            if is_scale and np.isnan(mean[-1]):  # words count by their ranks
                ranks = np.arange(1, len(levels) + 1)
                mean = ranks @ shares
                sd = np.sqrt(np.maximum(ranks**2 @ shares - mean**2, 0))
            values = mean[:-1] + np.outer([0, -_Z, _Z], np.nan_to_num(sd[:-1]) / np.sqrt(n))
            scaled = values if raw_scale else (values - mean[-1]) / (sd[-1] or 1)
            yield _Point(name, "", False, scaled, size)
        elif len(levels) > 1:
            kept = np.sort(np.argsort(-shares[:, -1], kind="stable")[:_MOST_LEVELS])
            for at in kept[len(levels) == 2 :]:
                yield _Point(name, levels[at], True, _wilson(shares[at, :-1], n), size)


def _labels(points: list[_Point], titles: dict[Any, str]) -> list[str]:
    names = list(dict.fromkeys(point.column for point in points))
    short = dict(zip(names, style.distinct([titles[name] for name in names], 30), strict=True))
    # A battery of yes-or-no items need not repeat its "yes".
    is_battery = len({point.level for point in points}) == 1
    texts = [
        short[p.column] + (f": {style.short(p.level, 22)}" if p.level and not is_battery else "")
        for p in points
    ]
    return style.distinct(texts, 60)


def _draw(axes: Any, points: list[_Point], labels: list[str], naming: Naming, width: int) -> None:
    values, x = np.array([point.values for point in points]), np.arange(len(points))
    count, dense = len(naming.order), width > 16
    for place, (k, color) in enumerate(style.cluster_colors(naming).items()):
        at = x + (place - (count - 1) / 2) * min(0.06, 0.4 / count)
        look = {"color": color, "markersize": 3.5 if dense else 5, "linewidth": 1.3}
        axes.plot(at, values[:, 0, k], marker=_MARKERS[k % len(_MARKERS)], **look)
        axes.vlines(at, values[:, 1, k], values[:, 2, k], color, linewidth=0.9)
    axes.set_xticks(x, labels, fontsize=7.5 if dense else 9)
    if sum(map(len, labels)) and width * (max(map(len, labels)) + 2) > 100:
        for label in axes.get_xticklabels():
            label.set(rotation=60 if dense else 35, ha="right", rotation_mode="anchor")
    axes.set_xlim(-0.5, width - 0.5)
    axes.grid(axis="x", color="#eeeeee")


@styled
def plot_profiles(
    model: Multimix, columns: Sequence[Any] | None = None, described: pd.DataFrame | None = None
) -> Plot:
    """The assigned rows' means and shares, with 95% intervals that take the assignments as given.

    `described` is from `model.describe`, and by default that of the training rows. A loaded model
    with neither gets `plot_fitted`, as does one with a single cluster.
    """
    if model.mixture_.n_clusters == 1 or (described is None and model.training_ is None):
        return plot_fitted(model, columns)
    table = described_training(model) if described is None else described
    require_columns(columns or (), list(table.column.unique()))
    table = table[table.modelled if columns is None else table.column.isin(columns)]
    about = table.drop_duplicates("column")
    levels = table.groupby("column", sort=False)["level"].unique().map(tuple)
    is_rating = (about.kind == "ordinal").to_numpy() & (levels.map(len) > 2).to_numpy()
    as_means = is_rating.sum() > _BATTERY
    raw_scale = (
        as_means and levels[is_rating].nunique() == 1 and "continuous" not in set(about.kind)
    )
    points = list(_points(table, model.mixture_.n_clusters, raw_scale, as_means))
    telling = np.argsort([-point.separation for point in points], kind="stable")[:_MOST_POINTS]
    points = [points[at] for at in np.sort(telling)]
    titles = dict(
        zip(about.column, about.label.where(about.label != "", about.column.map(str)), strict=True)
    )
    bands = []
    for is_share in (False, True):
        if own := [point for point in points if point.is_share == is_share]:
            labels, width = (
                _labels(own, titles),
                math.ceil(len(own) / math.ceil(len(own) / _ACROSS)),
            )
            bands += [
                (own[at : at + width], labels[at : at + width], width, own)
                for at in range(0, len(own), width)
            ]
    longest = max((len(label) for band in bands for label in band[1]), default=0)
    figure, panels = style.panels(
        len(bands), across=1, height=2.1 + 0.035 * longest + (len(bands) == 1)
    )
    figure.set_figwidth(style.WIDTH)
    for axes, (shown, labels, width, alike) in zip(panels, bands, strict=True):
        _draw(axes, shown, labels, model.naming_, width)
        if shown[0].is_share:
            same = {point.level for point in alike}
            axes.set(
                ylim=(-0.03, 1.03),
                ylabel=f"share with {style.short(min(same), 20)}" if len(same) == 1 else "share",
            )
            axes.yaxis.set_major_formatter("{x:.0%}")
            continue
        ends = np.array([point.values for point in alike])
        low, high = np.nanmin(ends, initial=np.inf), np.nanmax(ends, initial=-np.inf)
        margin = 0.05 * (high - low) + 0.02
        axes.set(
            ylim=(low - margin, high + margin), ylabel="mean" if raw_scale else "standardised mean"
        )
        if not raw_scale:
            axes.axhline(0, color=style.FAINT, linewidth=0.8, zorder=0)
    style.cluster_legend(figure, model.naming_)
    return figure
