"""Awkward tables get the right answer, or an error that names the column and the cause."""

import numpy as np
import pandas as pd
import pytest
from conftest import EVERY_FAMILY, mixed_table
from sklearn.metrics import adjusted_rand_score

from multimix import DataError, FitError, Multimix, MultimixWarning, select_model

quiet = pytest.mark.filterwarnings("ignore::multimix.MultimixWarning")
X, CLUSTER = mixed_table()


def fit(table, labels=CLUSTER, **options):
    return Multimix(2, **EVERY_FAMILY | options).fit(table, initial_labels=labels)


@pytest.mark.parametrize(("shift", "factor"), [(1e9, 1.0), (0.0, 1e9), (0.0, 1e-9), (5.0, -2.0)])
@pytest.mark.parametrize("column", ["x", "z", "u"])
def test_shifting_and_rescaling_change_only_the_jacobian(column, shift, factor):
    moved = X.assign(**{column: X[column] * factor + shift})
    base, model = fit(X), fit(moved)
    assert model.log_likelihood_ == pytest.approx(
        base.log_likelihood_ - X[column].count() * np.log(abs(factor)), abs=1e-4
    )
    np.testing.assert_allclose(model.predict_proba(moved), base.predict_proba(X), atol=1e-4)


def test_recoding_levels_and_reordering_rows_and_columns_change_nothing():
    order = np.random.default_rng(0).permutation(len(X))
    other = X.iloc[order, ::-1].replace({"g": {"no": "z", "yes": "a"}, "b": {0: 9}})
    base, model = fit(X), fit(other, CLUSTER[order])
    assert model.log_likelihood_ == pytest.approx(base.log_likelihood_, abs=1e-6)
    np.testing.assert_allclose(model.predict_proba(other), base.predict_proba(X)[order], atol=1e-4)


def test_constant_and_empty_columns_and_unused_levels_cost_nothing():
    padded = X.assign(flat=2.5, void=np.nan, g=pd.Categorical(X.g, ["yes", "never", "no"]))
    with pytest.warns(MultimixWarning, match="'void' has no observed value"):
        model = fit(padded)
    assert (model.n_parameters_, model.log_likelihood_) == (
        fit(X).n_parameters_,
        pytest.approx(fit(X).log_likelihood_),
    )


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (X.assign(u=X.u.replace(X.u.max(), np.inf)), {}, "'u' holds an infinite"),
        (X.assign(b=X.b.replace(2, np.inf)), {}, "'b' holds an infinite"),
        (pd.concat([X, X.u], axis=1), {}, "unique, and 'u'"),
        (
            X.assign(u=["low", *X.u.astype(str)[1:]]),
            {},
            "'u' should hold numbers, but row 1 holds 'low'",
        ),
        (X.assign(day=pd.Timestamp(0)), {}, "'day' holds dates"),
        (X, {"cells": [["x", "w"]]}, "no column 'w'"),
        (X, {"cells": [["x", "y"], ["y", "z"]]}, "'y' is listed more than once"),
        (X, {"cells": [["x", "a", "b"]]}, "at most one categorical"),
        (X, {"transforms": {"x": "log"}}, "'x' holds -"),
        (X, {"families": {"u": "poisson"}}, "'u' is modelled as counts"),
        (X, {"n_components": 101}, "Too many clusters"),
        (
            pd.DataFrame({"word": [f"w{i}" for i in range(1001)]}),
            {},
            "Too many levels in column 'word'",
        ),
        (np.zeros((2, 2001)), {}, "Too many columns"),
        (np.arange(1400).reshape(200, 7) % 5, {"cells": [list(range(7))]}, "Too many combinations"),
    ],
)
def test_bad_input_is_refused_by_name(table, options, message):
    with pytest.raises(DataError, match=message):
        Multimix(**{"n_components": 2} | options).fit(table)


def test_collinear_columns_are_named_and_do_not_become_clusters():
    whole = mixed_table(missing=0)[0][["x", "y", "u"]]
    copied = whole.assign(total=whole.x + whole.y)
    with pytest.warns(MultimixWarning, match="'x', 'y', 'total'.*collinear"):
        model = Multimix(2, cells="full", random_state=0).fit(copied)
    assert adjusted_rand_score(CLUSTER, model.predict(copied)) > 0.7
    noise = np.random.default_rng(0).normal(size=(300, 3))
    selection = select_model(np.column_stack([noise, noise[:, 0]]), random_state=0)
    assert selection.best_.n_components == 1


def test_a_table_with_no_complete_row_fits_and_an_empty_row_gets_the_weights():
    holes = X.mask(np.arange(len(X))[:, None] % X.shape[1] == np.arange(X.shape[1]))
    holes.iloc[0] = np.nan
    model = Multimix(2, random_state=0, **EVERY_FAMILY).fit(holes)
    assert adjusted_rand_score(CLUSTER, model.predict(holes)) > 0.75
    np.testing.assert_allclose(model.predict_proba(holes.head(1))[0], model.weights_, atol=1e-4)
    assert model.score_samples(holes.head(1))[0] == pytest.approx(0, abs=1e-9)


def test_columns_never_observed_together_have_no_made_up_covariance():
    apart = X.assign(x=X.x.where(X.index % 2 == 0), y=X.y.where(X.index % 2 == 1))
    with pytest.warns(
        MultimixWarning, match="'x', 'y' share a cell but are never observed together"
    ):
        summary = fit(apart).summary()
    assert set(summary.note[summary.parameter == "covariance"]) == {"not identified"}
    assert summary.se[summary.parameter == "mean"].notna().all()


