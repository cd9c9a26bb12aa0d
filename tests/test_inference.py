import numpy as np
import pandas as pd
import pytest
from conftest import EVERY_FAMILY, encoded, expanded, mixed_table
from scipy import stats

from multimix import DataError, Multimix, inference, inject_missing
from multimix.model.drawing import simulated
from multimix.model.matching import best_order


def test_standard_errors_of_one_population_match_the_textbook():
    X = mixed_table(missing=0)[0][["x", "y", "u", "g", "n"]]
    model, n = Multimix(cells=[["x", "y"]], families={"n": "poisson"}).fit(X), len(X)
    se = model.summary().set_index(["parameter", "column", "level"]).se
    share, covariance = (X.g == "yes").mean(), np.cov(X.x, X.y, bias=True)
    expected = {
        ("mean", "x", ""): X.x.std(ddof=0) / n**0.5,
        ("variance", "u", ""): X.u.var(ddof=0) * (2 / n) ** 0.5,
        ("covariance", "x × y", ""): (
            (covariance[0, 0] * covariance[1, 1] + covariance[0, 1] ** 2) / n
        )
        ** 0.5,
        ("probability", "g", "yes"): (share * (1 - share) / n) ** 0.5,
        ("rate", "n", ""): (X.n.mean() / n) ** 0.5,
    }
    assert se[list(expected)].tolist() == pytest.approx(list(expected.values()), rel=1e-4)


def test_the_bootstrap_agrees_with_the_information():
    model = Multimix(2, random_state=0, **EVERY_FAMILY).fit(mixed_table(2000)[0])
    ratio = model.summary("bootstrap", n_replicates=300).se / model.summary().se
    assert ratio.between(0.8, 1.25).all()


def test_bootstrap_clusters_stay_aligned_when_their_sizes_are_equal():
    X = np.random.default_rng(0).normal(np.arange(400)[:, None] % 2 * 6.0, size=(400, 2))
    summary = Multimix(2, random_state=0).fit(X).summary("bootstrap", n_replicates=40, n_init=3)
    assert summary.se[summary.parameter == "mean"].max() < 0.12
    assert best_order(np.eye(3), np.eye(3)[:, [2, 0, 1]]).tolist() == [1, 2, 0]


def test_sampling_weights_get_sandwich_errors_whatever_their_scale():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=300), rng.uniform(10, 500, 300)
    summary = Multimix(weight_kind="sampling").fit(x[:, None], sample_weight=weights).summary()
    mean = np.average(x, weights=weights)
    expected = np.sqrt(np.sum(weights**2 * (x - mean) ** 2)) / weights.sum()
    assert summary.query("parameter == 'mean'").se.item() == pytest.approx(expected, rel=1e-4)


def test_a_boundary_parameter_gets_no_interval():
    summary = Multimix(2, random_state=0).fit(expanded("carcinoma")).summary()
    extreme = (summary.estimate < 1e-4) | (summary.estimate > 1 - 1e-4)
    assert extreme.any()
    assert (summary.note[extreme] == "on the boundary").all()
    assert summary.lower.isna().tolist() == extreme.tolist()


def test_odds_ratios_match_a_logistic_regression_when_clusters_are_plain():
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    Z = pd.DataFrame({"age": rng.normal(50, 10, 1000), "site": rng.choice(["p", "q"], 1000)})
    terms = np.column_stack([np.ones(1000), Z.age, Z.site == "q"])
    cluster = rng.random(1000) < stats.logistic.cdf(terms @ [-4, 0.06, 0.7])
    model = Multimix(2, random_state=0, tol=1e-12).fit(
        rng.normal(20.0 * cluster)[:, None], covariates=Z
    )
    reference = LogisticRegression(
        C=np.inf, solver="newton-cholesky", fit_intercept=False, tol=1e-10
    ).fit(terms, cluster)
    variance = reference.predict_proba(terms).prod(axis=1)
    summary = model.summary()
    found = summary.query("parameter == 'coefficient'")
    np.testing.assert_allclose(found.estimate, reference.coef_[0], rtol=1e-4)
    np.testing.assert_allclose(
        found.se, np.sqrt(np.diag(np.linalg.inv(terms.T * variance @ terms))), rtol=1e-3
    )
    np.testing.assert_allclose(
        summary.query("parameter == 'odds ratio'").estimate,
        np.exp(reference.coef_[0, 1:]),
        rtol=1e-4,
    )


