"""The report's tables about the model, as frames of text."""

import numpy as np
import pandas as pd

from multimix.base.criteria import CRITERIA
from multimix.base.levels import level_text
from multimix.data.columns import Categorical
from multimix.estimator.discretizer import MixtureDiscretizer
from multimix.model import profiles
from multimix.report import style
from multimix.report.findings import Findings
from multimix.report.fit_plots import finalists
from multimix.report.numbers import BLANK, digits_for, fixed, interval, number, p_value, percent

MOST_ROWS = 400
_MOST_LEVELS = 8
_SHARING = {
    "none": "nothing",
    "covariance": "the covariance",
    "all": "everything: it tells nothing of the cluster",
}


def _contrasts(findings: Findings) -> list[str]:
    """For each cluster, the columns in which it stands farthest from the others."""
    mixture = findings.model.mixture_
    others = mixture.weights * (1 - np.eye(mixture.n_clusters))
    others /= others.sum(axis=1, keepdims=True)
    phrases: list[list[tuple[float, str]]] = [[] for _ in others]
    for column in style.leading(findings.model, None, most=40):
        marginal = mixture.marginals[column]
        if isinstance(column, Categorical):
            shares = profiles.level_shares(mixture, column)
            # Cohen's h, which reads like a difference in standard deviations.
            gaps = 2 * (
                np.arcsin(np.sqrt(shares.clip(0, 1)))
                - np.arcsin(np.sqrt((others @ shares).clip(0, 1)))
            )
            for k, code in enumerate(gaps.argmax(axis=1)):
                phrases[k].append(
                    (
                        gaps[k, code],
                        f"{column.name} = {column.levels[code]} in {percent(shares[k, code])}",
                    )
                )
        else:
            means, deviation = (
                marginal.mean()[:, 0],
                np.sqrt(mixture.weights @ marginal.variance()[:, 0]),
            )
            medians = profiles.quantiles(mixture, column, [0.5])[:, 0]
            for k, gap in enumerate((means - others @ means) / deviation):
                median = number(medians[k], digits_for(medians, np.ptp(medians)))
                phrases[k].append(
                    (
                        abs(gap),
                        f"{'higher' if gap > 0 else 'lower'} {column.name} (median {median})",
                    )
                )
    return [
        "; ".join(text for size, text in sorted(found, reverse=True)[:3] if size > 0.25)
        or "near the others' average"
        for found in phrases
    ]


def clusters(findings: Findings) -> pd.DataFrame:
    model, inference = findings.model, findings.inference
    weights = inference["parameters"].query("parameter == 'weight'")
    table = {
        "cluster": range(model.mixture_.n_clusters),
        "share": map(percent, model.weights_),
        "95% interval": [
            BLANK if np.isnan(w.lower) else f"{percent(w.lower)} to {percent(w.upper)}"
            for w in weights.itertuples()
        ],
        "rows": [
            f"{count:,}"
            for count in np.bincount(findings.assigned.cluster, minlength=model.mixture_.n_clusters)
        ],
        "mean probability": [fixed(value, 2) for value in np.diag(inference["classification"])],
    }
    if inference["stability"] is not None:
        table["stability"] = [fixed(value, 2) for value in inference["stability"].mean()]
    return pd.DataFrame(table | {"what stands out": _contrasts(findings)})


def profile(findings: Findings) -> pd.DataFrame:
    mixture, rows = findings.model.mixture_, []
    for name, share in findings.selection.separation_.items():
        column = findings.model.schema_.named[name]
        if isinstance(column, Categorical):
            shares = profiles.level_shares(mixture, column)
            kept = np.sort(np.argsort(-(mixture.weights @ shares), kind="stable")[:_MOST_LEVELS])
            for code in kept:
                lead = [name, fixed(share, 2)] if code == kept[0] else ["", ""]
                rows.append([*lead, column.levels[code], *map(percent, shares[:, code])])
        else:
            quartiles = profiles.quantiles(mixture, column, [0.25, 0.5, 0.75])
            digits = digits_for(quartiles[:, 1], np.ptp(quartiles))
            cells = (
                f"{number(mid, digits)} ({interval(low, high, digits)})"
                for low, mid, high in quartiles
            )
            rows.append([name, fixed(share, 2), "", *cells])
    return pd.DataFrame(
        rows,
        columns=[
            "column",
            "separation",
            "level",
            *(f"cluster {k}" for k in range(mixture.n_clusters)),
        ],
    )


def cross_table(counts: pd.DataFrame | None) -> pd.DataFrame | None:
    return (
        None
        if counts is None
        else counts.map("{:,}".format)
        .rename(columns=level_text)
        .rename_axis(index="cluster", columns=None)
        .reset_index(allow_duplicates=True)
    )


def against_label(findings: Findings) -> pd.DataFrame | None:
    label = findings.dataset.label
    return None if label is None else cross_table(pd.crosstab(findings.assigned.cluster, label))


