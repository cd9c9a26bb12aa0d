"""The tables that describe the clusters, as frames of text."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from multimix.base.levels import level_text
from multimix.base.limits import LEAST_ROWS_SHOWN
from multimix.base.naming import Naming
from multimix.inference.description import OVERALL, standardized_differences
from multimix.report import style
from multimix.report.findings import Findings
from multimix.report.model_tables import MOST_ROWS
from multimix.report.numbers import digits_for, fixed, interval, number, percent

_MOST_LEVELS = 12
_BATTERY = 6  # with more rating columns than this, each has its mean instead of its levels
_NOTABLE = 0.25  # a standardised difference
_TOO_FEW = "too few"


def _title(row: Any) -> str:
    return f"{row.label} ({row.column})" if row.label else str(row.column)


def _value(value: float, digits: int) -> str:
    """An observed value, such as a median, has no more decimals than it needs."""
    text = number(value, digits)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def _digits(rows: pd.DataFrame) -> int:
    overall = rows.iloc[-1]
    return digits_for([overall["mean"]], overall.sd) if overall.sd > 0 else 3


def _ratings(table: pd.DataFrame) -> set[Any]:
    coded = table[(table.kind == "ordinal") & table["mean"].notna()]
    sizes = coded.groupby("column", sort=False)["level"].nunique()
    return set(sizes.index[sizes > 2]) if (sizes > 2).sum() > _BATTERY else set()


def _columns(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, bool]]:
    """Each column's rows, and whether it is a rating that is shown by its mean."""
    ratings = _ratings(table)
    for name, rows in table.groupby("column", sort=False):
        if name in ratings:
            seen = rows.groupby("cluster", sort=False).n.sum().to_numpy()
            rows = rows.iloc[: len(seen)]
            mean, sd = (rows[key].to_numpy()[:-1] for key in ("mean", "sd"))
            rows = rows.assign(
                n=seen, level="", smd=standardized_differences(mean, sd**2, seen[:-1])
            )
        yield rows, name in ratings


def _lines(rows: pd.DataFrame, is_rating: bool) -> Iterator[tuple[str, list[str], float]]:
    """What each line shows, its cells for the clusters and all rows, and its difference."""
    if rows.kind.iloc[0] == "continuous" or is_rating:
        digits, entries = _digits(rows), list(rows.itertuples())
        decimals = len(number(max(abs(entries[-1].mean), entries[-1].sd), digits).partition(".")[2])
        texts = {
            "median (quartiles)": lambda r: "{} ({} to {})".format(
                *(_value(value, digits) for value in (r.median, r.q1, r.q3))
            ),
            "mean (SD)": lambda r: f"{fixed(r.mean, decimals)} ({fixed(r.sd, decimals)})",
        }
        for what, text in list(texts.items())[is_rating:]:
            cells = [text(r) if r.n >= LEAST_ROWS_SHOWN else _TOO_FEW for r in entries]
            yield what, cells, entries[-1].smd if what == "mean (SD)" else np.nan
        return
    commonest = rows[rows.cluster == OVERALL].nlargest(_MOST_LEVELS, "n").level
    for level, own in rows[rows.level.isin(commonest)].groupby("level", sort=False):
        cells = [f"{fixed(r.n, 0)} ({percent(r.share)})" for r in own.itertuples()]
        yield level, cells, own.smd.iloc[-1]


def table_one(findings: Findings, modelled: bool) -> pd.DataFrame:
    table, naming = findings.observed, findings.naming
    first = table[table.column == table.column.iloc[0]].groupby("cluster", sort=False)
    sizes, count = (first.n.sum() + first.missing.first()).to_numpy(), len(naming.order)
    places, lines = [count, *naming.order[: count * (count > 1)]], list[list[str]]()
    for rows, is_rating in _columns(table[table.modelled == modelled]):
        if len(lines) >= MOST_ROWS:
            break
        lead = [_title(rows.iloc[0]), fixed(rows.missing.iloc[-1], 0)]
        for what, cells, difference in _lines(rows, is_rating):
            smd = (
                ""
                if np.isnan(difference)
                else "∞"
                if np.isinf(difference)
                else fixed(difference, 2)
            )
            lines.append([lead[0], what, *(cells[at] for at in places), lead[1], smd])
            lead = ["", ""]
    heads = [f"{[*naming.labels, 'all'][at]} (n\xa0=\xa0{fixed(sizes[at], 0)})" for at in places]
    shown = pd.DataFrame(lines[:MOST_ROWS], columns=["column", "", *heads, "missing", "SMD"])
    return shown if count > 1 else shown.iloc[:, :-1]


def telling(findings: Findings) -> list[str]:
    """The columns that tell most of the cluster."""
    shares = findings.selection.separation_
    return [style.title_of(findings.model, name) for name in shares[shares > 0.005].index[:3]]


