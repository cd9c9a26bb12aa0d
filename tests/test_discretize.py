import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

from multimix import DataError, MixtureDiscretizer, Multimix, MultimixWarning
from multimix.datasets import make_children
from multimix.estimator.discretizer import METHODS

quiet = pytest.mark.filterwarnings("ignore::multimix.MultimixWarning")
X = make_children().drop(columns="sex")


@pytest.fixture(scope="module")
def model():
    return Multimix(2, cells="full", random_state=0).fit(X)


def test_the_marginal_rule_is_the_highest_unweighted_density(model):
    estimates = (
        model.summary().set_index(["column", "parameter"]).estimate.sort_index(kind="stable")
    )
    far = pd.concat([X, X * 3 - 2 * X.mean(), -X])
    discretizer = MixtureDiscretizer("marginal", model=model).fit(X)
    for name in X:
        mean, variance = (estimates[name, own].to_numpy() for own in ("mean", "variance"))
        expected = stats.norm.logpdf(far[[name]], mean, np.sqrt(variance)).argmax(axis=1)
        np.testing.assert_array_equal(discretizer.transform(far)[name], expected)
    assert discretizer.ranges_.query("column == 'weight'").code.tolist() == [1, 0, 1]


@quiet
def test_joint_cuts_keep_more_information_than_any_other_method(model):
    rows, clusters = model.sample(50_000)
    kept = {}
    for method in METHODS:
        discretizer = MixtureDiscretizer(method, total_bins=10, model=model, random_state=0)
        codes = discretizer.fit(X).transform(rows)
        kept[method] = mutual_info_score(clusters, codes.to_numpy() @ [1, 20, 400])
        if method in ("information", "quantile", "kmeans"):
            assert len(discretizer.ranges_) == 10
    assert max(kept, key=kept.get) == "information"


@quiet
@pytest.mark.parametrize("method", METHODS)
def test_missing_stays_missing_and_categories_pass_through(mixed, fitted, method):
    coded = MixtureDiscretizer(method, model=fitted, random_state=0).fit_transform(mixed)
    pd.testing.assert_frame_equal(coded.isna(), mixed.isna())
    pd.testing.assert_frame_equal(coded[["g", "a", "b"]], mixed[["g", "a", "b"]])
    assert 2 <= coded.x.nunique() <= 12


@quiet
@pytest.mark.parametrize("method", ["information", "quantile"])
def test_cuts_are_short_and_right_for_ties_zeros_and_values_out_of_range(method):
    rng = np.random.default_rng(0)
    cluster = rng.integers(2, size=600)
    table = pd.DataFrame(
        {
            "zeros": rng.exponential(1 + 3 * cluster) * (rng.random(600) < 0.3),
            "ties": rng.poisson(4 + 6 * cluster),
            "x": rng.normal(3 * cluster),
        }
    )
    discretizer = MixtureDiscretizer(method, total_bins=12, random_state=0).fit(table)
    coded, extremes = (
        discretizer.transform(table),
        discretizer.transform(table.agg(["min", "max"]) + np.array([[-1e6], [1e6]])),
    )
    for name, cuts in discretizer.cut_points_.items():
        assert sorted(coded[name].unique()) == list(range(len(cuts) + 1)) != [0]
        assert extremes[name].tolist() == [0, len(cuts)]
        assert name != "ties" or not table[name].isin(cuts).any()
        assert all(len(f"{cut:.15g}") <= 7 for cut in cuts)


def test_quantile_bins_stand_in_for_the_marginal_rule_where_nothing_separates():
    rng = np.random.default_rng(0)
    discretizer = MixtureDiscretizer("marginal", random_state=0)
    with pytest.warns(MultimixWarning, match="one cluster"):
        coded = discretizer.fit_transform(rng.normal(size=(400, 2)))
    assert np.bincount(coded[:, 0].astype(int)).tolist() == [100] * 4
    with pytest.warns(MultimixWarning, match="'noise': it separates no clusters"):
        discretizer.fit(X.assign(noise=rng.normal(size=len(X))))
    assert list(discretizer.fallback_) == ["noise"]


@pytest.mark.parametrize("n_columns", [4, 40])
def test_columns_that_measure_one_thing_get_staggered_cuts_that_keep_more_of_it(n_columns):
    rng = np.random.default_rng(0)
    trait = rng.normal(size=1500)
    table, left = trait[:, None] + rng.normal(0, 0.15, (1500, n_columns)), {}
    for method in ("information", "quantile"):
        codes = MixtureDiscretizer(
            method, total_bins=2 * n_columns, model=Multimix(cells="full"), random_state=0
        ).fit_transform(table)
        assert codes.max(axis=0).tolist() == [1] * n_columns
        left[method] = 1 - stats.spearmanr(codes.sum(axis=1), trait).statistic ** 2
    assert left["information"] < 0.5 * left["quantile"]


def test_heaps_at_either_end_get_bins_of_their_own_and_other_cuts_are_round():
    rng = np.random.default_rng(0)
    trait = rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 3))
    table = pd.DataFrame(
        {
            "score": (55 + 25 * trait[:, 0]).clip(0, 100),
            "cost": np.exp(trait[:, 1]) * (rng.random(2000) < 0.9),
            "weight": 73.123 + 9 * trait[:, 2],
        }
    )
    discretizer = MixtureDiscretizer(total_bins=12, random_state=0).fit(table)
    codes = discretizer.transform(table)
    for name, heap in (("score", 0), ("score", 100), ("cost", 0)):
        (code,) = codes[name][table[name] == heap].unique()
        assert (table[name][codes[name] == code] == heap).all()
    assert not (discretizer.cut_points_["weight"] % 1).any()


@quiet
@pytest.mark.parametrize("method", ["information", "quantile", "kmeans"])
@pytest.mark.parametrize("kind", ["frequency", "sampling"])
def test_cuts_follow_the_weights(method, kind):
    table = np.random.default_rng(0).uniform(0, 100, (2000, 1))
    weights = np.where(table[:, 0] < 20, 40, table[:, 0] < 90) * (0.37 if kind == "sampling" else 1)
    discretizer = MixtureDiscretizer(
        method, total_bins=4, model=Multimix(weight_kind=kind), random_state=0
    )
    unweighted = discretizer.fit(table).cut_points_[0]
    assert (discretizer.fit(table, sample_weight=weights).cut_points_[0] < unweighted - 2).all()


def test_cut_points_are_saved_with_the_model(tmp_path, model):
    discretizer = MixtureDiscretizer(model=model, random_state=0).fit(X)
    discretizer.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(
        MixtureDiscretizer.load(tmp_path / "model.json").transform(X), discretizer.transform(X)
    )


def test_too_few_bins_and_infinite_values_are_refused(model):
    with pytest.raises(DataError, match="at least 3"):
        MixtureDiscretizer(model=model, total_bins=2).fit(X)
    with pytest.raises(DataError, match="'sleep' holds an infinite"):
        MixtureDiscretizer("quantile").fit(X).transform(X.assign(sleep=np.inf))