def candidates(findings: Findings) -> pd.DataFrame:
    """One structure across K if that was asked for, and else the best given model for each K."""
    best = findings.inference["enumeration"]
    best = finalists(findings.selection) if best is None else best
    table = {
        "K": best.n_components.astype(str) + np.where(best.chosen, " (chosen)", ""),
        "parameters": best.n_parameters.map(lambda n: fixed(n, 0)),
    }
    table |= {"log-likelihood": best.log_likelihood.map(lambda value: fixed(value, 1))}
    table |= {name.upper(): best[name].map(lambda value: fixed(value, 0)) for name in CRITERIA}
    table |= {
        "entropy": best.relative_entropy.map(lambda value: fixed(value, 2)),
        "smallest": best.smallest_cluster.map(percent),
        "starts at best": [
            f"{found:.0f} of {made:.0f}" if made > 1 else BLANK
            for found, made in zip(best.n_starts_at_best, best.n_starts, strict=True)
        ],
    }
    for name, title in (("vlmr_p_value", "VLMR p"), ("bootstrap_p_value", "bootstrap p")):
        if name in best and best[name].notna().any():
            table[title] = best[name].map(p_value)
    remarks = best.status.replace("ok", "").mask(best.converged.eq(False), "not converged")
    return pd.DataFrame(table | ({"remark": remarks} if remarks.any() else {}))


def components_tried(findings: Findings) -> pd.DataFrame:
    best = finalists(findings.selection)
    return pd.DataFrame(
        {
            "components": best["size"],
            "parameters": [fixed(count, 0) for count in best.n_parameters],
            findings.selection.criterion.upper(): [fixed(score, 1) for score in best.search_score],
            "shallowest valley": [fixed(depth, 1) for depth in best.valley],
            "clusters with clear valleys": best.n_components,
        }
    )


def cells(findings: Findings) -> pd.DataFrame:
    rows = [
        (", ".join(column.label for column in cell.columns), cell.family, _SHARING[cell.sharing])
        for cell in sorted(findings.model.mixture_.cells, key=lambda cell: -len(cell.columns))
    ]
    table = pd.DataFrame(rows, columns=["columns", "family", "the clusters share"])
    return table if findings.model.mixture_.n_clusters > 1 else table.iloc[:, :2]


def parameters(summary: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for entry in summary.head(MOST_ROWS).itertuples():
        digits = 3 if np.isnan(entry.se) else digits_for([entry.estimate], entry.se)
        row = {
            "cluster": "all" if pd.isna(entry.cluster) else entry.cluster,
            "parameter": entry.parameter,
            "column": entry.column,
            "level": entry.level,
        }
        estimate = 0 if entry.note and abs(entry.estimate) < 1e-4 else entry.estimate
        row |= {
            "estimate": number(estimate, digits),
            "SE": number(entry.se, 2),
            "95% interval": entry.note or interval(entry.lower, entry.upper, digits),
        }
        if "bootstrap_se" in summary:
            row["bootstrap interval"] = interval(
                entry.bootstrap_lower, entry.bootstrap_upper, digits
            )
        if "component" in summary:
            row = {"component": BLANK if pd.isna(entry.component) else entry.component} | row
        rows.append(row)
    return pd.DataFrame(rows)


def odds_ratios(findings: Findings) -> pd.DataFrame:
    odds = parameters(findings.inference["parameters"].query("parameter == 'odds ratio'"))
    return odds.drop(columns=["parameter", "level", "SE"], errors="ignore").rename(
        columns={"column": "covariate", "estimate": "odds ratio"}
    )


def ranges(discretizer: MixtureDiscretizer) -> pd.DataFrame:
    def span(low: float, high: float) -> str:
        lower, upper = (
            f"{end:.{15 if discretizer.method == 'information' else 6}g}" for end in (low, high)
        )
        if np.isinf(low):
            return "all values" if np.isinf(high) else f"below {upper}"
        return f"{lower} and above" if np.isinf(high) else f"{lower} to {upper}"

    rows = [
        (
            name,
            "; ".join(f"{code}: {span(*ends)}" for code, *ends in bins.intervals()),
            bins.fallback and f"quantile bins, since {bins.fallback}",
        )
        for name, bins in discretizer.bins_.items()
    ]
    return pd.DataFrame(rows, columns=["column", "code: range", "remark"]).iloc[
        :, : 3 if discretizer.fallback_ else 2
    ]


def columns_read(findings: Findings) -> pd.DataFrame:
    read = findings.dataset.columns
    use = read.kind.where(read.kind != "", "not modelled: " + read.set_aside)
    for (
        column
    ) in findings.model.schema_.columns:  # a classic model's name overrides the usual kinds
        kind, other = ("categorical", "continuous")[:: 1 if column.has_levels else -1]
        use = use.mask((read.column == column.name) & (use == other), kind)
    return pd.DataFrame(
        {
            "column": read.column,
            "use": use,
            "missing": [percent(share, 1) for share in read.missing],
        }
    )