def _standing_out(findings: Findings) -> list[str]:
    """For each cluster, the columns in which its members stand farthest from all other rows."""
    table = findings.observed
    phrases: list[list[tuple[float, str]]] = [[] for _ in findings.naming.order]
    for rows, is_rating in _columns(
        table[table.column.isin(findings.selection.separation_.index[:150])]
    ):
        name, digits = style.short(rows.label.iloc[0] or rows.column.iloc[0], 60), _digits(rows)
        by_cluster: dict[int, tuple[float, str]] = {}
        for row in (r for r in rows.itertuples() if r.cluster != OVERALL and not np.isnan(r.smd)):
            if row.kind != "continuous" and not is_rating:
                found = row.smd, f"{name} = {row.level} in {percent(row.share)}"
            else:
                value = (
                    f"mean {number(row.mean)}"
                    if is_rating
                    else f"median {_value(row.median, digits)}"
                )
                words = f"{'higher' if row.smd > 0 else 'lower'} {name}"
                shown = f" ({value})" * (row.n >= LEAST_ROWS_SHOWN)
                # One long tail can hide from the means a difference that the medians show.
                overall = rows.iloc[-1]
                spread = (overall.q3 - overall.q1) / 1.349 or np.inf
                shift = np.sign(row.smd) * (row.median - overall["median"]) / spread
                found = max(abs(row.smd), shift * (not is_rating)), words + shown
            by_cluster[row.cluster] = max(found, by_cluster.get(row.cluster, found))
        for k, found in by_cluster.items():
            phrases[k].append(found)
    return [
        "; ".join(text for size, text in sorted(found, reverse=True)[:3] if size > _NOTABLE)
        or "near the others' average"
        for found in phrases
    ]


def clusters(findings: Findings) -> pd.DataFrame:
    model, inference, naming = findings.model, findings.inference, findings.naming
    weights, count = inference["parameters"].query("parameter == 'weight'"), len(naming.order)
    table: dict[str, Any] = {"cluster": range(count)}
    if naming.has_names:
        table["name"] = naming.labels
    table |= {
        "rows": [f"{n:,}" for n in np.bincount(findings.assigned.cluster, minlength=count)],
        "fitted share (95% interval)": [
            percent(share) + f" ({percent(w.lower)} to {percent(w.upper)})" * (w.lower >= 0)
            for share, w in zip(model.weights_, weights.itertuples(), strict=True)
        ],
        "mean probability": [fixed(value, 2) for value in np.diag(inference["classification"])],
    }
    if inference["stability"] is not None:
        table["stability"] = [fixed(value, 2) for value in inference["stability"].mean()]
    table["what stands out"] = _standing_out(findings)
    return pd.DataFrame(table).iloc[list(naming.order)]


def fitted(findings: Findings) -> pd.DataFrame:
    lines, naming = [], findings.naming
    by_column = dict(list(findings.fitted.groupby("column", sort=False)))
    for name, share in findings.selection.separation_.head(MOST_ROWS).items():
        rows = by_column[name]
        lead = [name, fixed(share, 2), rows.constraint.iloc[0]]
        quartiles = rows[["q25", "median", "q75"]].to_numpy(float)
        digits = digits_for(np.nan_to_num(quartiles[:, 1]), np.nan_to_num(np.ptp(quartiles)))
        for level, own in list(rows.groupby("level", sort=False))[:_MOST_LEVELS]:
            cells = [
                percent(r.probability)
                if pd.isna(r.median)
                else f"{number(r.median, digits)} ({interval(r.q25, r.q75, digits)})"
                for r in own.itertuples()
            ]
            lines.append([*lead[:2], level, *(cells[k] for k in naming.order), lead[2]])
            lead = ["", "", ""]
    heads = ["column", "separation", "level", *naming.shown.values(), "constraint"]
    shown = pd.DataFrame(lines[:MOST_ROWS], columns=heads)
    return shown if shown.iloc[:, -1].any() else shown.iloc[:, :-1]


def cross_table(counts: pd.DataFrame, naming: Naming) -> pd.DataFrame:
    shown = counts.reindex(naming.order, fill_value=0).map("{:,}".format)
    shown = shown.rename(index=naming.shown, columns=level_text)
    return shown.rename_axis(index="", columns=None).reset_index(allow_duplicates=True)


def against_label(findings: Findings) -> pd.DataFrame:
    counts = pd.crosstab(findings.assigned.cluster, findings.dataset.label)
    return cross_table(counts, findings.naming)


def points(findings: Findings) -> pd.DataFrame:
    assert findings.short_form is not None
    table, naming, lines, seen = findings.short_form["points"], findings.naming, [], set()
    for (name, answer), rows in table.groupby(["column", "answer"], sort=False):
        title = "" if name in seen else style.title_of(findings.model, name) or "everyone"
        lines.append([title, answer, *rows.points.iloc[list(naming.order)]])
        seen.add(name)
    return pd.DataFrame(lines, columns=["question", "answer", *naming.shown.values()])
