import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import EVERY_FAMILY, mixed_table
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from multimix import (
    DataError,
    MixtureDiscretizer,
    MixtureImputer,
    Multimix,
    MultimixWarning,
    inject_missing,
)
from multimix.datasets import make_children

quiet = pytest.mark.filterwarnings("ignore::multimix.MultimixWarning")


@quiet
@parametrize_with_checks(
    [
        Multimix(),
        Multimix(2),
        MixtureDiscretizer(),
        MixtureDiscretizer("quantile"),
        MixtureImputer(),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_grid_search_and_pipelines():
    frame = make_children(300)
    X = frame.drop(columns="sex")
    pipeline = make_pipeline(StandardScaler(), Multimix(cells="full", random_state=0))
    grid = GridSearchCV(
        pipeline, {"multimix__n_components": [1, 2]}, cv=KFold(3, shuffle=True, random_state=0)
    )
    assert grid.fit(X).best_params_ == {"multimix__n_components": 2}
    classifier = make_pipeline(MixtureDiscretizer(random_state=0), LogisticRegression())
    assert classifier.fit(X, frame.sex).score(X, frame.sex) > 0.8


def test_every_missing_marker_gives_the_same_fit_and_the_input_is_untouched(mixed, fitted):
    with_none = mixed.astype(object).where(mixed.notna(), None)
    for X in (
        mixed.convert_dtypes(),
        with_none,
        mixed.astype({"g": "category"}),
        mixed.convert_dtypes(dtype_backend="pyarrow"),
    ):
        before = X.copy()
        model = Multimix(2, random_state=0, **EVERY_FAMILY).fit(X)
        imputed = model.impute(X)
        assert model.log_likelihood_ == pytest.approx(fitted.log_likelihood_)
        assert imputed.notna().all(axis=None)
        np.testing.assert_allclose(imputed.x.to_numpy(float), fitted.impute(mixed).x, rtol=1e-4)
        pd.testing.assert_frame_equal(X, before)


def test_column_kinds_follow_the_rule_and_its_overrides():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "seven": rng.integers(7, size=200),
            "eight": rng.integers(8, size=200),
            "halves": rng.integers(3, size=200) / 2,
            "flag": rng.random(200) < 0.5,
        }
    )
    assert [c.name for c in Multimix().fit(X).schema_.categorical] == ["seven", "flag"]
    overridden = Multimix(categorical=["eight"], continuous=["seven"]).fit(X)
    assert [c.name for c in overridden.schema_.categorical] == ["eight", "flag"]


def test_new_rows_are_matched_by_name(mixed, fitted):
    expected = fitted.predict_proba(mixed)
    np.testing.assert_array_equal(
        fitted.predict_proba(mixed.iloc[:, ::-1].assign(extra="x")), expected
    )
    np.testing.assert_array_equal(fitted.predict_proba(mixed.iloc[[7]]), expected[[7]])
    with pytest.raises(DataError, match="no column 'x'"):
        fitted.predict(mixed.drop(columns="x"))


def test_an_unseen_level_counts_as_missing_and_is_kept(mixed, fitted):
    rows = mixed.head(3).assign(g="maybe")
    with pytest.warns(MultimixWarning, match=r"3 value\(s\).*'maybe'"):
        probabilities, imputed = fitted.predict_proba(rows), fitted.impute(rows)
    np.testing.assert_array_equal(probabilities, fitted.predict_proba(rows.assign(g=None)))
    assert (imputed.g == "maybe").all()


def test_passes_are_counted_and_running_out_is_reported(mixed):
    assert Multimix(2, tol=0, max_iter=57, random_state=0).fit(mixed).n_iter_ == 57
    with pytest.warns(MultimixWarning, match="did not converge"):
        assert not Multimix(3, max_iter=4, random_state=0).fit(mixed).converged_


def test_a_slow_crawl_is_not_taken_for_convergence():
    rng = np.random.default_rng(0)
    X = rng.normal(rng.integers(2, size=(3000, 1)) * 1.2)
    labels = X[:, 0] > 0
    default = Multimix(2).fit(X, initial_labels=labels)
    patient = Multimix(2, tol=0, max_iter=5000).fit(X, initial_labels=labels)
    assert default.converged_
    assert patient.log_likelihood_ - default.log_likelihood_ < 1e-3


def test_clusters_come_in_one_order_whatever_the_seed(mixed, fitted):
    other = Multimix(2, random_state=5, **EVERY_FAMILY).fit(mixed)
    np.testing.assert_array_equal(other.predict(mixed), fitted.predict(mixed))
    assert fitted.weights_[0] > fitted.weights_[1]
    assert 1 < fitted.n_starts_at_best_ <= fitted.n_starts_


