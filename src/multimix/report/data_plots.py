"""Figures of the rows themselves."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.colors import LinearSegmentedColormap

from multimix.data.columns import Numeric
from multimix.data.table import Table
from multimix.estimator.mixture import Multimix
from multimix.inference.models import training_rows
from multimix.report import style
from multimix.report.style import Plot, styled

_MOST_POINTS = 2_000
_MAP_ROWS = 400


def _points(model: Multimix) -> tuple[Table, np.ndarray]:
    table = training_rows(model).sample(_MOST_POINTS, np.random.default_rng(0))
    return table, model.mixture_.probabilities(table).argmax(axis=1)


def _histogram_edges(z: np.ndarray) -> np.ndarray:
    """About 30 even bins, with edges between values, since ties would make a comb otherwise."""
    low, high = np.quantile(z, [0.001, 0.999])
    distinct = np.unique(z[(z >= low) & (z <= high)])
    if len(distinct) < 2:
        return distinct[0] + np.array([-0.5, 0.5])
    ends = 1.5 * distinct[[0, -1]] - distinct[[1, -2]] / 2
    between = np.concatenate([ends[:1], (distinct[1:] + distinct[:-1]) / 2, ends[1:]])
    if len(distinct) <= 30:
        return between
    even = np.linspace(low, high, 31)[1:-1]
    return np.unique([*ends, *between[np.abs(between[:, None] - even).argmin(axis=0)]])


def draw_density(axes: Any, model: Multimix, column: Numeric) -> None:
    """The observed histogram under each cluster's weighted density."""
    rng, mixture = np.random.default_rng(0), model.mixture_
    table = training_rows(model).sample(100_000, rng)
    x = style.position(column, table[column])
    seen = ~np.isnan(x)
    x, weights = x[seen], table.weights[: table.n_rows][seen]
    edges = _histogram_edges(x)
    heights = np.histogram(x, edges, weights=weights)[0] / weights.sum() / np.diff(edges)
    axes.stairs(heights, edges, fill=True, color="#e4e4e4")
    marginal, margin = mixture.marginals[column], 0.06 * (edges[-1] - edges[0])
    if column.kind == "measured":
        points = np.linspace(edges[0] - margin, edges[-1] + margin, 150)
        densities = np.exp(marginal.log_density((points - column.center) / column.scale))
        densities /= column.scale
    else:
        # Tied values have probabilities and no density, so the model is binned as the rows are.
        z = np.unique(table[column][seen])
        last_in_bin = np.searchsorted(style.position(column, z), edges[1:-1]).clip(1, len(z) - 1)
        cuts = (z[last_in_bin - 1] + z[last_in_bin]) / 2
        points, densities = (edges[1:] + edges[:-1]) / 2, marginal.bin_probabilities(cuts)
        densities /= np.diff(edges)
    densities *= model.weights_[:, None]
    for density, color in zip(densities, style.colors(len(densities)), strict=True):
        axes.plot(points, density, color=color)
    axes.plot(points, densities.sum(axis=0), color=style.INK, linewidth=0.7, linestyle=":")
    limits = edges[0] - margin, edges[-1] + margin
    axes.set(
        title=style.short(style.title_of(model, column.name)),
        yticks=[],
        xlim=limits,
        ylim=(0, None),
    )
    axes.spines.left.set_visible(False)
    style.label_ticks(axes.xaxis, column)


@styled
def plot_densities(model: Multimix, columns: Sequence[Any] | None = None) -> Plot:
    """Each continuous column's histogram and the clusters' fitted densities."""
    shown = style.leading(model, columns, Numeric)
    figure, panels = style.panels(len(shown), height=1.9)
    for axes, column in zip(panels, shown, strict=True):
        draw_density(axes, model, column)
    style.cluster_legend(figure, model.naming_)
    return figure


