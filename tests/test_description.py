"""Table 1, fitted profiles, names, the profile plot, and what a notebook shows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from multimix import (
    DataError,
    Multimix,
    inference,
    inject_missing,
    report,
    select_model,
    show_progress,
)
from multimix.datasets import load_prostate

pytestmark = pytest.mark.filterwarnings("ignore::multimix.MultimixWarning")


@pytest.fixture(scope="module")
def trial():
    return load_prostate().drop(columns="patient")


@pytest.fixture
def model(trial):
    return Multimix(2, transforms={"ap": "log"}, common=["hx"], random_state=0).fit(
        trial.loc[:, "age":]
    )


def test_table_1_is_what_pandas_gives(trial, model):
    table, clusters = model.describe(trial), model.predict(trial)
    assert list(table.column.unique()) == list(trial)
    for row in table.itertuples():
        own = (
            trial[row.column]
            if row.cluster == "all"
            else trial[row.column][clusters == row.cluster]
        )
        assert row.missing == own.isna().sum()
        if row.level:
            assert row.n == (own.astype(str) == row.level).sum()
            assert row.share == pytest.approx(row.n / own.count())
        else:
            expected = [own.count(), own.mean(), own.std(), *own.quantile([0.25, 0.5, 0.75])]
            assert [row.n, row.mean, row.sd, row.q1, row.median, row.q3] == pytest.approx(expected)
    by_cluster = trial.sg.groupby(clusters)
    difference = by_cluster.mean().diff().iloc[1] / np.sqrt(by_cluster.var().mean())
    assert table.smd[table.column == "sg"].tolist() == pytest.approx(
        [-difference, difference, abs(difference)]
    )


def test_frequency_weights_count_as_repeated_rows_and_sampling_weights_do_not_count(trial, model):
    weights = np.random.default_rng(0).integers(0, 4, len(trial))
    repeated = model.describe(trial.loc[trial.index.repeat(weights)])
    pd.testing.assert_frame_equal(model.describe(trial, sample_weight=weights), repeated)
    X = trial.loc[:, "age":]
    sampled = Multimix(2, weight_kind="sampling", random_state=0).fit(
        X, sample_weight=weights + 0.5
    )
    overall = sampled.describe(X).query("cluster == 'all' and column == 'hg'").iloc[0]
    assert overall.n == len(X)
    assert overall["mean"] == pytest.approx(np.average(X.hg, weights=weights + 0.5))


def test_fitted_values_are_possible_and_their_constraints_are_shown():
    rng = np.random.default_rng(0)
    cluster = rng.random(600) < 0.4
    X = pd.DataFrame({"nodes": rng.negative_binomial(0.4, 0.1, 600), "x": rng.normal(4 * cluster)})
    X["grade"] = rng.integers(2, size=600)
    fitted = (
        Multimix(2, common=["grade"], shared_covariance=["nodes"], random_state=0).fit(X).profiles_
    )
    quartiles = fitted.query("column == 'nodes'")[["q25", "median", "q75"]].to_numpy()
    assert quartiles.min() == 0
    assert not (quartiles % 1).any()
    assert dict(zip(fitted.column, fitted.constraint, strict=True)) == {
        "nodes": "one spread",
        "x": "",
        "grade": "alike in all clusters",
    }


def test_names_reach_tables_figures_and_the_saved_model_and_keep_the_numbers(
    trial, model, tmp_path
):
    before = model.predict(trial)
    model.name_clusters({1: "severe"}, order=["severe"]).save(tmp_path / "model.json")
    again = Multimix.load(tmp_path / "model.json")
    assert again.naming_.shown == {1: "severe", 0: "cluster 0"}
    np.testing.assert_array_equal(again.predict(trial), before)
    outcomes = inference.ThreeStep(model, trial).outcomes(trial.dead)
    for table in (model.describe(trial), model.profiles_, model.summary(), outcomes):
        assert set(table.cluster_name[table.cluster == 1]) == {"severe"}
    for figure in (report.plot_profiles(model), report.plot_outcomes(outcomes, model.naming_)):
        assert [text.get_text() for text in figure.legends[0].texts] == ["severe", "cluster 0"]
    assert not model.fit(trial.loc[:, "age":]).naming_.has_names


@pytest.mark.parametrize(
    ("names", "order", "message"),
    [
        (["a", "b", "c"], None, "cluster 2"),
        (["a", "a"], None, "Two clusters"),
        (["a", "b"], ["c"], "order"),
        (None, [0, 0], "once each"),
    ],
)
def test_wrong_names_are_refused(model, names, order, message):
    with pytest.raises(DataError, match=message):
        model.name_clusters(names, order)


def test_the_profile_plot_shows_every_item_once_in_order_with_distinct_labels():
    rng = np.random.default_rng(0)
    cluster = rng.random(300) < 0.5
    X = pd.DataFrame(rng.random((300, 100)) < 0.3 + 0.4 * cluster[:, None]).add_prefix("q")
    wording = "Over the last two weeks, how often did problem {} keep you from your usual work?"
    X.attrs["codebook"] = {name: {"label": wording.format(name)} for name in X}
    model = Multimix(2, random_state=0).fit(X)
    panels = report.plot_profiles(model).axes
    labels = [text.get_text() for axes in panels for text in axes.get_xticklabels()]
    assert [label.lstrip("…").split()[0] for label in labels] == list(X)
    drawn = np.concatenate([axes.lines[0].get_ydata() for axes in panels])
    np.testing.assert_allclose(drawn, X[model.labels_ == 0].mean())


def test_the_profile_plot_keeps_ordered_levels_in_order(trial):
    levels = ["normal activity", "in bed < 50% daytime", "in bed > 50% daytime", "confined to bed"]
    model = Multimix(2, ordinal={"pf": levels}, random_state=0).fit(trial[["pf", "sg", "bm"]])
    labels = [text.get_text() for text in report.plot_profiles(model).axes[1].get_xticklabels()]
    assert labels == [*(f"pf: {level}" for level in levels), "bm: yes"]


def test_labels_follow_the_input_with_repeated_empty_and_weightless_rows(trial):
    for columns in (["sg", "hg", "wt", "ap", "bm"], ["bm", "hx", "pf"]):
        for rate, weights in ((0, None), (0.6, None), (0, np.arange(len(trial)) % 3)):
            X = inject_missing(trial[columns], rate, random_state=0)
            model = Multimix(2, random_state=0).fit(X, sample_weight=weights)
            np.testing.assert_array_equal(model.labels_, model.predict(X))


def test_the_probabilities_feed_a_later_step(trial, model):
    X = trial.loc[:, "age":]
    pipeline = make_pipeline(model.set_output(transform="pandas"), LogisticRegression()).fit(
        X, trial.stage
    )
    assert list(pipeline[-1].feature_names_in_) == ["probability_0", "probability_1"]
    assert pipeline.score(X, trial.stage) > 0.85


def test_a_search_shows_its_progress_only_when_asked_and_then_a_summary(trial, capsys):
    X = trial[["sg", "ap", "bm"]].rename(columns={"bm": "<b>"})
    select_model(X, 2, cells="independent", random_state=0)
    assert "fitting" not in capsys.readouterr().err
    with show_progress():
        search = select_model(X, random_state=0)
    assert "searching" in capsys.readouterr().err
    assert search.evidence_ in repr(search)
    assert "&lt;b&gt;" in search._repr_html_()
    assert "share of rows" in search.best_._repr_mimebundle_()["text/html"]
    np.testing.assert_array_equal(search.best_.labels_, search.best_.predict(X))
