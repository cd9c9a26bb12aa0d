"""Sampling weights, strata and primary sampling units."""

import numpy as np
import pandas as pd
import pytest

from multimix import DataError, Multimix, inference, select_model


@pytest.fixture(scope="module")
def survey():
    rng, unit = np.random.default_rng(0), np.arange(1200) // 20
    rows = pd.DataFrame({"stratum": unit % 6, "psu": unit // 6, "w": rng.uniform(1, 5, 1200)})
    return rows.assign(x=rng.normal(size=60)[unit] + rng.normal(size=1200))


def keywords(rows):
    return {"sample_weight": rows.w, "strata": rows.stratum, "psu": rows.psu}


def test_errors_follow_the_textbook_formula_in_every_method(survey, tmp_path):
    scores = survey.w * (survey.x - np.average(survey.x, weights=survey.w)) / survey.w.sum()
    totals = scores.groupby([survey.stratum, survey.psu]).sum().groupby("stratum")
    expected, X = (totals.var() * totals.size()).sum() ** 0.5, survey[["x"]]
    model = Multimix(weight_kind="sampling", random_state=0).fit(X, **keywords(survey))
    assert model.summary().se[1] == pytest.approx(expected, rel=1e-4)
    assert model.summary("bootstrap", n_replicates=600).se[1] == pytest.approx(expected, rel=0.1)
    # The training rows keep their design without being told again.
    assert inference.cluster_outcomes(model, X, survey.x).se[0] == pytest.approx(expected)
    model.save(tmp_path / "model.json")
    loaded = Multimix.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())
    assert (loaded.mixture_.survey.df, loaded.mixture_.survey.effect > 5) == (54, True)


def test_a_design_that_gives_no_variance_is_refused(survey):
    with pytest.raises(DataError, match="No stratum has two"):
        Multimix().fit(survey[["x"]], strata=survey.psu, psu=survey.psu)
    with pytest.raises(DataError, match="psu is missing in row 3"):
        Multimix().fit(survey[["x"]], psu=survey.psu.mask(survey.index == 2))


def test_weights_that_are_noise_add_no_clusters_and_no_misfit():
    p_values = []
    for rng in map(np.random.default_rng, range(7)):
        X = pd.DataFrame(rng.random((1200, 7)) < np.where(rng.random((1200, 1)) < 0.4, 0.8, 0.25))
        options = {
            "sample_weight": rng.lognormal(0, 1, 1200),
            "weight_kind": "sampling",
            "n_init": 8,
            "random_state": 0,
        }
        model = select_model(X, range(1, 4), cells="classes", **options).best_
        assert model.n_components == select_model(X, **options).best_.n_components == 2
        test = inference.likelihood_ratio_test(model, n_replicates=19, n_init=2, random_state=0)
        residual = inference.bivariate_residuals(model).p_adjusted.min()
        p_values.append([inference.g_squared(model).p_value, residual, test.p_value])
    assert (np.median(p_values, axis=0) > 0.1).all()
