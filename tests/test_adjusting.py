"""Columns adjusted for a site or an age."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import adjusted_rand_score

from multimix import MixtureDiscretizer, Multimix, inference, inject_missing, select_model


def clinics(gap, n_rows=900):
    """The clinics differ far more than the groups do."""
    rng = np.random.default_rng(0)
    group, site, age = (
        rng.random(n_rows) < 0.4,
        rng.integers(3, size=n_rows),
        rng.normal(50, 10, n_rows),
    )
    z = rng.normal(size=(n_rows, 6)) + gap * group[:, None] + 0.05 * (age[:, None] - 50)
    z += np.array([[0, 0, 0, 0, 0, 0], [6, -5, 2, 1, -1, 1], [-5, 6, -2, -1, 1, -1]])[site]
    X = pd.DataFrame({"a": z[:, 0], "b": z[:, 1], "lab": np.exp(z[:, 2] / 2), "sign": z[:, 3] > 1})
    X = X.assign(
        rating=np.digitize(z[:, 4], [-1, 0, 1, 2]), visits=rng.poisson(np.exp(z[:, 5] / 2))
    )
    X = inject_missing(X, 0.1, random_state=0)
    return X.assign(site=np.array(list("pqr"))[site], age=age), group, site


def test_the_search_finds_the_groups_and_not_the_clinics(tmp_path):
    X, group, site = clinics(2.2)
    plain = select_model(X.drop(columns=["site", "age"]), random_state=0).best_
    assert adjusted_rand_score(site, plain.predict(X)) > 0.4
    model = select_model(X, adjust_for=["site", "age"], random_state=0).best_
    assert adjusted_rand_score(group, model.predict(X)) > 0.85
    margins = inference.margins(model)
    assert (margins.completed - margins.fitted).abs().max() < 0.05
    assert inference.bivariate_residuals(model).p_adjusted.min() > 0.01
    assert 0.02 < np.mean(model.typicality(X) < 0.05) < 0.09
    assert model.impute(X).a[X.a.isna() & (X.site == "q")].min() > 3
    MixtureDiscretizer(model=model).fit(X).save(tmp_path / "model.json")
    np.testing.assert_array_equal(
        Multimix.load(tmp_path / "model.json").predict_proba(X), model.predict_proba(X)
    )
    with pytest.warns(match="unseen in training"):
        assert np.isfinite(model.predict_proba(X[:5].assign(site="new", age=np.nan))).all()


def test_clinics_alone_are_one_population():
    assert (
        select_model(clinics(0.0)[0], adjust_for=["site", "age"], random_state=0).verdict_
        == "one population"
    )


def test_classic_cells_are_adjusted_in_their_latent_form():
    X, group, _ = clinics(2.2)
    options = {
        "cells": [["a", "b"]],
        "families": {"visits": "poisson"},
        "transforms": {"lab": "log"},
    }
    model = Multimix(2, adjust_for=["site", "age"], random_state=0, **options).fit(X)
    assert adjusted_rand_score(group, model.predict(X)) > 0.85


def test_the_effects_on_a_yes_or_no_column_are_a_probits():
    X = clinics(0.0, 5000)[0][["sign", "site", "age"]].dropna()
    terms = sm.add_constant(pd.get_dummies(X[["site", "age"]], drop_first=True, dtype=float))
    expected, names = (
        sm.Probit(X.sign.astype(float), terms).fit(disp=0),
        ["site_q", "site_r", "age"],
    )
    found = Multimix(adjust_for=["site", "age"]).fit(X).summary().query("parameter == 'effect'")
    assert found.level.tolist() == ["site = q", "site = r", "age"]
    np.testing.assert_allclose(
        [found.estimate, found.se], [expected.params[names], expected.bse[names]], rtol=0.01
    )
