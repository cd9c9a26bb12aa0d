"""Figures of the missingness study and the validation."""

import numpy as np
import pandas as pd

from multimix.report import style
from multimix.report.style import Plot, styled

_MEASURES = {
    "agreement_with_rate_0": "agreement with the clusters at rate 0",
    "agreement_with_label": "agreement with the label",
    "mean_drift": "drift of the means, in SDs",
}


def _palette(methods: pd.Series) -> dict[str, object]:
    others = [name for name in methods.unique() if name != "continuous"]
    reference = {"continuous": style.INK} if len(others) < methods.nunique() else {}
    return reference | dict(zip(others, style.colors(len(others)), strict=True))


@styled
def plot_agreement(scores: pd.DataFrame) -> Plot:
    """Means over replicates against the rate, with bands from the 10th to the 90th percentile."""
    measures = [name for name in _MEASURES if name in scores and scores[name].notna().any()]
    (figure, panels), palette = style.panels(len(measures), height=2.8), _palette(scores.method)
    for axes, measure in zip(panels, measures, strict=True):
        for method, color in palette.items():
            by_rate = scores[scores.method == method].groupby("rate")[measure]
            rates = 100 * by_rate.mean().index
            axes.plot(rates, by_rate.mean(), "o-", color=color, markersize=4)
            axes.fill_between(
                rates,
                by_rate.quantile(0.1),
                by_rate.quantile(0.9),
                color=color,
                alpha=0.15,
                linewidth=0,
            )
        axes.set(title=_MEASURES[measure], xlabel="values deleted (%)")
    style.legend(figure, palette)
    return figure


def _by_protocol_and_classifier(scores: pd.DataFrame, height: float) -> tuple[Plot, list]:
    parts = list(scores[scores.rate == 0].groupby(["protocol", "classifier"], sort=False))
    figure, panels = style.panels(len(parts), across=2, height=height)
    for axes, (keys, _) in zip(panels, parts, strict=True):
        axes.set_title(", ".join(keys))
    return figure, [(axes, part) for axes, (_, part) in zip(panels, parts, strict=True)]


@styled
def plot_roc(scores: pd.DataFrame) -> Plot:
    """ROC curves with no values deleted, averaged over the hold-outs."""
    (figure, parts), palette = _by_protocol_and_classifier(scores, 2.9), _palette(scores.method)
    for axes, part in parts:
        for method, curves in part.groupby("method", sort=False).roc:
            curve = np.mean(list(curves), axis=0)
            axes.plot(
                [0, *np.linspace(0, 1, len(curve))],
                [0, *curve],
                color=palette[method],
                linewidth=1.1,
            )
        axes.plot([0, 1], [0, 1], color=style.FAINT, linewidth=0.7)
        axes.set(xlabel="false positive rate", ylabel="true positive rate")
    style.legend(figure, palette)
    return figure


@styled
def plot_paired_scores(scores: pd.DataFrame) -> Plot:
    """Each hold-out's AUROC as a line across the methods, with no values deleted."""
    figure, parts = _by_protocol_and_classifier(scores, 2.6)
    for axes, part in parts:
        paired = part.pivot(index="method", columns="holdout", values="auroc").loc[
            part.method.unique()
        ]
        axes.plot(paired.to_numpy(), color=style.FAINT, linewidth=0.6)
        axes.plot(paired.mean(axis=1).to_numpy(), "o-", color=style.colors(1)[0])
        axes.set_xticks(range(len(paired)), paired.index, rotation=20)
        axes.set_ylabel("AUROC")
    return figure


@styled
def plot_short_form(curve: pd.DataFrame) -> Plot:
    """`ShortForm.curve`: cross-validated agreement as columns are added."""
    figure, (axes,) = style.panels(1, height=3.2)
    chosen, labels = curve[curve.chosen], style.distinct(list(map(str, curve.column)), 20)
    axes.plot(curve.n_columns, curve.agreement, "o-", color=style.INK, markersize=4)
    axes.plot(
        chosen.n_columns,
        chosen.agreement,
        "o",
        markersize=11,
        markerfacecolor="none",
        color=style.colors(4)[3],
    )
    texts = [f"{label} ({count})" for label, count in zip(labels, curve.n_columns, strict=True)]
    axes.set_xticks(curve.n_columns, texts, rotation=45, ha="right", rotation_mode="anchor")
    axes.set(
        xlabel="the column added (number of columns)",
        ylabel="agreement with the whole model",
        ylim=(None, 1.003),
    )
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.yaxis.get_major_locator().set_params(steps=[1, 2, 5, 10], nbins=5)
    axes.grid(axis="y", color="#eeeeee")
    return figure