@styled
def plot_pairs(model: Multimix, columns: Sequence[Any] | None = None) -> Plot:
    """Pairwise densities of the leading continuous columns, over the rows coloured by cluster."""
    pairs = list(combinations(style.leading(model, columns, Numeric, most=3), 2))
    (table, clusters), palette = _points(model), np.array(style.colors(model.mixture_.n_clusters))
    figure, panels = style.panels(len(pairs), height=3.0)
    for axes, pair in zip(panels, pairs, strict=True):
        x, y = (style.position(column, table[column]) for column in pair)
        both = ~np.isnan(x + y)
        axes.scatter(
            x[both],
            y[both],
            s=7,
            c=palette[clusters[both]],
            alpha=0.6,
            linewidths=0,
            rasterized=True,
        )
        if (
            both.sum() > 20
            and x[both].std()
            and y[both].std()
            and abs(np.corrcoef(x[both], y[both])[0, 1]) < 0.9999
        ):
            weights = table.weights[: table.n_rows][both]
            contours = {
                "levels": 5,
                "gridsize": 50,
                "cut": 1,
                "linewidths": 0.6,
                "warn_singular": False,
            }
            sns.kdeplot(x=x[both], y=y[both], weights=weights, color=style.INK, ax=axes, **contours)
        titles = [style.short(style.title_of(model, column.name)) for column in pair]
        axes.set(xlabel=titles[0], ylabel=titles[1])
        for axis, column in zip((axes.xaxis, axes.yaxis), pair, strict=True):
            style.label_ticks(axis, column)
    style.cluster_legend(figure, model.naming_)
    return figure


@styled
def plot_scatter_3d(model: Multimix, columns: Sequence[Any] | None = None) -> Plot:
    """The rows in the three leading continuous columns."""
    shown, (table, clusters) = style.leading(model, columns, Numeric, most=3), _points(model)
    figure, (axes,) = style.panels(1, height=4.6, subplot_kw={"projection": "3d"})
    points = np.array([style.position(column, table[column]) for column in shown])
    whole = ~np.isnan(points).any(axis=0)
    palette = np.array(style.colors(model.mixture_.n_clusters))
    axes.scatter(*points[:, whole], s=8, c=palette[clusters[whole]], linewidths=0, rasterized=True)
    for axis, column in zip((axes.xaxis, axes.yaxis, axes.zaxis), shown, strict=True):
        axis.set_label_text(style.short(style.title_of(model, column.name)))
        style.label_ticks(axis, column)
    axes.set_box_aspect(None, zoom=0.88)
    style.cluster_legend(figure, model.naming_)
    return figure


@styled
def plot_missingness(X: Any) -> Plot:
    """Where values are missing. In a long table, each stripe is the share over a run of rows."""
    missing = pd.DataFrame(X).isna()
    shares = missing.mean()
    missing = missing[shares.nlargest(40).index] if missing.shape[1] > 40 else missing
    starts = np.unique(
        np.linspace(
            0,
            len(missing),
            _MAP_ROWS if len(missing) > 2 * _MAP_ROWS else len(missing),
            endpoint=False,
        )
        .round()
        .astype(int)
    )
    stripes = np.add.reduceat(missing.to_numpy(), starts, dtype=float).T / np.diff(
        starts, append=len(missing)
    )
    figure, (axes,) = style.panels(1, height=0.2 * missing.shape[1] + 0.6)
    figure.set_figwidth(style.WIDTH)
    shade = LinearSegmentedColormap.from_list("missing", ["#f2f2f2", style.INK])
    extent = (0.5, len(missing) + 0.5, missing.shape[1] - 0.5, -0.5)
    axes.imshow(
        stripes, cmap=shade, vmin=0, vmax=1, aspect="auto", interpolation="none", extent=extent
    )
    axes.set_yticks(
        range(missing.shape[1]), [f"{style.short(name)} ({shares[name]:.0%})" for name in missing]
    )
    axes.set_xlabel("row")
    axes.ticklabel_format(axis="x", style="plain")
    return figure