@quiet
@pytest.mark.parametrize("column", ["u", "x", "z", "g", "n"])
def test_a_column_never_observed_in_one_cluster(column):
    table, cluster = mixed_table(gap=8.0, missing=0.05)
    table[column] = table[column].where(cluster == 0)
    model = Multimix(2, random_state=0, **EVERY_FAMILY).fit(table)
    assert adjusted_rand_score(cluster, model.predict(table)) > 0.98
    assert model.impute(table).notna().all(axis=None)


def test_a_level_seen_once_in_a_location_cell():
    table = X.assign(g=["rare", *X.g[1:]])
    model = Multimix(2, random_state=0, **EVERY_FAMILY).fit(table)
    assert np.mean(model.predict(table.assign(g="rare")) == CLUSTER) > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_a_lone_location_cell_keeps_its_clusters_matched_across_levels(seed):
    rng = np.random.default_rng(seed)
    level = rng.integers(3, size=len(X))
    table = pd.DataFrame({"level": level, "size": rng.normal(8.0 * CLUSTER + 5 * level)})
    model = Multimix(2, cells=[["level", "size"]], shared_covariance=True, random_state=seed).fit(
        table
    )
    assert adjusted_rand_score(CLUSTER, model.predict(table)) > 0.98
    assert model.score_samples(table).sum() == pytest.approx(model.log_likelihood_)


def test_tied_scores_with_real_clusters_are_fitted_and_named():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "score": np.where(CLUSTER, rng.integers(5, 15, len(X)), 0),
            "other": rng.normal(3 * CLUSTER),
        }
    )
    with pytest.warns(MultimixWarning, match="smallest spread allowed in 'score'"):
        model = Multimix(2, random_state=0).fit(table)
    assert model.floored_columns_ == ["score"]
    assert adjusted_rand_score(CLUSTER, model.predict(table)) == 1


def test_no_collapsed_cluster_wins_on_prostate(prostate):
    cell = [name for name in prostate[0] if name not in ("pf", "hx", "ekg")]
    model = Multimix(2, cells=[cell], n_init=300, random_state=0).fit(prostate[0].dropna())
    assert -11160 < model.log_likelihood_ < -11140
    assert model.floored_columns_ == []


@quiet
def test_one_gross_outlier_is_named_and_does_not_hide_the_clusters():
    table = X.assign(u=[-1e7, *X.u[1:]])
    with pytest.raises(FitError, match="'u' holds a value far below"):
        select_model(table[["u"]], cells=None, random_state=0)
    selection = select_model(table, families={"n": "poisson"}, random_state=0)
    assert adjusted_rand_score(CLUSTER, selection.best_.predict(table)) > 0.75
    assert selection.wild_.to_numpy().tolist() == [[0, "u", -1e7]]
    assert selection.separation_["u"] > 0.3
    assert any("'u': 1 value(s)" in note for note in selection.notes_)


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    cluster = np.arange(30) % 2
    wide = rng.normal(size=(30, 60)) + 2 * cluster[:, None]
    assert adjusted_rand_score(cluster, Multimix(2, random_state=0).fit_predict(wide)) == 1
    assert (
        adjusted_rand_score(
            cluster, select_model(wide, [1, 2, 3], random_state=0).best_.predict(wide)
        )
        == 1
    )
    with pytest.raises(FitError, match="needs 124 rows"):
        Multimix(2, cells="full").fit(wide)


def test_more_clusters_than_distinct_rows():
    table = pd.DataFrame({"a": ["p", "q"] * 20, "b": ["r", "s"] * 20})
    with pytest.raises(FitError, match="more than the number of distinct rows"):
        Multimix(3).fit(table)
    assert select_model(table, cells=None, random_state=0).table_.bic.isna().sum() == 4


def test_duplicate_clusters_are_reported():
    balanced = pd.DataFrame(list(np.ndindex(2, 2, 2, 2)) * 5)
    with pytest.warns(MultimixWarning, match="clusters are the same"):
        Multimix(2).fit(balanced, initial_labels=np.arange(80) < 32)


@quiet
def test_an_outlier_in_collinear_columns_leaves_a_usable_model():
    wild = np.array([1e7, *np.random.default_rng(0).normal(size=99)])
    table = np.column_stack([wild, wild, X.index[:100]])
    model = Multimix(cells="full").fit(table)
    assert model.floored_columns_ == [0, 1]
    assert model.score_samples(table).sum() == pytest.approx(model.log_likelihood_)
    assert np.isfinite(model.sample(5)[0]).all()


def test_a_latent_class_model_that_the_table_cannot_identify():
    with pytest.warns(MultimixWarning, match="not identified"):
        model = Multimix(2, random_state=0).fit(X[["g", "a"]])
    assert model.summary().se.isna().all()


@quiet
def test_a_far_or_impossible_row_still_gets_probabilities():
    model = Multimix(2, transforms={"u": "log"}, random_state=0, **EVERY_FAMILY).fit(X)
    far = X.head(3).assign(
        x=[1e300, -1e30, 0], z=[0, 1e200, 0], u=[1.0, 1e300, -4.0], n=[0, 1, 10**12]
    )
    probabilities = model.predict_proba(far)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert np.isfinite(model.score_samples(far)).all()
