"""The report's tables about the model, as frames of text."""

import numpy as np
import pandas as pd

from multimix.base.criteria import CRITERIA
from multimix.base.naming import Naming
from multimix.cells.latent.cell import LatentCell
from multimix.discretize.bins import range_text
from multimix.estimator.discretizer import MixtureDiscretizer
from multimix.report.findings import Findings
from multimix.report.fit_plots import finalists
from multimix.report.numbers import (
    BLANK,
    digits_for,
    fixed,
    in_words,
    interval,
    number,
    p_value,
    percent,
)

MOST_ROWS = 400
_FAMILIES = {
    "categorical": "multinomial",
    "univariate": "normal",
    "normal": "multivariate normal",
    "location": "a location model",
    "poisson": "Poisson",
    "negative_binomial": "negative binomial",
    "latent": "a latent normal model",
}
_SHARED = {
    "covariance": ", with the same variances and covariances in all components",
    "all": ", constrained to be the same in all clusters",
}
_DIFFERENCES = {
    "traits": "the traits' means and variance alone",
    "spread": "means and variances",
    "loadings": "means, variances and loadings",
}
_SHARING = {
    "none": "nothing",
    "covariance": "the covariance",
    "all": "everything: it tells nothing of the cluster",
}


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


def structure(findings: Findings) -> list[str]:
    """The cells in words, for the methods."""
    alone: dict[str, list[str]] = {}
    phrases, mixture = [], findings.model.mixture_
    for cell in mixture.cells:
        names, options = [column.label for column in cell.columns], cell.options
        words = _FAMILIES.get(cell.family, cell.family)
        if isinstance(cell, LatentCell) and len(names) > 1:
            words += f" with {cell.q or 'no'} shared trait{'s' * (cell.q != 1)}"
        if mixture.n_components > 1:
            if cell.sharing != "none":
                words += _SHARED[cell.sharing]
            elif isinstance(cell, LatentCell):
                words += f", in which components differed in {_DIFFERENCES[options['differ']]}"
            elif options.get("equal"):
                words += f", with equal {options['equal']}"
        if len(names) == 1:
            alone.setdefault(words, []).extend(names)
        else:
            phrases.append(f"{_listed(names)} jointly ({words})")
    for words, names in alone.items():
        phrases.append(f"{_listed(names)} {'each ' * (len(names) > 1)}alone ({words})")
    return phrases


def _listed(names: list[str]) -> str:
    return in_words(names) if len(names) <= 30 else f"{len(names)} variables"


def parameters(summary: pd.DataFrame, naming: Naming) -> pd.DataFrame:
    rows = []
    for entry in summary.head(MOST_ROWS).itertuples():
        digits = 3 if np.isnan(entry.se) else digits_for([entry.estimate], entry.se)
        row = {
            "cluster": "all"
            if pd.isna(entry.cluster)
            else naming.given[entry.cluster] or entry.cluster,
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
    odds = parameters(
        findings.inference["parameters"].query("parameter == 'odds ratio'"), findings.naming
    )
    return odds.drop(columns=["parameter", "level", "SE"], errors="ignore").rename(
        columns={"column": "covariate", "estimate": "odds ratio"}
    )


def ranges(discretizer: MixtureDiscretizer) -> pd.DataFrame:
    digits = 15 if discretizer.method == "information" else 6
    rows = [
        (
            name,
            "; ".join(
                f"{code}: {range_text(low, high, digits)}" for code, low, high in bins.intervals()
            ),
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
