"""The tables of the missingness study, the validation and the replicas, as frames of text."""

from typing import Any

import pandas as pd

from multimix.base.naming import Naming
from multimix.report.numbers import BLANK, fixed, number, p_value, percent

_MEASURES = {
    "agreement_with_label": "agreement with the label",
    "agreement_with_rate_0": "agreement with rate 0",
    "mean_drift": "drift of means",
    "sd_ratio": "ratio of SDs",
    "probability_drift": "drift of shares",
}


def missingness(scores: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (rate, method), part in scores.groupby(["rate", "method"], sort=False):
        fitted, chosen = (part.status == "ok").sum(), part.get("chosen_k", pd.Series()).dropna()
        remark = "; ".join(
            f"K = {k:.0f} in {count} of {len(part)}" for k, count in chosen.value_counts().items()
        )
        if method == "drop rows":
            remark = f"{part.complete_rows.mean():,.0f} complete rows"
        if fitted < len(part):
            remark = f"not estimable in {len(part) - fitted} of {len(part)}; {remark}".rstrip("; ")
        means = {
            title: fixed(part[name].mean()) for name, title in _MEASURES.items() if name in part
        }
        rows.append({"rate": percent(rate), "method": method} | means | {"remark": remark})
    return pd.DataFrame(rows)


def detail_parameters(detail: dict[str, Any], naming: Naming) -> pd.DataFrame:
    values = detail["parameters"]
    show = [percent if level else number for level in values.level]
    change = [
        f"{f(before)} → {f(after)}"
        for f, before, after in zip(show, values.value_before, values.value_after, strict=True)
    ]
    wide = values.assign(change=change).pivot_table(
        "change", ["column", "level"], "cluster", aggfunc="first", sort=False
    )
    return wide[list(naming.order)].rename(columns=naming.shown).reset_index(allow_duplicates=True)


def at_rate_zero(tests: pd.DataFrame, metric: str = "auroc") -> pd.DataFrame:
    compared = tests[(tests.rate == 0) & (tests.metric == metric)]
    return pd.DataFrame(
        {
            **compared[["protocol", "classifier", "method"]],
            **{name: compared[name].map(fixed) for name in ("continuous", "discretized")},
            "difference (interval)": [
                f"{t.difference:+z.3f} ({t.lower:z.3f} to {t.upper:z.3f})"
                for t in compared.itertuples()
            ],
            "p, Holm": compared.p_holm.map(p_value),
            "conclusion": compared.conclusion,
        }
    )


def differences_by_rate(tests: pd.DataFrame) -> pd.DataFrame:
    aurocs = tests[tests.metric == "auroc"]
    marks = aurocs.conclusion.str.startswith("discretized").map({True: " *", False: ""})
    aurocs = aurocs.assign(text=aurocs.difference.map("{:+z.3f}".format) + marks)
    wide = aurocs.pivot_table(
        "text", ["protocol", "classifier", "method"], "rate", aggfunc="first", sort=False
    )
    return wide.rename(columns=percent).fillna(BLANK).reset_index()


def reproduction(rows: pd.DataFrame) -> pd.DataFrame:
    shown = {
        name: [f"{round(value, 4):.10g}" for value in rows[name]]
        for name in ("published", "reproduced", "tolerance")
    }
    return pd.DataFrame(
        {
            "quantity": rows.quantity.tolist(),
            **shown,
            "ok": ["yes" if ok else "NO" for ok in rows.ok],
        }
    )


def replica_beside_chain(
    rows: pd.DataFrame, weights: Any, tests: pd.DataFrame | None
) -> pd.DataFrame:
    """The children replica's headline figures, and what the corrected chain gives for each."""
    replica = rows.set_index("quantity").reproduced
    lines = [
        ("K", fixed(replica["K"], 0), str(len(weights))),
        ("largest weight", fixed(replica["weight: first"]), fixed(weights[0])),
    ]
    wanted = "protocol == 'simulated' and rate == 0 and classifier == 'forest'"
    wanted += " and method == 'marginal' and metric == 'auroc'"
    for test in () if tests is None else tests.query(wanted).itertuples():
        lines += [
            (
                "forest AUROC, continuous",
                fixed(replica["forest AUROC, mean of 20: continuous"]),
                fixed(test.continuous),
            ),
            (
                "forest AUROC, marginal-density codes",
                fixed(replica["forest AUROC, mean of 20: codes"]),
                fixed(test.discretized),
            ),
            ("t, continuous less codes", fixed(replica["t"], 1), fixed(-test.t, 1)),
        ]
    return pd.DataFrame(lines, columns=["quantity", "replica", "corrected chain"])
