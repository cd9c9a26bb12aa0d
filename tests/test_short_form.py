"""The points table, and the page that scores one person."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from browser import browsed, needs_chromium

from multimix import DataError, MixtureDiscretizer, Multimix, inject_missing, report, short_form

pytestmark = pytest.mark.filterwarnings("ignore::multimix.MultimixWarning")
TAG = "</script><b>"


def people(seed, n=900):
    rng = np.random.default_rng(seed)
    cluster, trait = rng.integers(3, size=n), rng.normal(size=n)
    X = pd.DataFrame({f"noise{j}": rng.normal(size=n) for j in range(3)})
    X["a"], X["b"] = rng.normal(4 * (cluster == 1)), np.exp(rng.normal(2 * (cluster == 2), 0.5))
    X["zeros"] = np.exp(trait + cluster).round(1) * (rng.random(n) < 0.7)
    X["rating"] = np.digitize(trait + 0.4 * cluster + rng.normal(size=n), [-1, 0, 1, 2])
    X["visits"], X["calls"] = (
        rng.poisson(1 + cluster),
        rng.negative_binomial(2, 0.5 / (1 + cluster)),
    )
    X[TAG] = np.array(["x", TAG, "z"])[
        (cluster + (rng.random(n) < 0.6) * rng.integers(3, size=n)) % 3
    ]
    X["site"] = rng.choice(["north", "south"], n)
    return inject_missing(X, 0.1, exclude=["a", "b"], random_state=seed)


def by_hand(points, person):
    """Read the printed table, as someone with a pencil would."""

    def applies(name, answer):
        if not name or pd.isna(person[name]):
            return answer in ("start", "not answered")
        if ends := re.fullmatch(r"(?:(\S+) (?:to |and above))?(?:below (\S+))?", answer):
            return float(ends[1] or "-inf") <= person[name] < float(ends[2] or "inf")
        return answer == str(person[name]).removesuffix(".0")

    lines = points[list(map(applies, points.column, points.answer))]
    return lines.groupby("cluster").points.sum().idxmax()


def test_the_short_form_finds_the_columns_that_matter_and_keeps_its_agreement_on_new_rows():
    X, new = people(0), people(1, 3000)
    discretizer = MixtureDiscretizer(
        model=Multimix(3, transforms={"b": "log"}, common=["zeros", "calls"]), random_state=0
    ).fit(X)
    form = short_form(discretizer, X, random_state=0)
    assert set(form.columns[:2]) == {"a", "b"}
    assert len(form.columns) <= 4
    reached = np.mean(form.predict(new[form.columns]) == discretizer.model_.predict(new))
    assert reached == pytest.approx(form.curve.agreement[form.curve.chosen].item(), abs=0.025)
    assert reached > 0.93
    longer, some = (
        short_form(discretizer, X, 8, random_state=0),
        inject_missing(new[:150], 0.2, random_state=0),
    )
    assert [by_hand(longer.points, row) for _, row in some.iterrows()] == longer.predict(
        some
    ).tolist()


def test_one_cluster_has_no_short_form():
    X = people(0)
    with pytest.raises(DataError, match="two clusters"):
        short_form(MixtureDiscretizer(model=Multimix(1)).fit(X), X)


MODELS = {
    "classic": {
        "cells": [["a", "b", TAG], ["noise0", "noise1"], ["site", "rating"]],
        "transforms": {"b": "log", "zeros": "sqrt"},
        "families": {"visits": "poisson", "calls": "negative_binomial"},
    },
    "latent": {
        "cells": [["a", "b", "zeros", "rating", "visits", TAG]],
        "families": {"a": "latent"},
        "margins": {"zeros": "spike"},
        "cell_options": {"a": {"traits": 2}},
        "extra_components": 1,
    },
    "adjusted": {"adjust_for": ["site", "noise0"]},
    "covariates": {},
}
# Fills in the form for each person, and notes the probabilities and what the page shows.
PROBE = """<script>document.title = JSON.stringify(%s.map((person) => {
    for (const [name, input] of inputs) input.value = person[name] ?? "";
    form.dispatchEvent(new Event("input"));
    const typed = new Map([...inputs].map(([name, input]) => [name, input.value]));
    const bars = [...document.querySelectorAll("progress")].map((bar) => bar.value);
    return [probabilities(model, typed), bars, document.querySelector("#result div").innerText];
}))</script>"""


@needs_chromium
@pytest.mark.parametrize("kind", MODELS)
def test_the_page_gives_predict_proba(kind, tmp_path):
    X, new = people(0), inject_missing(people(1, 120), 0.3, random_state=0)
    new.loc[0], new.loc[1, "a"], new.loc[2, "b"] = np.nan, 1e4, -1
    sides = [{}, {}]
    if kind == "covariates":
        sides = [
            {"covariates": pd.DataFrame({name: rows.pop(name) for name in ("site", "noise0")})}
            for rows in (X, new)
        ]
    model = Multimix(3, n_init=4, tol=1e-5, random_state=0, **MODELS[kind]).fit(X, **sides[0])
    report.write_scoring_page(
        model.name_clusters({2: TAG}, [2]), tmp_path / "score.html", first=["b"]
    )
    typed = pd.concat([new, *sides[1].values()], axis=1).to_json(
        orient="records", double_precision=15
    )
    dom = browsed((tmp_path / "score.html").read_text() + PROBE % typed, tmp_path)
    found, bars, texts = zip(
        *json.loads(html.unescape(re.search("<title>(.*)</title>", dom)[1])), strict=True
    )
    expected = model.predict_proba(new, **sides[1])
    np.testing.assert_allclose(found, expected, atol=1e-7)
    np.testing.assert_allclose(bars, expected[:, [2, 0, 1]], atol=1e-7)
    assert texts[5].split() == [TAG, f"{expected[5, 2]:.1%}"]
