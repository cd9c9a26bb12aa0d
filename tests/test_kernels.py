"""The compiled passes against the naive version, over random partitions and masks."""

import naive
import numba
import numpy as np
import pandas as pd
import pytest
from conftest import EVERY_FAMILY, encoded, mixed_table
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import advanced, problems, started
from scipy.special import logsumexp, softmax

from multimix import Multimix, inject_missing
from multimix.data.source import Source
from multimix.data.table import ROW_MULTIPLE
from multimix.data.training import training_table
from multimix.em.fitting import Effort
from multimix.kernels import lanes
from multimix.kernels.protocol import BLOCK
from multimix.model.fit import fit_spec
from multimix.model.spec import CellSpec, ModelSpec

pytestmark = pytest.mark.filterwarnings("ignore::multimix.MultimixWarning")


@pytest.mark.parametrize("family", naive.GENERAL)
@settings(max_examples=6)
@given(data=st.data())
def test_one_em_step_matches_the_naive_version(family, data):
    _, _, table, mixture, _ = data.draw(problems(family, plain=True))
    after = mixture.engine.unpack(advanced(mixture, table, 1).trials[0])[1]
    cell, before = next(mixture.cell_arrays())
    # These families leave out rows that miss the whole cell, which has the same fixed points.
    seen = np.any([~table.missing(column) for column in cell.columns], axis=0)
    kept = seen[:, None] if family in ("univariate", "categorical") else 1
    expected = naive.em_step(cell, before, table, mixture.responsibilities(table) * kept)
    for ours, theirs in zip(naive.as_general(cell, after), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


def test_a_dirichlet_prior_gives_the_textbook_mode_and_leaves_the_likelihood_bare():
    table, counts = training_table(Source(pd.DataFrame({"g": list("aaaaaaabbc")}))), [7, 2, 1]
    cell = CellSpec.of(table.schema.columns)._replace(options=(("prior_rows", 3.0),))
    mixture, _ = fit_spec(ModelSpec((cell,), 1), table, Effort(), 0)
    mode = np.add(counts, 1) / 13
    np.testing.assert_allclose(mixture.arrays[1]["probability"][0], mode)
    assert mixture.record.log_likelihood == pytest.approx(counts @ np.log(mode))


def test_a_wide_cell_with_every_row_its_own_pattern_matches_the_naive_version():
    rng = np.random.default_rng(0)
    X = inject_missing(rng.normal(size=(300, 50)) + rng.normal(size=(300, 1)), 0.3, random_state=0)
    table = training_table(Source(X))
    mixture = started(ModelSpec((CellSpec.of(table.schema.columns),), 2), table, rng)
    table = table.take(slice(30))
    expected = logsumexp(naive.joint_log_densities(mixture, table), axis=1)
    np.testing.assert_allclose(mixture.row_log_likelihoods(table), expected, rtol=1e-10)


def test_every_family_together_matches_the_naive_likelihood_in_the_users_units(mixed, fitted):
    table = encoded(fitted, mixed)
    scales = sum(np.log(c.scale) * (~table.missing(c)).sum() for c in fitted.schema_.numeric)
    expected = logsumexp(naive.joint_log_densities(fitted.mixture_, table), axis=1).sum() - scales
    assert fitted.log_likelihood_ == pytest.approx(expected, rel=1e-12)
    assert fitted.score_samples(mixed).sum() == pytest.approx(expected, rel=1e-12)


def test_imputation_gives_the_naive_conditional_means_and_modes(mixed, fitted):
    mixture, X = fitted.mixture_.smoothed, mixed.head(60)
    table, imputed = encoded(fitted, X), fitted.impute(X)
    posterior = softmax(naive.joint_log_densities(mixture, table), axis=1)
    for cell, params in mixture.cell_arrays():
        if cell.family == "poisson":
            holes = X.n.isna()
            np.testing.assert_allclose(imputed.n[holes], (posterior @ params["rate"])[holes])
            continue
        for row in range(len(X)):
            terms = [naive.cell_terms(cell, params, table, row, k) for k in range(2)]
            shares = np.array([softmax(logs) for logs, _, _ in terms]) * posterior[row, :, None]
            means = np.einsum("kc,kcp->p", shares, np.array([filled for _, filled, _ in terms]))
            for column, mean in zip(cell.numeric, means, strict=True):
                assert imputed[column.name][row] == pytest.approx(column.decode(mean))
            joint = shares.sum(axis=0).reshape([len(column.levels) for column in cell.categorical])
            for axis, column in enumerate(cell.categorical):
                margin = joint.sum(axis=tuple(set(range(joint.ndim)) - {axis}))
                assert imputed[column.name][row] == column.levels[margin.argmax()]


@pytest.mark.parametrize("n_rows", [600, 60_000])
def test_results_do_not_depend_on_the_number_of_threads(n_rows):
    X, _ = mixed_table(n_rows)
    one, three = (
        Multimix(3, random_state=0, n_init=6, max_iter=30, n_jobs=n, **EVERY_FAMILY).fit(X)
        for n in (1, 3)
    )
    assert one.log_likelihood_ == three.log_likelihood_
    np.testing.assert_array_equal(one.predict_proba(X), three.predict_proba(X))


def test_the_vector_exponential_and_logarithm_are_accurate():
    @numba.njit
    def both(x, exps, logs):
        for i in range(0, len(x), lanes.NARROW):
            lanes.store(exps, i, lanes.exp(lanes.load_narrow(x, i)))
            lanes.store(logs, i, lanes.log(lanes.load_narrow(exps, i)))

    x = np.concatenate([np.linspace(-690, 690, 4000), np.linspace(-1, 1, 4000)])
    exps, logs = np.empty_like(x), np.empty_like(x)
    both(x, exps, logs)
    np.testing.assert_allclose(exps, np.exp(x), rtol=1e-15)
    np.testing.assert_allclose(logs, np.log(exps), rtol=1e-15)


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="needs NUMBA_BOUNDSCHECK=1")
def test_bounds_checks_catch_a_vector_that_overruns_its_buffer():
    overrun = numba.njit(lambda x: lanes.total(lanes.load_narrow(x, 1)))
    with pytest.raises(IndexError):
        overrun(np.zeros(lanes.NARROW))


def test_tables_and_blocks_hold_whole_strips():
    assert ROW_MULTIPLE % lanes.STRIP == BLOCK % lanes.STRIP == lanes.STRIP % lanes.WIDE == 0
