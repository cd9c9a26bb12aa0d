"""The tables of the analyses that follow the clusters, as frames of text."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from multimix.base import limits
from multimix.base.naming import Naming
from multimix.report.analysis_plots import comparison, outcome_rows, outcome_title
from multimix.report.model_tables import MOST_ROWS
from multimix.report.numbers import BLANK, fixed, number, p_value, percent


def _by_cluster(table: pd.DataFrame, naming: Naming) -> Iterator[tuple[str, pd.DataFrame]]:
    present = set(table.cluster)
    return ((label, table[table.cluster == k]) for k, label in naming.shown.items() if k in present)


def outcomes(table: pd.DataFrame, naming: Naming) -> pd.DataFrame:
    rows, tested = [], set()
    for (name, level, group), part in outcome_rows(table).groupby(
        ["outcome", "level", "group"], sort=False
    ):
        row = {"outcome": f"{name} = {level}" if level else f"mean {name}"} | (
            {"group": group} if group else {}
        )
        is_first = (name, group) not in tested
        tested.add((name, group))
        for entry in part.iloc[list(naming.order)].itertuples():
            show = percent if level else number
            row[naming.labels[entry.cluster]] = (
                f"{show(entry.estimate)} ({show(entry.lower)} to {show(entry.upper)})"
                if entry.n >= limits.LEAST_ROWS_SHOWN
                else "too few rows"
            )
        rows.append(row | {"p": p_value(part.p_outcome.iloc[0]) if is_first else ""})
    return pd.DataFrame(rows[:MOST_ROWS])


def _ratio(value: float) -> str:
    return "∞" if math.isinf(value) else number(value, 2) if value < 0.1 else fixed(value, 2)


def _effect(measure: str, value: float) -> str:
    if measure == "difference in shares":
        return fixed(100 * value, 1)
    return number(value) if measure == "difference in means" else _ratio(value)


def _with_interval(measure: str, estimate: float, lower: float, upper: float) -> str:
    shown = [_effect(measure, value) for value in (estimate, lower, upper)]
    return BLANK if pd.isna(estimate) else "{} ({} to {})".format(*shown)


def _described(rows: pd.DataFrame) -> dict[str, Any]:
    words = {"difference in shares": "percentage points", "difference in means": "difference"}
    return {
        "outcome": list(map(outcome_title, rows.outcome, rows.level)),
        "measure": rows.measure.replace(words).tolist(),
    }


def _once(rows: pd.DataFrame, column: str, keys: list[str]) -> list[str]:
    """A p-value that several rows share, in the first of them."""
    return rows[column].map(p_value).mask(rows.duplicated(keys), "").tolist()


def contrasts(table: pd.DataFrame, naming: Naming) -> pd.DataFrame:
    rows = table.head(MOST_ROWS)
    shown = _described(rows) | {
        "comparison": [comparison(row, naming) for _, row in rows.iterrows()],
        "estimate (95% interval)": list(
            map(_with_interval, rows.measure, rows.estimate, rows.lower, rows.upper)
        ),
    }
    if rows.duplicated(["outcome", "measure"]).any():
        shown["p, Holm"] = rows.p_adjusted.map(p_value).tolist()
    return pd.DataFrame(
        shown | {"p, all clusters": _once(rows, "p_outcome", ["outcome", "measure"])}
    )


def effects(table: pd.DataFrame, naming: Naming) -> pd.DataFrame:
    rows = table[table.cluster == 0]
    shown = _described(rows) | {"arm": rows.treatment.tolist()}
    for label, own in _by_cluster(table, naming):
        shown[label] = list(map(_with_interval, own.measure, own.estimate, own.lower, own.upper))
    if rows.duplicated(["outcome", "measure"]).any():
        shown["interaction p, this arm"] = rows.p_arm_interaction.map(p_value).tolist()
    shown["interaction p"] = _once(rows, "p_interaction", ["outcome", "measure"])
    return pd.DataFrame(shown).head(MOST_ROWS)


def survival(curves: pd.DataFrame, naming: Naming) -> pd.DataFrame:
    marked = curves[(curves.group == "") & curves.at_risk.notna() & (curves.time > 0)]
    shown = {"time": [f"{time:g}" for time in marked.time.unique()]}
    for label, own in _by_cluster(marked, naming):
        shown[label] = [
            BLANK
            if pd.isna(row.lower)
            else f"{percent(row.survival)} ({percent(row.lower)} to {percent(row.upper)})"
            for row in own.itertuples()
        ]
    return pd.DataFrame(shown)


def predictors(table: pd.DataFrame, naming: Naming) -> pd.DataFrame:
    table = pd.concat(own for _, own in table.groupby("predictor", sort=False))
    rows = table.drop_duplicates("term")
    shown = {"predictor": rows.term.tolist()}
    for label, own in _by_cluster(table, naming):
        shown[label] = [
            _with_interval("ratio", r.odds_ratio, r.lower, r.upper) for r in own.itertuples()
        ]
    first = ~rows.duplicated("predictor")
    shown["Wald (df)"] = [
        f"{r.wald:.1f} ({r.df})" * new for r, new in zip(rows.itertuples(), first, strict=True)
    ]
    return pd.DataFrame(shown | {"p": _once(rows, "p_predictor", ["predictor"])})


def cohorts(replication: dict[str, pd.DataFrame], naming: Naming) -> pd.DataFrame:
    rows, clusters = replication["cohorts"], replication["clusters"]
    rows = rows.reindex(columns=[*rows.columns.union(["agreement", "adjusted_rand"])])
    shares = clusters.groupby("cohort", sort=False).share.agg(
        lambda own: ", ".join(map(percent, own.iloc[list(naming.order)]))
    )
    return pd.DataFrame(
        {
            "cohort": rows.cohort,
            "rows": [fixed(count, 0) for count in rows.rows],
            "log-likelihood per row (expected)": [
                f"{row.log_likelihood:.2f} ({row.expected_log_likelihood:.2f})"
                for row in rows.itertuples()
            ],
            "entropy": [fixed(value, 2) for value in rows.relative_entropy],
            "shares": shares.tolist(),
            "agreement with a refit": rows.agreement.map(percent),
            "adjusted Rand": [fixed(value, 2) for value in rows.adjusted_rand],
        }
    )


def invariance(tests: pd.DataFrame) -> pd.DataFrame:
    statistics = [fixed(value, 1) for value in tests.statistic]
    return pd.DataFrame(
        {
            "hypothesis": tests.test,
            "statistic": statistics,
            "df": tests.df,
            "p": tests.p_value.map(p_value),
        }
    )


def drift(table: pd.DataFrame) -> pd.DataFrame:
    rows = (
        table[table.cohort != "training"]
        .sort_values("profile_drift", ascending=False)
        .head(MOST_ROWS)
    )
    return pd.DataFrame(
        {
            "cohort": rows.cohort,
            "column": rows.column,
            "missing": rows.missing.map(percent),
            "shift of the mean, in SDs": [fixed(value, 2) for value in rows.mean_shift],
            "drift within clusters": rows.profile_drift.map(percent),
        }
    )


def scenarios(clusters: pd.DataFrame, naming: Naming) -> pd.DataFrame:
    words = {"at random": "missing at random", "by cluster": "missingness depends on the cluster"}
    shown = {
        "scenario": [
            words.get(row.scenario, f"unseen values shifted by {row.shift:+g} SD")
            for row in clusters.itertuples()
        ],
        "rows that move": [percent(share, 1) for share in clusters.moved],
        "shares": [
            ", ".join(map(percent, row[list(naming.order)]))
            for row in clusters.filter(like="share_").to_numpy()
        ],
    }
    return pd.DataFrame(shown)


def conclusions(table: pd.DataFrame, naming: Naming) -> pd.DataFrame:
    rows = table.head(MOST_ROWS)

    def changes(row: Any) -> str:
        shifts = [
            f"a shift of {s:+g} SD"
            for s in (row.changes_at_fall, row.changes_at_rise)
            if pd.notna(s)
        ]
        return (
            "; ".join(["missingness by cluster"] * row.changes_by_cluster + shifts) or "no scenario"
        )

    return pd.DataFrame(
        _described(rows)
        | {
            "comparison": [comparison(row, naming) for _, row in rows.iterrows()],
            "conclusion": rows.conclusion.tolist(),
            "range of estimates": [
                f"{_effect(r.measure, r.lowest)} to {_effect(r.measure, r.highest)}"
                for r in rows.itertuples()
            ],
            "changes under": list(map(changes, rows.itertuples())),
        }
    )


def missing_rates(rates: pd.DataFrame, naming: Naming) -> pd.DataFrame:
    shown = {label: rates[f"cluster_{k}"].map(percent) for k, label in naming.shown.items()}
    return pd.DataFrame({"column": rates.column} | shown)
