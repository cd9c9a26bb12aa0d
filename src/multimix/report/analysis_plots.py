"""Figures of outcomes, survival, treatment effects, replication and sensitivity."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator

from multimix.base.naming import Naming
from multimix.report import style
from multimix.report.style import Plot, styled

_MOST_BARS = 30


def outcome_rows(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Without the first level of a yes-or-no outcome, which only mirrors the second."""
    levels = outcomes.groupby("outcome", sort=False)["level"]
    return outcomes[
        (levels.transform("nunique") != 2) | (outcomes.level != levels.transform("first"))
    ]


def _named(rows: pd.DataFrame, naming: Naming | None) -> Naming:
    """Without the model's `naming_`, the names that the table holds."""
    names = dict(zip(rows.cluster, rows.get("cluster_name", [None] * len(rows)), strict=True))
    return naming or Naming.of(int(rows.cluster.max()) + 1, names)


def _draw_by_cluster(axes: Any, rows: pd.DataFrame, groups: list[Any], naming: Naming) -> None:
    count = len(naming.order)
    for place, (k, color) in enumerate(style.cluster_colors(naming).items()):
        estimates = rows[rows.cluster == k].head(len(groups))
        y = np.arange(len(estimates)) + (place - (count - 1) / 2) * 0.6 / count
        axes.hlines(y, estimates.lower, estimates.upper, color)
        axes.plot(estimates.estimate, y, "o", color=color)
    axes.set_yticks(range(len(groups)), map(style.short, groups))
    axes.set_ylim(len(groups) - 0.5, -0.5)


@styled
def plot_outcomes(outcomes: pd.DataFrame, naming: Naming | None = None) -> Plot:
    """The estimates and intervals of `cluster_outcomes`."""
    parts = list(outcome_rows(outcomes).groupby(["outcome", "level"], sort=False))[
        : style.MOST_PANELS
    ]
    naming = _named(outcomes, naming)
    count, groups = outcomes.cluster.nunique(), list(outcomes.group.unique())[:_MOST_BARS]
    figure, panels = style.panels(len(parts), across=2, height=0.17 * count * len(groups) + 1.2)
    for axes, ((name, level), part) in zip(panels, parts, strict=True):
        _draw_by_cluster(axes, part, groups, naming)
        title = (
            f"share with {style.short(name)} = {style.short(level)}"
            if level
            else f"mean {style.short(name)}"
        )
        axes.set_title(title)
    style.cluster_legend(figure, naming)
    return figure


def _draw_curves(
    axes: Any, curves: pd.DataFrame, by: str, labels: dict[Any, str], palette: list[Any]
) -> None:
    """With the numbers at risk in rows under the axis."""
    marks = curves.time[curves.at_risk.notna()].unique()
    below = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points", "fontsize": 8}
    for row, ((key, label), color) in enumerate(zip(labels.items(), palette, strict=True)):
        curve = curves[curves[by] == key]
        marked, drop = curve.dropna(subset="at_risk"), -44 - 11 * row
        axes.step(curve.time, curve.survival, where="post", color=color, label=label)
        nudge = (row - (len(labels) - 1) / 2) * 0.006 * curves.time.max()
        axes.vlines(
            marked.time[1:] + nudge,
            marked.lower[1:],
            marked.upper[1:],
            color,
            alpha=0.5,
            linewidth=1,
        )
        for time, count in zip(marked.time, marked.at_risk, strict=True):
            axes.annotate(f"{count:,.0f}", (time, 0), (0, drop), ha="center", color=color, **below)
    axes.annotate("at risk", (0, 0), (-12, -32), **below)
    axes.set(
        xticks=marks,
        ylim=(0, 1.02),
        xlim=(-0.02 * curves.time.max(), 1.02 * curves.time.max() or 1),
    )
    axes.yaxis.set_major_formatter("{x:.0%}")


