"""What the default search finds, on tables that its model did not make."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from multimix import Multimix, inference, inject_missing, select_model

SIGNS = np.array([1, -1, 1, -1, 1, -1])
MARGINS = {
    "count": lambda z, rng: rng.poisson(np.exp(1.5 + 0.7 * z)),
    "rating": lambda z, rng: np.digitize(z, [-1.3, -0.4, 0.4, 1.3]),
    "floor": lambda z, rng: np.exp(z).clip(0.6).round(2),
    "heaped": lambda z, rng: np.where(rng.random(z.shape) < 0.5, (7 + z).round(), (7 + z).round(1)),
    "scattered zeros": lambda z, rng: (rng.random(z.shape) > 0.2) * (9 + z),
}


def groups(k, seed=0, n_rows=900, trait=None):
    """Latent columns with one trait inside each of one or two groups, and the groups."""
    rng = np.random.default_rng(seed)
    group = rng.choice(k, n_rows, p=[0.6, 0.4] if k == 2 else None)
    trait = rng.normal(size=(n_rows, 1)) if trait is None else trait(rng, (n_rows, 1))
    z = 0.7 * trait + 0.7 * rng.normal(size=(n_rows, 6)) + 1.4 * (group[:, None] - 0.4) * SIGNS
    return pd.DataFrame(z).add_prefix("x"), group


def found(X, *arguments, **options):
    return select_model(X, *arguments, **{"random_state": 0} | options)


def skewed(rng, shape):
    return rng.exponential(size=shape)


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("margin", MARGINS)
def test_groups_are_counted_rightly_behind_a_margin(margin, k):
    z, group = groups(k)
    X = pd.DataFrame(MARGINS[margin](z.to_numpy(), np.random.default_rng(1)))
    X = inject_missing(X, 0.1, random_state=0)
    selection = found(X)
    assert len(selection.best_.weights_) == k
    assert (selection.verdict_ == "one population") == (k == 1)
    assert adjusted_rand_score(group, selection.best_.predict(X)) > 0.7


@pytest.fixture(scope="module")
def shaped():
    X, group = groups(2, n_rows=2500, trait=skewed)
    return X, group, found(X)


def test_a_cluster_can_be_several_components_and_everything_speaks_of_clusters(shaped, tmp_path):
    X, group, selection = shaped
    model = selection.best_
    assert (model.n_components, selection.verdict_) == (2, "separate groups")
    assert model.mixture_.n_components > 2
    probabilities = model.predict_proba(X)
    np.testing.assert_allclose(probabilities.mean(axis=0), model.weights_, atol=1e-3)
    assert adjusted_rand_score(group, model.predict(X)) > 0.9
    weights = model.summary().query("parameter == 'weight'")
    np.testing.assert_allclose(weights.estimate, model.weights_, atol=1e-3)
    assert weights.se.tolist() == pytest.approx([(0.24 / len(X)) ** 0.5] * 2, rel=0.15)
    outcome = inference.cluster_outcomes(model, X, pd.Series(group + X.index % 9 / 9, name="y"))
    assert np.ptp(outcome.estimate) == pytest.approx(1, abs=0.06)
    assert inference.stability(model, n_replicates=3, n_init=0).min(axis=None) > 0.9
    assert set(model.sample(200)[1]) == {0, 1}
    model.save(tmp_path / "model.json")
    loaded = Multimix.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict_proba(X), probabilities)
    again = clone(loaded).set_params(n_init=4, tol=1e-5).fit(X)
    assert adjusted_rand_score(group, again.predict(X)) > 0.9
    assert pickle.loads(pickle.dumps(selection)).verdict_ == selection.verdict_


def test_a_skewed_trait_is_one_population_and_its_segments_use_many_columns():
    X, _ = groups(1, n_rows=1500, trait=skewed)
    whole, cut = found(X), found(X, 4)
    assert (whole.verdict_, whole.best_.n_components, whole.segments_) == (
        "one population",
        1,
        False,
    )
    assert (cut.verdict_, cut.best_.n_components, cut.segments_) == ("one population", 4, True)
    assert cut.separation_.min() > 0.5 * cut.separation_.max()


def test_a_classic_model_is_kept_and_called_segments_where_there_are_no_groups():
    for k in (1, 2):
        X = pd.DataFrame(MARGINS["rating"](groups(k)[0], None))
        selection = found(X, 2, cells="independent")
        assert {cell.family for cell in selection.best_.mixture_.cells} == {"categorical"}
        assert selection.segments_ == (k == 1)


def test_order_units_and_an_unrelated_column_change_nothing():
    (z, _), rng = groups(2, n_rows=500), np.random.default_rng(2)
    X = z.assign(x0=np.exp(z.x0), x1=MARGINS["rating"](z.x1, rng), x2=z.x2.clip(lower=0))
    X = inject_missing(X, 0.1, random_state=0)
    other = X.assign(x3=1.8 * X.x3 + 32, x0=X.x0 / 1000, visits=rng.negative_binomial(1, 0.3, 500))
    other = other.sample(frac=1, random_state=0).iloc[:, ::-1]
    np.testing.assert_allclose(
        found(other).best_.predict_proba(other.sort_index()),
        found(X).best_.predict_proba(X),
        atol=0.01,
    )


def test_frequency_weights_are_repeated_rows():
    X, _ = groups(2, n_rows=200)
    counts = np.random.default_rng(0).integers(4, size=len(X))
    weighted, repeated = found(X, sample_weight=counts), found(X.loc[X.index.repeat(counts)])
    assert weighted.best_.log_likelihood_ == pytest.approx(repeated.best_.log_likelihood_, abs=0.05)


def test_a_single_column_makes_clusters_only_if_it_has_a_gap():
    rng = np.random.default_rng(0)
    group = rng.random(800) < 0.3
    X = pd.DataFrame(
        {
            "count": rng.negative_binomial(1, 0.3, 800),
            "zeros": (rng.random(800) < 0.6) * rng.normal(50, 5, 800),
            "heaped": MARGINS["heaped"](rng.normal(size=800), rng),
            "piled": rng.beta(0.5, 0.5, 800),
            "sex": rng.random(800) < 0.5,
        }
    )
    assert found(X).verdict_ == "one population"
    X["gap"] = rng.normal(6 * group)
    selection = found(X)
    assert adjusted_rand_score(group, selection.best_.predict(X)) > 0.95
    assert any("'gap' alone defines" in note for note in selection.notes_)


def test_a_yes_or_no_column_that_a_measurement_determines_is_no_pair_of_groups():
    X, _ = groups(1)
    assert found(X.assign(over=X.x0 > 0.2)).verdict_ == "one population"


@pytest.mark.parametrize("factor", [30.0, -30.0])
def test_a_wild_row_is_listed_and_moves_no_other(factor):
    X = np.exp(groups(2, n_rows=500)[0] / 4)
    wild = X.copy()
    wild.loc[7] *= factor
    selection = found(wild)
    assert set(selection.wild_.row) == {7}
    before, after = found(X).best_.predict(X), selection.best_.predict(wild)
    assert np.count_nonzero(np.delete(before != after, 7)) <= 2


def test_the_criterion_decides_whether_codes_have_an_order():
    z, _ = groups(1)
    scale = MARGINS["rating"](z.x0, None)
    X = z.assign(x0=scale, x1=np.array([2, 4, 0, 1, 3])[MARGINS["rating"](z.x1, None)])
    margins = found(X).best_.margins
    assert (margins["x0"], margins["x1"]) == ("auto", "nominal")
    told = found(X, ordinal=["x1"], categorical=["x0"]).best_.margins
    assert (told["x0"], told["x1"]) == ("nominal", "auto")


def test_a_rival_clustering_is_kept_when_there_is_room_for_one_only():
    rng = np.random.default_rng(0)
    first, second = rng.integers(2, size=(2, 800))
    X = rng.normal(3.0 * np.column_stack([first] * 3 + [second] * 3))
    assert found(X).best_.n_components == 4
    selection = found(X, 2)
    assert adjusted_rand_score(selection.best_.predict(X), selection.runner_up_.predict(X)) < 0.5
    assert any("runner-up" in note for note in selection.notes_)


@pytest.mark.parametrize("n_rows", [2, 5, 14])
def test_a_tiny_table_is_one_population(n_rows):
    X = groups(1, n_rows=n_rows)[0].assign(constant=1.5, word="a")
    assert found(X).verdict_ == "one population"