def test_the_likelihood_ratio_test_rejects_too_few_clusters_and_can_be_shared_out(fitted):
    assert inference.likelihood_ratio_test(fitted, 1, n_replicates=19).p_value == 0.05
    whole = inference.likelihood_ratio_test(fitted, n_replicates=19, random_state=0)
    part = inference.likelihood_ratio_test(fitted, n_replicates=range(10, 19), random_state=0)
    assert whole.p_value > 0.05
    np.testing.assert_array_equal(part.simulated, whole.simulated[10:])


def test_simulated_tables_carry_the_datas_own_missingness(mixed, fitted):
    table = encoded(fitted, mixed)
    twin = simulated(fitted.mixture_, table, np.random.default_rng(0))
    for column in fitted.mixture_.columns:
        np.testing.assert_array_equal(twin.missing(column), mixed[column.name].isna())
        assert not np.array_equal(twin[column], table[column], equal_nan=True)


def test_real_clusters_are_stable_and_surely_assigned(fitted):
    assert inference.stability(fitted, n_replicates=10, random_state=0).mean().min() > 0.95
    table = inference.classification_table(fitted)
    assert np.diag(table).min() > 0.95
    np.testing.assert_allclose(table.sum(axis=1), 1)


def test_bivariate_residuals_point_at_the_cell_to_merge(mixed, fitted):
    partial = Multimix(2, cells=[["g", "z"], ["a", "b"]], random_state=0).fit(mixed)
    worst = inference.bivariate_residuals(partial).iloc[0]
    assert {worst.column_1, worst.column_2} == {"x", "y"}
    assert worst.p_adjusted < 1e-6 < 0.05 < inference.bivariate_residuals(fitted).p_adjusted.min()


def test_a_residual_of_two_categorical_columns_is_pearsons_chi_squared():
    X = mixed_table(missing=0)[0][["a", "b"]]
    expected = stats.chi2_contingency(pd.crosstab(X.a, X.b))
    found = inference.bivariate_residuals(Multimix().fit(X)).iloc[0]
    assert (found.statistic, found.df) == (pytest.approx(expected.statistic), expected.dof)


def test_margins_are_completed_under_missing_at_random():
    X = inject_missing(mixed_table(20_000, missing=0)[0], 0.4, depends_on="x", random_state=0)
    margins = inference.margins(Multimix(2, random_state=0, **EVERY_FAMILY).fit(X))
    assert (margins.observed - margins.fitted).abs().max() > 0.05
    assert (margins.completed - margins.fitted).abs().max() < 0.01


def test_g_squared_on_complete_and_incomplete_tables(fitted):
    X = mixed_table(missing=0)[0][["a", "b"]]
    expected = stats.chi2_contingency(pd.crosstab(X.a, X.b), lambda_="log-likelihood")
    assert tuple(inference.g_squared(Multimix().fit(X))) == pytest.approx(
        (expected.statistic, expected.dof, expected.pvalue)
    )
    # With only b missing, the likelihood factors, and a's margin cancels from the deviance.
    holes = X.assign(b=X.b.where(X.index % 3 > 0))
    complete = stats.chi2_contingency(pd.crosstab(holes.a, holes.b), lambda_="log-likelihood")
    assert inference.g_squared(Multimix().fit(holes)).statistic == pytest.approx(
        complete.statistic, abs=1e-5
    )
    with pytest.raises(DataError, match="categorical columns only"):
        inference.g_squared(fitted)


