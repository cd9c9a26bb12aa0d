"""The table across K, and the classic models by name."""

import numpy as np
import pandas as pd
import pytest
from conftest import expanded, mixed_table
from scipy import optimize, stats

from multimix import DataError, Multimix, enumerate_models, inference, select_model
from multimix.base.classic import LATENT_PROFILES
from multimix.inference.significance import weighted_chi_squared_tail


def test_the_likelihood_rises_with_k_and_the_tests_use_the_same_fits(mixed):
    search = select_model(mixed, random_state=0)
    found = enumerate_models(search.best_, range(1, 5), n_replicates=4, n_init=2, random_state=0)
    table = found.table_.set_index("n_components")
    assert table.log_likelihood.is_monotonic_increasing
    assert table.index[table.chosen].tolist() == [2]
    assert (table.vlmr_p_value[2] < 1e-3, table.bootstrap_p_value[2]) == (True, 0.2)
    test = inference.likelihood_ratio_test(search.best_, n_replicates=1)
    assert test.statistic == pytest.approx(2 * table.log_likelihood.diff()[3])
    assert search.model(3).bic(mixed) == pytest.approx(table.bic[3])


def test_a_weighted_sum_of_chi_squares_has_the_simulated_tail():
    weights = np.array([3.0, 1.2, 0.5, -0.4, -1.0])
    draws = np.random.default_rng(0).chisquare(1, (400_000, 5)) @ weights
    for statistic in (0.0, 3.3, 12.0, 25.0):
        assert weighted_chi_squared_tail(statistic, weights) == pytest.approx(
            np.mean(draws > statistic), rel=0.12
        )


def test_latent_classes_take_numbers_as_categories():
    X = expanded("carcinoma")
    assert Multimix(3, cells="classes", random_state=0).fit(X).log_likelihood_ == pytest.approx(
        -293.705, abs=1e-2
    )
    with pytest.raises(DataError, match="'x' has"):
        Multimix(cells="classes").fit(mixed_table()[0])


def test_the_six_latent_profile_models_are_nested_as_their_names_say():
    X = mixed_table()[0][["x", "y", "z"]]
    assert (
        len(Multimix(cells="profiles-equal-zero").fit(X.round().clip(-2, 2)).schema_.numeric) == 3
    )
    table = select_model(X, 2, cells=list(LATENT_PROFILES), random_state=0).table_
    assert table.n_parameters.tolist() == [10, 13, 13, 16, 16, 19]
    likelihood = table.log_likelihood
    for smaller, larger in ((0, 1), (0, 2), (1, 3), (2, 3), (2, 4), (3, 5), (4, 5)):
        assert likelihood[smaller] <= likelihood[larger] + 1e-6


@pytest.mark.parametrize("name", ["profiles-varying-equal", "profiles-equal-varying"])
def test_a_patterned_covariance_reaches_a_general_optimizers_maximum(name):
    rng = np.random.default_rng(0)
    groups = [
        rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 2]], 200),
        rng.multivariate_normal([40, 40], [[3, -0.5], [-0.5, 1]], 100),
    ]

    def cost(theta):
        a, b, c, d, e = theta
        pairs = [(a, b, e), (c, d, e)] if name.endswith("equal") else [(a, b, e), (a, b, c - 1)]
        if min(x * y - z * z for x, y, z in pairs) <= 0 or min(theta[:2]) <= 0:
            return np.inf
        return -sum(
            stats.multivariate_normal(own.mean(axis=0), [[x, z], [z, y]]).logpdf(own).sum()
            + len(own) * np.log(len(own) / 300)
            for own, (x, y, z) in zip(groups, pairs, strict=True)
        )

    expected = optimize.minimize(cost, [1, 1, 1, 1, 0.1], method="Nelder-Mead", tol=1e-8).fun
    model = Multimix(2, cells=name, random_state=0).fit(pd.DataFrame(np.vstack(groups)))
    assert model.log_likelihood_ == pytest.approx(-expected, abs=1e-3)