@settings(max_examples=5)
@given(st.integers(0, 1000), st.sampled_from([0.0, 0.3]))
def test_a_large_sample_recovers_the_model_that_made_it(fitted, seed, rate):
    sample, clusters = fitted.sample(40_000, random_state=seed)
    again = Multimix(2, random_state=seed, **EVERY_FAMILY).fit(
        inject_missing(sample, rate, random_state=seed)
    )
    found = again.summary()
    assert ((found.estimate - fitted.summary().estimate) / found.se).abs().max() < 4.5
    assert np.mean(again.predict(sample) == clusters) > 0.98


def test_whole_number_weights_equal_repeated_rows(mixed):
    weights = np.random.default_rng(0).integers(4, size=len(mixed))
    repeated = mixed.loc[mixed.index.repeat(weights)]
    one = Multimix(3, random_state=0, **EVERY_FAMILY).fit(mixed, sample_weight=weights)
    two = Multimix(3, random_state=0, **EVERY_FAMILY).fit(repeated)
    assert one.log_likelihood_ == pytest.approx(two.log_likelihood_)
    for name in ("aic", "bic", "icl", "sabic", "caic", "score", "relative_entropy"):
        assert getattr(one, name)(mixed, sample_weight=weights) == pytest.approx(
            getattr(two, name)(repeated)
        )
    np.testing.assert_allclose(one.summary().se, two.summary().se, rtol=1e-3)


def test_the_criteria_follow_their_formulas(mixed, fitted):
    n, p, deviance = len(mixed), fitted.n_parameters_, -2 * fitted.log_likelihood_
    posterior = fitted.predict_proba(mixed)
    entropy = -(posterior * np.log(posterior)).sum()
    assert p == 1 + 2 * (5 + 4 + 5 + 2 + 1)
    assert fitted.icl(mixed) == pytest.approx(deviance + p * np.log(n) + 2 * entropy)
    assert fitted.sabic(mixed) == pytest.approx(deviance + p * np.log((n + 2) / 24))
    assert fitted.caic(mixed) == pytest.approx(deviance + p * (np.log(n) + 1))


def test_the_fitted_mixture_cannot_be_changed_and_saving_leaves_the_model_alone(mixed, tmp_path):
    model = Multimix(2, random_state=0).fit(mixed)
    with pytest.raises(ValueError, match="read-only"):
        model.mixture_.arrays[1]["mean"][0] = 0
    with pytest.raises(AttributeError):
        model.mixture_.sizes = None
    MixtureDiscretizer(model=model).fit(mixed).save(tmp_path / "model.json")
    assert model.bins_ is None


def test_an_imputed_table_with_counts_can_be_assigned(mixed, fitted):
    assert np.mean(fitted.predict(fitted.impute(mixed)) == fitted.predict(mixed)) > 0.99


def test_imputed_means_are_in_the_original_units():
    values = np.exp(np.random.default_rng(0).normal(size=500))
    model = Multimix(transforms={0: "log"}).fit(values[:, None])
    logs = np.log(values)
    assert model.impute(np.array([[np.nan]]))[0, 0] == pytest.approx(
        np.exp(logs.mean() + logs.var() / 2)
    )


def test_a_missing_covariate_keeps_its_row_and_is_announced():
    X, cluster = mixed_table()
    Z = pd.DataFrame({"dose": np.random.default_rng(1).normal(cluster)}).mask(
        np.arange(len(X))[:, None] < 30
    )
    with pytest.warns(MultimixWarning, match="'dose' is missing in 30"):
        model = Multimix(2, random_state=0).fit(X, covariates=Z)
    assert model.mixture_.sizes.sum() == pytest.approx(len(X))
    with pytest.raises(DataError, match="fitted with covariates"):
        model.predict(X)


def test_a_pickled_model_predicts_the_same(mixed, fitted):
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).predict_proba(mixed), fitted.predict_proba(mixed)
    )


def test_injection_deletes_at_the_rate_and_spares_what_it_should():
    frame = make_children(10_000)
    masked = inject_missing(frame, 0.2, exclude=["sex"], depends_on="height", random_state=0)
    assert masked.isna().mean().tolist() == pytest.approx([0, 0.2, 0.2, 0], abs=0.01)
    tall = frame.height > frame.height.median()
    assert masked.weight.isna().groupby(tall).mean().tolist() == pytest.approx(
        [0.1, 0.3], abs=0.015
    )
    assert frame.notna().all(axis=None)
