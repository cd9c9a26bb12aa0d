"""Figures of what the model says."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from multimix.base.errors import DataError
from multimix.data.columns import Categorical, Numeric
from multimix.estimator.discretizer import MixtureDiscretizer
from multimix.estimator.mixture import Multimix
from multimix.model import profiles
from multimix.report import style
from multimix.report.data_plots import draw_density
from multimix.report.style import Plot, styled

_MOST_LEVELS = 7
_MOST_BARS = 30
_MOST_NODES = 36


@styled
def plot_fitted(model: Multimix, columns: Sequence[Any] | None = None) -> Plot:
    """Each cluster's fitted median, quartiles and 5% to 95% range, or share of each level."""
    mixture, shown = model.mixture_, style.leading(model, columns)
    count, order = mixture.n_clusters, list(model.naming_.order)
    palette, constraints = (
        list(style.cluster_colors(model.naming_).values()),
        profiles.constraints(mixture),
    )
    figure, panels = style.panels(len(shown), height=max(1.8, 0.3 * count + 0.7))
    for axes, column in zip(panels, shown, strict=True):
        if isinstance(column, Categorical):
            shares = profiles.level_shares(mixture, column)
            kept = np.sort(np.argsort(-(mixture.weights @ shares), kind="stable")[:_MOST_LEVELS])
            for k, color in enumerate(palette):
                offset = (k - (count - 1) / 2) * 0.8 / count
                axes.barh(
                    np.arange(len(kept)) + offset,
                    100 * shares[order[k], kept],
                    0.8 / count,
                    color=color,
                    linewidth=0,
                )
            axes.set_yticks(
                range(len(kept)), [style.short(column.levels[code], 20) for code in kept]
            )
            axes.xaxis.set_major_formatter("{x:.0f}%")
        else:
            points = [0.05, 0.25, 0.5, 0.75, 0.95]
            spans = style.place(
                column, profiles.quantiles(mixture, column, points, model.training_)[order]
            )
            axes.hlines(range(count), spans[:, 0], spans[:, 4], palette, linewidth=1.2)
            axes.hlines(range(count), spans[:, 1], spans[:, 3], palette, linewidth=7)
            axes.plot(
                spans[:, 2], range(count), "|", color="white", markersize=7, markeredgewidth=1.5
            )
            axes.set(yticks=[], ylim=(-0.6, count - 0.4))
            style.label_ticks(axes.xaxis, column)
        axes.invert_yaxis()
        title, constraint = (
            style.short(style.title_of(model, column.name)),
            constraints[column.name],
        )
        axes.set_title(f"{title}\n({constraint})" if constraint else title)
    style.cluster_legend(figure, model.naming_)
    return figure


@styled
def plot_separation(model: Multimix) -> Plot:
    """Columns ranked by how much of the cluster each one tells on its own."""
    shares = profiles.separation(model.mixture_).head(_MOST_BARS)
    figure, (axes,) = style.panels(1, height=0.21 * len(shares) + 0.6)
    bars = axes.barh(range(len(shares)), shares, color=style.colors(1)[0])
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.set_yticks(
        range(len(shares)),
        style.distinct([style.title_of(model, name) for name in shares.index], 40),
    )
    axes.set(
        xlim=(0, 1.08),
        ylim=(len(shares) - 0.4, -0.6),
        xlabel="share of the cluster's entropy that the column explains",
    )
    return figure


@styled
def plot_graph(model: Multimix) -> Plot:
    """The independence graph: each cell is a clique, joined to the cluster unless it is common."""
    shown = set(style.leading(model, None, most=_MOST_NODES))
    cells = [
        (cell, drawn)
        for cell in model.mixture_.cells
        if (drawn := [c for c in cell.columns if c in shown])
    ]
    figure, (axes,) = style.panels(1, height=4.0 if len(shown) < 16 else 6.0)
    turns = iter(np.linspace(np.pi / 2, -3 * np.pi / 2, len(shown), endpoint=False))
    for cell, columns in cells:
        angles = [next(turns) for _ in columns]
        places = [(np.cos(angle), np.sin(angle)) for angle in angles]
        for pair in combinations(places, 2):
            axes.plot(
                *zip(*pair, strict=True),
                color=style.colors(4)[3],
                linewidth=2 if len(columns) < 6 else 0.5,
            )
        for column, angle, (x, y) in zip(columns, angles, places, strict=True):
            if cell.sharing != "all" and model.mixture_.n_clusters > 1:
                axes.plot([0, x], [0, y], color=style.FAINT, linewidth=1, zorder=1)
            fill = style.INK if isinstance(column, Categorical) else "white"
            axes.plot(x, y, "o", color=style.INK, markerfacecolor=fill, markersize=8, zorder=3)
            left = x < -0.01
            text = {"ha": "right" if left else "left", "va": "center", "rotation_mode": "anchor"}
            if len(shown) >= 16:
                text["rotation"] = np.degrees(angle) + 180 * left
            elif abs(x) <= 0.01:
                text["ha"] = "center"
            axes.text(1.11 * x, 1.11 * y, style.short(column.name, 22), **text)
    if model.mixture_.n_clusters > 1:
        axes.text(
            0,
            0,
            "cluster",
            ha="center",
            va="center",
            bbox={"boxstyle": "round", "facecolor": "white", "edgecolor": style.INK},
            zorder=4,
        )
    reach = 1.25 if len(shown) < 16 else 1.7
    axes.set(aspect="equal", xlim=(-1.9, 1.9), ylim=(-reach, reach))
    axes.set_axis_off()
    return figure


@styled
def plot_bins(discretizer: MixtureDiscretizer, columns: Sequence[Any] | None = None) -> Plot:
    """Each column's intervals and their codes, over the fitted densities."""
    model = discretizer.model_
    if model is None:
        raise DataError("This discretizer has no mixture whose densities could be drawn.")
    shown = style.leading(model, columns, Numeric)
    figure, panels = style.panels(len(shown), height=1.9)
    for axes, column in zip(panels, shown, strict=True):
        draw_density(axes, model, column)
        axes.set_ylim(0, 1.2 * axes.get_ylim()[1])
        bins, (left, right) = discretizer.bins_[column.name], axes.get_xlim()
        ends = np.clip([left, *style.place(column, np.array(bins.cuts)), right], left, right)
        for code, low, high in zip(bins.codes, ends[:-1], ends[1:], strict=True):
            if high > low:
                axes.text(
                    (low + high) / 2,
                    0.92,
                    str(code),
                    transform=axes.get_xaxis_transform(),
                    ha="center",
                    fontsize=8,
                )
                if low > left:
                    axes.axvline(low, color=style.INK, linewidth=0.7)
    style.cluster_legend(figure, model.naming_)
    return figure