def test_an_odd_row_is_found_even_with_few_values(mixed, fitted):
    rows = mixed.copy()
    rows.loc[11] = np.nan
    rows.loc[11, ["x", "y"]] = -2.0, 4.0
    assert inference.unusual_rows(fitted, rows).row[0] == 11


def test_multiple_imputation_keeps_what_was_observed_and_restores_the_joint_distribution():
    whole = mixed_table(4000, missing=0)[0]
    X = inject_missing(whole, 0.4, depends_on="u", random_state=0)
    copies = inference.multiple_imputation(
        Multimix(2, random_state=0, **EVERY_FAMILY).fit(X), X, 3, random_state=0
    )
    assert not copies[0].equals(copies[1])
    for copy in copies:
        pd.testing.assert_frame_equal(copy.mask(X.isna()), X)
        numbers = [
            own.assign(g=own.g == "yes", a=own.a == "left").astype(float) for own in (copy, whole)
        ]
        np.testing.assert_allclose(numbers[0].corr(), numbers[1].corr(), atol=0.06)
        np.testing.assert_allclose(numbers[0].std(), numbers[1].std(), rtol=0.05)


def test_rubins_rules_on_a_worked_example():
    pooled = inference.pool([1.0, 2.0, 3.0], [0.5, 0.5, 0.5]).iloc[0]
    total, df = 0.5 + 4 / 3, 2 * (1 + 0.5 / (4 / 3)) ** 2
    assert (pooled.estimate, pooled.se, pooled.df) == pytest.approx((2, total**0.5, df))
    assert pooled.upper == pytest.approx(2 + stats.t.ppf(0.975, df) * total**0.5)


def test_bch_removes_the_bias_of_naive_assignment():
    X, cluster = mixed_table(30_000, gap=1.0)
    X, rng = X[["x", "z", "u"]], np.random.default_rng(1)
    outcomes = pd.DataFrame(
        {"score": rng.normal(2.0 * cluster), "event": rng.random(len(X)) < 0.2 + 0.5 * cluster}
    )
    table = inference.cluster_outcomes(Multimix(2, random_state=0).fit(X), X, outcomes).query(
        "level != 'False'"
    )
    assert table.estimate.tolist() == pytest.approx([0, 2, 0.2, 0.7], abs=0.12)
    assert table.naive.iloc[1] - table.naive.iloc[0] < 1.4


def test_a_wrong_shared_covariance_shows_and_an_exact_fit_has_no_test():
    rng = np.random.default_rng(0)
    group, a, noise = rng.integers(2, size=600), *rng.normal(size=(2, 600))
    X = pd.DataFrame({"a": a + 9 * group, "b": (1.4 * group - 0.7) * a + 0.7 * noise})
    shared, free = (
        inference.bivariate_residuals(
            Multimix(2, cells="full", shared_covariance=s, random_state=0).fit(X)
        ).iloc[0]
        for s in (True, False)
    )
    assert (shared.df, shared.p_adjusted < 1e-9, free.df) == (1, True, 0)


@pytest.mark.filterwarnings("ignore::multimix.MultimixWarning")
def test_a_covariate_level_seen_in_one_cluster_gets_no_interval():
    X, cluster = mixed_table(gap=8.0)
    site = pd.DataFrame({"site": np.where(cluster & (X.index % 3 == 0), "rare", "common")})
    odds = Multimix(2, random_state=0).fit(X, covariates=site).summary().iloc[-1]
    assert (odds.parameter, odds.note, np.isnan(odds.lower)) == (
        "odds ratio",
        "on the boundary",
        True,
    )


def test_the_bootstrap_needs_no_hessian():
    X = np.random.default_rng(0).normal(size=(400, 101))
    summary = Multimix(cells="full", random_state=0).fit(X).summary("bootstrap", n_replicates=3)
    assert len(summary) > 5000
    assert summary.se.notna().all()
