"""Figures from the papers, from poLCA and from scikit-learn."""

import numpy as np
import pytest
from conftest import PROSTATE_CELLS, expanded
from scipy import optimize, stats
from sklearn.mixture import GaussianMixture

from multimix import Multimix, select_model
from multimix.datasets import load_prostate, make_children
from multimix.studies.replicas import children
from multimix.studies.replicas import prostate as prostate_replica


def test_the_replicas_reproduce_every_published_figure():
    rows = [*prostate_replica.reproduce(seed=1), *children.reproduce()]
    assert len(rows) == 43
    assert [row for row in rows if not row.ok] == []


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (None, -12000.668),
        ([["sbp", "dbp"]], -11881.571),
        (PROSTATE_CELLS, -11851.256),
        ([["bm", "wt", "hg", "sbp", "dbp"]], -11831.031),
    ],
)
def test_prostate_with_its_missing_values(prostate, cells, expected):
    X, stage = prostate
    assert Multimix(2, cells=cells).fit(X, initial_labels=stage).log_likelihood_ == pytest.approx(
        expected, abs=0.005
    )
    assert Multimix(2, cells=cells, random_state=0).fit(X).log_likelihood_ == pytest.approx(
        expected, abs=0.005
    )


def test_bic_chooses_two_clusters_for_prostate(prostate):
    selection = select_model(prostate[0], cells=PROSTATE_CELLS, random_state=0)
    assert selection.best_.n_components == 2
    assert selection.table_.bic[:2].round().tolist() == [24734, 24094]


def test_transforms_add_their_jacobian():
    frame = load_prostate()
    model = Multimix(2, cells=PROSTATE_CELLS, transforms={"ap": "log"}, random_state=0)
    model.fit(frame.loc[:, "age":].assign(sz=np.sqrt(frame.sz)))
    assert model.log_likelihood_ == pytest.approx(-11851.256 - np.log(frame.ap).sum(), abs=0.005)


def test_one_rare_level_does_not_overrule_the_other_evidence(prostate):
    X, _ = prostate
    model = Multimix(2, cells=PROSTATE_CELLS, random_state=0).fit(X)
    sure = X[model.predict_proba(X).max(axis=1) > 0.99]
    assert (model.predict(sure.assign(ekg="recent MI")) == model.predict(sure)).all()


@pytest.mark.parametrize(
    ("k", "expected", "n_parameters"), [(2, -317.2568, 15), (3, -293.7050, 23), (4, -289.2858, 31)]
)
def test_carcinoma_matches_polca(k, expected, n_parameters):
    model = Multimix(k, random_state=0).fit(expanded("carcinoma"))
    assert (model.log_likelihood_, model.n_parameters_) == (
        pytest.approx(expected, abs=2e-4),
        n_parameters,
    )


def test_cheating_matches_polca_with_and_without_its_covariate():
    data = expanded("cheating")
    assert Multimix(2, random_state=0).fit(
        data.drop(columns="GPA")
    ).log_likelihood_ == pytest.approx(-440.0271, abs=2e-4)
    known = data.dropna()
    model = Multimix(2, random_state=0).fit(known.drop(columns="GPA"), covariates=known.GPA)
    assert (model.log_likelihood_, model.n_parameters_) == (pytest.approx(-429.6384, abs=2e-4), 10)


def test_children_converges_past_the_tutorials_early_stop():
    X = make_children().drop(columns="sex")
    assert X.iloc[0].round(4).tolist() == [59.7277, 66.6648, 7.7483]
    model = select_model(X, cells="full", random_state=0).best_
    assert model.log_likelihood_ == pytest.approx(-18216.570, abs=0.002)
    assert model.weights_ == pytest.approx([0.511, 0.489], abs=0.001)


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"cells": "full"}, "full"),
        ({}, "diag"),
        ({"cells": "full", "shared_covariance": True}, "tied"),
    ],
)
def test_gaussian_mixtures_match_scikit_learn(options, kind):
    X = make_children(300).drop(columns="sex").to_numpy()
    theirs = GaussianMixture(
        2, covariance_type=kind, tol=1e-12, reg_covar=0, max_iter=5000, n_init=3, random_state=0
    ).fit(X)
    ours = Multimix(2, random_state=0, **options).fit(X)
    assert ours.bic(X) == pytest.approx(theirs.bic(X), abs=1e-3)
    assert ours.aic(X) == pytest.approx(theirs.aic(X), abs=1e-3)


@pytest.mark.parametrize(("size", "mean"), [(2, 100), (20, 4)])
def test_a_negative_binomial_fit_reaches_scipys_maximum(size, mean):
    counts = np.random.default_rng(0).negative_binomial(size, size / (size + mean), 2000)
    model = Multimix(families={0: "negative_binomial"}).fit(counts[:, None])
    best = optimize.minimize_scalar(
        lambda r: -stats.nbinom.logpmf(counts, r, r / (r + counts.mean())).sum(), bounds=(0.1, 1e3)
    )
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=1e-4)
    assert model.summary().estimate.iloc[-1] == pytest.approx(1 / best.x, rel=1e-2)