@styled
def plot_survival(curves: pd.DataFrame, time: str = "time", naming: Naming | None = None) -> Plot:
    """`ThreeStep.survival`: a curve for each cluster, or with groups a panel for each cluster."""
    naming = _named(curves, naming)
    clusters = {k: style.short(label) for k, label in naming.shown.items()}
    groups = {name: style.short(name) for name in curves.group.unique()[: style.MOST_PANELS]}
    if len(groups) == 1:
        figure, panels = style.panels(1, height=3.3 + 0.16 * len(clusters))
        _draw_curves(
            panels[0], curves, "cluster", clusters, list(style.cluster_colors(naming).values())
        )
        style.cluster_legend(figure, naming)
    else:
        figure, panels = style.panels(len(clusters), across=2, height=2.9 + 0.16 * len(groups))
        for axes, (k, title) in zip(panels, clusters.items(), strict=True):
            _draw_curves(
                axes, curves[curves.cluster == k], "group", groups, style.group_colors(len(groups))
            )
            axes.set_title(title)
        style.legend(
            figure, dict(zip(groups.values(), style.group_colors(len(groups)), strict=True))
        )
    for axes in panels:
        axes.set(xlabel=style.short(time), ylabel="without the event")
    return figure


def _scale_for(axes: Any, name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Set up the axis of an effect. Returns the rows, with open ends drawn as far as the others."""
    axis, is_ratio = getattr(axes, f"{name}axis"), rows.measure.iloc[0] == "hazard ratio"
    getattr(axes, "axvline" if name == "x" else "axhline")(
        float(is_ratio), color=style.FAINT, zorder=0
    )
    axis.set_label_text(rows.measure.iloc[0])
    if not is_ratio:
        return rows
    axes.set(**{f"{name}scale": "log"})
    span = rows.upper.max() / max(rows.lower.min(), 1e-9)
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if span > 6 else (1, 1.2, 1.5, 2, 3, 5, 7)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")
    return rows.assign(**rows[["estimate", "lower", "upper"]].clip(0.02, 50))


def outcome_title(name: object, level: object) -> str:
    return f"{name} = {level}" if level else str(name)


@styled
def plot_effects(effects: pd.DataFrame, naming: Naming | None = None) -> Plot:
    """`ThreeStep.treatment_effects`, with a panel for each outcome."""
    parts = list(effects.groupby(["outcome", "level", "measure"], sort=False))[: style.MOST_PANELS]
    naming = _named(effects, naming)
    count, arms = effects.cluster.nunique(), list(effects.treatment.unique())
    figure, panels = style.panels(len(parts), across=2, height=0.17 * count * len(arms) + 1.3)
    for axes, ((name, level, _), part) in zip(panels, parts, strict=True):
        _draw_by_cluster(axes, _scale_for(axes, "x", part), arms, naming)
        axes.set_title(style.short(outcome_title(name, level)))
    style.cluster_legend(figure, naming)
    return figure


@styled
def plot_sensitivity(
    clusters: pd.DataFrame, estimates: pd.DataFrame | None = None, naming: Naming | None = None
) -> Plot:
    """The `clusters` and the first `estimates` of `missingness_sensitivity`, against the shift."""
    parts = []
    if estimates is not None and len(estimates):
        keys = [
            key
            for key in ("outcome", "level", "measure", "cluster", "against", "treatment")
            if key in estimates
        ]
        parts = [part for _, part in estimates.groupby(keys, sort=False, dropna=False)][:5]
    figure, panels = style.panels(1 + len(parts), height=2.4)
    for at, (axes, part) in enumerate(zip(panels, [clusters, *parts], strict=True)):
        rows = part[part.scenario != "by cluster"].sort_values("shift")
        if at:
            rows, first = _scale_for(axes, "y", rows), rows.iloc[0]
            axes.fill_between(
                rows["shift"], rows.lower, rows.upper, color=style.FAINT, alpha=0.5, linewidth=0
            )
            axes.set_title(
                style.short(outcome_title(first.outcome, first.level))
                + "\n"
                + style.short(
                    comparison(first, naming or Naming.of(clusters.filter(like="share_").shape[1])),
                    36,
                ),
                fontsize=9,
            )
        else:
            axes.set(ylabel="rows that change cluster")
            axes.yaxis.set_major_formatter("{x:.1%}")
        axes.plot(
            rows["shift"], rows.estimate if at else rows.moved, "o-", color=style.INK, markersize=3
        )
        axes.set_xlabel("shift of the unseen values, in SDs")
    return figure


def comparison(row: pd.Series, naming: Naming) -> str:
    if pd.notna(row.get("treatment")):
        return f"{row.treatment} in {naming.name_of(row.cluster)}"
    return f"{naming.name_of(row.cluster)} against {naming.name_of(row.against)}"
