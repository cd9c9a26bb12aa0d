import numpy as np
import pandas as pd
import pytest
from conftest import PROSTATE_CELLS, mixed_table
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from multimix import Multimix
from multimix.data.injection import Deletion
from multimix.studies import classifiers, holdouts
from multimix.studies.forest import forest_probabilities
from multimix.studies.missingness import MissingnessStudy
from multimix.studies.ttests import compare, holm, paired_test

pytestmark = pytest.mark.filterwarnings("ignore::multimix.MultimixWarning")


def test_the_paired_test_matches_scipy_and_the_correction_widens_it():
    differences = np.random.default_rng(0).normal(0.3, size=20)
    ours, theirs = paired_test(differences), stats.ttest_1samp(differences, 0)
    assert (ours["t"], ours["p_value"], ours["lower"]) == pytest.approx(
        (theirs.statistic, theirs.pvalue, theirs.confidence_interval().low)
    )
    assert paired_test(differences, overlap=1 / 19)["t"] == pytest.approx(
        theirs.statistic / np.sqrt(1 + 20 / 19)
    )


def test_equal_scores_give_an_answer():
    assert paired_test(np.zeros(20))["p_value"] == 1
    assert paired_test(np.full(20, 0.1))["p_value"] == pytest.approx(stats.binomtest(20, 20).pvalue)


def test_holm_on_a_worked_example():
    assert holm(np.array([0.04, 0.01, 0.03, 0.5])).tolist() == pytest.approx(
        [0.09, 0.04, 0.09, 0.5]
    )


def test_the_conclusion_follows_the_sign_and_the_adjusted_p():
    rng = np.random.default_rng(0)
    keys = {
        "protocol": "simulated",
        "rate": 0.0,
        "classifier": "forest",
        "n_train": 9,
        "n_test": 9,
        "accuracy": 1.0,
    }
    levels = {"continuous": 0.9, "low": 0.8, "high": 0.99}
    rows = [
        keys | {"holdout": h, "method": m, "auroc": rng.normal(own, 0.005)}
        for h in range(10)
        for m, own in levels.items()
    ]
    assert compare(pd.DataFrame(rows), 0.05).conclusion.tolist() == [
        "discretized is worse",
        "discretized is better",
        *["no difference was shown"] * 2,
    ]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_auroc_matches_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(n_classes, size=200)
    features = rng.normal(labels).round()[:, None]
    classifier = LogisticRegression().fit(features, labels)
    probabilities = classifier.predict_proba(features)
    expected = roc_auc_score(
        labels, probabilities[:, 1] if n_classes == 2 else probabilities, multi_class="ovr"
    )
    assert classifiers.scores(classifier.classes_, probabilities, labels)["auroc"] == pytest.approx(
        expected
    )
    assert classifiers.scores(classifier.classes_, probabilities * 0, labels)["auroc"] == 0.5


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_folds_cope_with_missing_labels_and_a_tiny_class():
    X, cluster = mixed_table(200)
    label = pd.Series(["tiny"] * 2 + [None] * 8 + list(np.where(cluster, "p", "q")[10:]))
    splits = list(holdouts.observed(X, label, 20, 0.1, Deletion(), 0))
    assert sorted(np.concatenate([split.test.index for split in splits])) == [0, 1, *range(10, 200)]
    assert all(split.train.index.intersection(split.test.index).empty for split in splits)
    rows = [
        row
        for split in splits[:3]
        for row in classifiers.evaluate(
            split, Multimix(2, random_state=0), ["quantile"], None, 5, 0
        )
    ]
    assert len(rows) == 12
    assert np.mean([row["auroc"] for row in rows]) > 0.75
    assert (
        len(
            list(
                holdouts.observed(
                    X, pd.Series(["few"] * 4 + ["many"] * 196), 20, 0.0, Deletion(), 0
                )
            )
        )
        == 4
    )


def test_nothing_is_simulated_from_one_cluster(mixed):
    assert list(holdouts.simulated(Multimix().fit(mixed), 50, 3, 0.0, Deletion(), 0)) == []


def test_the_missingness_study_agrees_with_an_independent_implementation(prostate):
    study = MissingnessStudy(
        *prostate, Multimix(2, cells=PROSTATE_CELLS, random_state=0), Deletion(), 0
    )
    scores = pd.DataFrame(
        [row for replicate in range(20) for row in study.replicate(0.3, replicate, [2], "bic")]
    )
    means = scores.groupby("method")[
        ["agreement_with_label", "agreement_with_rate_0", "sd_ratio"]
    ].mean()
    assert means.loc["multimix"].tolist() == pytest.approx([0.864, 0.917, 1], abs=0.012)
    assert means.sd_ratio["impute first"] < 0.95
    assert set(scores.status[scores.method == "drop rows"]) == {"not estimable"}


@pytest.mark.parametrize("kind", ["measured", "tied", "indicators"])
def test_the_forest_predicts_as_scikit_learns_does(kind):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(600, 5))
    labels = 3 + np.digitize(
        features[:, 0] * features[:, 1] + features[:, 2] + rng.normal(size=600), [-1, 1]
    )
    if kind != "measured":
        features = features.round()
    if kind == "indicators":
        features = (features[:, :, None] == np.arange(-3, 4)).reshape(600, -1).astype(float)
    train, held_out = (features[:400], labels[:400]), features[400:]
    one, two = (
        RandomForestClassifier(500, random_state=s).fit(*train).predict_proba(held_out)
        for s in (0, 1)
    )
    # As close to one of its forests as that is to another.
    ours = forest_probabilities(*train, held_out, 500, 0)
    assert np.abs(ours - two).mean() < 1.2 * np.abs(one - two).mean()
    np.testing.assert_array_equal(ours, forest_probabilities(*train, held_out, 500, 0))


def test_a_forest_on_constant_features_gives_the_classes_shares():
    found = forest_probabilities(np.ones((100, 3)), np.arange(100) < 30, np.zeros((2, 3)), 400, 0)
    np.testing.assert_allclose(found, [[0.7, 0.3]] * 2, atol=0.01)
