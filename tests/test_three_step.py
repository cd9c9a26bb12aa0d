"""With plain clusters the corrections vanish, and the estimates are those of statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from multimix import DataError, Multimix
from multimix.inference import ThreeStep


def trial(n_rows=600, gap=30.0, seed=0):
    rng = np.random.default_rng(seed)
    age, site = rng.normal(60, 10, n_rows), rng.choice(list("pqr"), n_rows)
    chances = special.softmax(
        np.outer(age - 60, [0, 0.05, -0.03]) - np.array([0, 0.6, 1.3]), axis=1
    )
    cluster = (chances.cumsum(axis=1)[:, :2] < rng.random((n_rows, 1))).sum(axis=1)
    arm = rng.choice(["drug", "placebo"], n_rows)
    hazard = np.exp(0.5 * cluster - 0.6 * (arm == "drug") * cluster + 0.02 * (age - 60))
    times, ends = np.ceil(20 * rng.exponential(1 / hazard)), rng.integers(5, 50, n_rows)
    rows = pd.DataFrame({"cluster": cluster, "age": age, "site": site, "arm": arm})
    rows = rows.assign(time=np.minimum(times, ends), event=times <= ends)
    rows["score"] = rng.normal(cluster + 0.1 * age)
    return rng.normal(gap * np.eye(3)[cluster]), rows


@pytest.fixture(scope="module")
def plain():
    X, rows = trial()
    model = Multimix(3, random_state=0).fit(X)
    assert (model.predict(X) == rows.cluster).all()
    return ThreeStep(model, X), rows


def dummies(series):
    return pd.get_dummies(series, drop_first=True, dtype=float)


def test_shares_get_wilsons_interval_and_pearsons_test(plain):
    steps, rows = plain
    rare = (rows.index % 25 == 0) & (rows.cluster < 2)
    found = steps.outcomes(rare.rename("rare")).query("level == 'True'")
    counts = pd.crosstab(rows.cluster, rare)
    wilson = proportion_confint(counts[True], counts.sum(axis=1), method="wilson")
    np.testing.assert_allclose([found.lower, found.upper], wilson, atol=1e-5)
    assert found.upper.iloc[2] > 0.02  # with no events
    assert found.p_value.iloc[0] == pytest.approx(stats.chi2_contingency(counts).pvalue, rel=1e-3)
    pair, sizes = steps.contrasts(rare).iloc[0], counts.sum(axis=1)
    expected = confint_proportions_2indep(
        counts[True][1], sizes[1], counts[True][0], sizes[0], "score", correction=False
    )
    assert (pair.lower, pair.upper) == pytest.approx(expected, abs=1e-3)


def test_an_outcome_of_several_levels_gets_one_test(plain):
    steps, rows = plain
    expected = stats.chi2_contingency(pd.crosstab(rows.cluster, rows.site)).pvalue
    assert steps.outcomes(rows.site).p_outcome.tolist() == pytest.approx([expected] * 9, rel=1e-3)


def test_adjusted_differences_are_those_of_least_squares(plain):
    steps, rows = plain
    terms = sm.add_constant(
        pd.concat([dummies(rows.cluster), rows.age, dummies(rows.site)], axis=1)
    )
    expected = sm.OLS(rows.score, terms).fit(cov_type="HC0")
    found = steps.contrasts(rows.score, adjust_for=rows[["age", "site"]])[:2]
    np.testing.assert_allclose(
        [found.estimate, found.se], [expected.params[[1, 2]], expected.bse[[1, 2]]]
    )


def test_curves_are_kaplan_and_meiers(plain):
    steps, rows = plain
    curves = steps.survival(rows.time, rows.event, times=[0, 10])
    for k, own in rows.groupby("cluster"):
        expected, curve = (
            sm.SurvfuncRight(own.time, own.event),
            curves[curves.cluster == k].set_index("time"),
        )
        np.testing.assert_allclose(
            curve.survival[expected.surv_times], expected.surv_prob, atol=1e-9
        )
        assert curve.at_risk.dropna().tolist() == [len(own), (own.time >= 10).sum()]
        greenwood = expected.surv_prob_se[expected.surv_times <= 10][-1]
        assert curve.upper[10] - curve.lower[10] == pytest.approx(2 * 1.96 * greenwood, rel=0.08)


def test_hazard_ratios_are_coxs(plain):
    steps, rows = plain
    terms = pd.concat([dummies(rows.cluster), rows.age], axis=1).to_numpy()
    expected = sm.PHReg(rows.time, terms, rows.event).fit()
    found = steps.contrasts(time=rows.time, event=rows.event, adjust_for=rows.age)[:2]
    np.testing.assert_allclose(np.log(found.estimate), expected.params[:2], atol=1e-5)
    np.testing.assert_allclose(
        np.log(found[["lower", "upper"]]), expected.conf_int()[:2], atol=0.03
    )


def test_treatment_effects_are_against_placebo_and_their_interaction_is_found(plain):
    steps, rows = plain
    treated = pd.get_dummies(rows.cluster, dtype=float).mul(rows.arm == "drug", axis=0)
    expected = sm.PHReg(rows.time, np.hstack([treated, dummies(rows.cluster)]), rows.event).fit()
    found = steps.treatment_effects(rows.arm, rows.score, time=rows.time, event=rows.event)
    assert set(found.control) == {"placebo"}
    np.testing.assert_allclose(np.log(found.estimate[3:]), expected.params[:3], atol=1e-5)
    assert found.p_interaction[3] < 0.01 < found.p_interaction[0]


def test_odds_ratios_are_a_multinomial_logits_whatever_the_reference(plain):
    steps, rows = plain
    terms = sm.add_constant(pd.concat([rows.age, dummies(rows.site)], axis=1))
    expected = sm.MNLogit(rows.cluster, terms).fit(disp=0)
    found = steps.predictors(rows[["age", "site"]], prior_sd=np.inf)
    np.testing.assert_allclose(np.log(found.odds_ratio), expected.params[1:].stack(), atol=1e-6)
    np.testing.assert_allclose(found.se, expected.bse[1:].stack(), rtol=1e-4)
    usual = steps.predictors(rows[["age", "site"]]).set_index(["term", "cluster"])
    turned = steps.predictors(
        rows[["age", "site"]], reference=1, reference_levels={"site": "Q"}
    ).set_index(["term", "cluster"])
    assert turned.odds_ratio["site = p", 0] == pytest.approx(
        usual.odds_ratio["site = q", 1], rel=1e-4
    )
    assert turned.wald.tolist() == pytest.approx(usual.wald.tolist(), rel=1e-4)


def test_a_level_seen_in_one_cluster_keeps_a_finite_interval(plain):
    steps, rows = plain
    found = steps.predictors(
        np.where((rows.cluster == 1) & (rows.index % 4 == 0), "rare", "common")
    ).iloc[0]
    assert 3 < found.lower < found.upper < 1e4


def test_the_corrections_remove_the_bias_of_overlap():
    X, rows = trial(20_000, gap=1.8)
    model = Multimix(3, random_state=0, n_init=8).fit(X)
    steps, times = (
        ThreeStep(model, X),
        {"time": rows.time, "event": rows.event, "adjust_for": rows.age},
    )
    truth, naive = (steps.under(np.eye(3)[labels]) for labels in (rows.cluster, model.predict(X)))
    ratios = [np.log(s.contrasts(**times).estimate[0]) for s in (truth, steps, naive)]
    assert abs(ratios[1] - ratios[0]) < 0.4 * abs(ratios[2] - ratios[0])
    odds = steps.predictors(rows.age).iloc[0]
    assert np.log(odds.naive) < 0.04 < np.log(odds.lower) < 0.05 < np.log(odds.upper)
    np.testing.assert_allclose(steps.weights().mean(), model.weights_, atol=1e-4)


def test_frequency_weights_are_repeated_rows():
    (X, rows), counts = trial(300, gap=2.5), np.resize([1, 2, 3], 300)
    found = []
    for at, weights in ((np.arange(300), counts), (np.arange(300).repeat(counts), None)):
        model = Multimix(3, random_state=0, tol=1e-12).fit(X[at], sample_weight=weights)
        steps, own = ThreeStep(model, X[at], sample_weight=weights), rows.iloc[at]
        pairs = steps.contrasts(own[["score", "site"]], time=own.time, event=own.event)
        found.append(pd.concat([pairs, steps.predictors(own.age)])[["lower", "upper", "p_value"]])
    np.testing.assert_allclose(*found, atol=2e-3)


def test_an_unclear_event_or_a_wrong_time_is_refused(plain):
    steps, rows = plain
    with pytest.raises(DataError, match="Which of '1', '2' in 'status' is the event"):
        steps.survival(rows.time, (rows.event + 1).rename("status"))
    with pytest.raises(DataError, match="in 'censored' is the event"):
        steps.survival(rows.time, rows.event.astype(int).rename("censored"))
    with pytest.raises(DataError, match="impossible time in row 1"):
        steps.survival(-rows.time, rows.event)
