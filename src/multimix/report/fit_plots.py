"""Figures of how the model was chosen, and how well it fits."""

from typing import Any

import numpy as np
import pandas as pd

from multimix.estimator.search import Selection
from multimix.report import style
from multimix.report.style import Plot, styled

_MOST_HEAT_COLUMNS = 30


def searched(selection: Selection) -> bool:
    return bool((selection.table_.step != "given").any())


def _with_sizes(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(size=table.n_components + table.extra_components.fillna(0).astype(int))


def finalists(selection: Selection) -> pd.DataFrame:
    """The best model with each number of components, which is in the column `size`."""
    score = "search_score" if searched(selection) else selection.criterion
    table = _with_sizes(selection.table_[selection.table_.finalist])
    table = table.dropna(subset=score) if searched(selection) else table
    return table.sort_values(score, kind="stable").drop_duplicates("size").sort_values("size")


@styled
def plot_criteria(selection: Selection) -> Plot:
    """The criteria against the number of components, each relative to its own best."""
    best = finalists(selection)
    if searched(selection):
        curves = {selection.criterion: best.search_score}
    else:
        curves = {name: best[name] for name in (selection.criterion, "bic", "aic", "icl")}
    figure, (axes,) = style.panels(1, height=2.8)
    for (name, curve), color in zip(curves.items(), style.colors(len(curves)), strict=True):
        width = 2.2 if name == selection.criterion else 1.0
        look = {"color": color, "linewidth": width, "markersize": 4}
        axes.plot(best["size"], curve - curve.min(), "o-", label=name.upper(), **look)
    axes.axvline(selection.best_.mixture_.n_components, color=style.FAINT, zorder=0)
    axes.set(
        xticks=best["size"],
        xlabel="number of components" if searched(selection) else "number of clusters",
        ylabel="above the best (lower is better)",
    )
    _compress(axes)
    axes.legend()
    return figure


def _compress(axes: Any) -> None:
    """Linear near the best and logarithmic far from it, so that close calls stay visible."""
    axes.set_yscale("symlog", linthresh=10)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set_ylim(-1, 1.5 * max(axes.dataLim.ymax, 0) + 1)


@styled
def plot_search_path(selection: Selection) -> Plot:
    """Every model tried while exploring, and the best so far for each size."""
    table = _with_sizes(selection.table_.dropna(subset="search_score"))
    table = table[table.rows == table.rows.min()]
    gap = table.search_score - table.search_score.min()
    counts = sorted(table["size"].unique())
    palette = dict(zip(counts, style.colors(len(counts)), strict=True))
    figure, (axes,) = style.panels(1, height=3.0)
    for count, gaps in gap.groupby(table["size"]):
        order = np.arange(1, len(gaps) + 1)
        axes.plot(order, gaps, ".", color=palette[count], alpha=0.35, markersize=4)
        axes.step(order, gaps.cummin(), where="post", color=palette[count])
    axes.set(
        xlabel="models tried with this number of components",
        ylabel=f"{selection.criterion.upper()} above the best",
    )
    _compress(axes)
    style.legend(figure, {f"{count}": color for count, color in palette.items()})
    return figure


@styled
def plot_residuals(residuals: pd.DataFrame) -> Plot:
    """`bivariate_residuals` as a heat map. A dot marks a pair that is fitted exactly."""
    names = list(dict.fromkeys(residuals[["column_1", "column_2"]].to_numpy().ravel()))[
        :_MOST_HEAT_COLUMNS
    ]
    place = {name: at for at, name in enumerate(names)}
    figure, (axes,) = style.panels(1, height=min(6.5, 0.27 * len(names) + 1.6))
    heat = np.full((len(names), len(names)), np.nan)
    for pair in residuals[
        residuals.column_1.isin(names) & residuals.column_2.isin(names)
    ].itertuples():
        column, row = sorted((place[pair.column_1], place[pair.column_2]))
        heat[row, column] = pair.residual
        exact = pair.same_cell and not pair.df
        if exact or (pair.p_adjusted < 0.05 and len(names) <= 20):
            text = "•" if exact else f"{pair.residual:.0f}"
            axes.text(
                column,
                row - 1,
                text,
                ha="center",
                va="center",
                fontsize=7,
                color="white" if pair.residual > 7 else style.INK,
            )
    image = axes.imshow(heat[1:, :-1], cmap="OrRd", vmin=0, vmax=10, interpolation="none")
    labels = [style.short(name, 20) for name in names]
    axes.set_xticks(
        range(len(names) - 1),
        labels[:-1],
        rotation=45 if len(names) <= 20 else 90,
        ha="right",
        rotation_mode="anchor",
    )
    axes.set_yticks(range(len(names) - 1), labels[1:])
    figure.colorbar(image, label="bivariate residual", shrink=0.8, extend="max")
    return figure


def margin_misfit(margins: pd.DataFrame) -> pd.Series:
    """For each column, the share of rows that would have to change bin; worst first."""
    gaps = (margins.completed - margins.fitted).abs().groupby(margins.column, sort=False).sum() / 2
    return gaps.round(6).sort_values(ascending=False, kind="stable")


@styled
def plot_margins(margins: pd.DataFrame) -> Plot:
    """`margins` for the six columns that fit worst."""
    worst = margin_misfit(margins).head(6)
    figure, panels = style.panels(len(worst), height=2.1)
    accent = style.colors(4)[3]
    for axes, name in zip(panels, worst.index, strict=True):
        shares = margins[margins.column == name].head(10)
        axes.barh(range(len(shares)), 100 * shares.completed, color=style.FAINT)
        axes.plot(100 * shares.fitted, range(len(shares)), "o", color=accent, markersize=4)
        axes.set_yticks(range(len(shares)), [style.short(label, 18) for label in shares.bin])
        axes.xaxis.set_major_formatter("{x:.0f}%")
        axes.set_title(style.short(name), loc="right")
        axes.invert_yaxis()
    style.legend(figure, {"data, completed": style.FAINT, "model": accent})
    return figure
