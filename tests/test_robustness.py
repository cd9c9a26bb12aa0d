"""Replication in other rows, and values that are not missing at random."""

import numpy as np
import pytest
from conftest import EVERY_FAMILY, mixed_table

from multimix import Multimix, inference, inject_missing


def test_a_cohort_from_the_same_population_replicates(fitted):
    found = inference.replication(fitted, mixed_table(seed=1)[0], n_replicates=30, random_state=0)
    assert found.cohorts.cohort.tolist() == ["training", "new"]
    assert found.cohorts.agreement.min() > 0.97
    assert found.tests.p_value.min() > 0.01


def test_a_shifted_column_and_other_shares_are_each_found(fitted, tmp_path):
    X, cluster = mixed_table(900, seed=1)
    shifted = inference.replication(fitted, X.assign(u=X.u + 1.5), n_replicates=30, random_state=0)
    worst = shifted.drift.query("cohort == 'new'").iloc[0]
    assert (worst.column, worst.mean_shift) == ("u", pytest.approx(1.5 / X.u.std(), abs=0.15))
    assert shifted.tests.p_value[0] < 1e-4 < shifted.tests.p_value[1]
    model = Multimix(2, random_state=0, **EVERY_FAMILY).fit(X)
    by = np.random.default_rng(0).random(900) < 0.3 + 0.4 * cluster
    tests = inference.replication(model, X, by=by, n_replicates=30, random_state=0).tests
    assert tests.p_value[1] < 1e-4 < tests.p_value[0]
    fitted.save(tmp_path / "model.json")
    assert inference.replication(Multimix.load(tmp_path / "model.json"), X).tests.empty


def test_missingness_that_depends_on_the_cluster_is_recovered():
    X, cluster = mixed_table(4000, missing=0, gap=1.2)
    X = X[["x", "z", "u"]].mask(
        np.random.default_rng(1).random((4000, 3)) < 0.1 + 0.4 * cluster[:, None]
    )
    model = Multimix(2, random_state=0).fit(X)
    found = inference.missingness_sensitivity(model, X, shifts=[1], n_imputations=2)
    np.testing.assert_allclose(found.missing_rates.iloc[:, 1:], [[0.1, 0.5]] * 3, atol=0.05)
    at_random, by_cluster = abs(found.clusters.share_1[:2] - cluster.mean())
    assert by_cluster < 0.03 < at_random


def test_a_shift_moves_rows_and_shows_where_a_conclusion_changes():
    X, cluster = mixed_table(800, missing=0)
    rng = np.random.default_rng(1)
    lost = rng.random(800) < 0.4
    X = X[["x", "u"]].assign(u=rng.normal(0.5 * cluster)).assign(x=X.x.mask(lost))
    model = Multimix(2, random_state=0).fit(X)
    # This outcome follows the holes, so its contrast turns as those rows change cluster.
    found = inference.missingness_sensitivity(
        model,
        X,
        lambda steps: steps.contrasts(lost),
        shifts=[-1, 0, 1, 2],
        random_state=0,
    )
    shifted = found.clusters.query("scenario == 'shifted'").set_index("shift")
    assert shifted.moved[0] == 0 < shifted.moved[1] < shifted.moved[2]
    assert shifted.share_1.is_monotonic_increasing
    assert found.conclusions.loc[0, ["conclusion", "changes_at_rise"]].tolist() == ["lower", 1]
    assert np.isnan(found.conclusions.changes_at_fall[0])


def test_deletion_not_at_random_takes_the_high_values():
    X = mixed_table(5000, missing=0)[0][["x"]]
    lost = inject_missing(X, 0.3, not_at_random=True, random_state=0).x.isna()
    assert lost.groupby(X.x > X.x.median()).mean().tolist() == pytest.approx([0.15, 0.45], abs=0.03)
