"""The compiled passes against the naive version, over random partitions and masks."""

import naive
import numba
import numpy as np
import pandas as pd
import pytest
from conftest import EVERY_FAMILY, mixed_table
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from multimix import Multimix, inject_missing
from multimix.em.engine import Runs
from multimix.kernels import lanes
from multimix.model.mixture import Mixture

pytestmark = pytest.mark.filterwarnings("ignore::multimix.MultimixWarning")


@st.composite
def problems(draw, sharing=True):
    """A random table, and an estimator with random cells for it."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    k, n_rows = draw(st.sampled_from([1, 2, 3, 5, 9])), draw(st.sampled_from([97, 240]))
    shapes = draw(
        st.lists(
            st.sampled_from([(1, 0), (2, 0), (5, 0), (1, 1), (3, 1), (0, 1), (0, 2), (0, 3)]),
            min_size=1,
            max_size=3,
        )
    )
    cluster, columns, cells = rng.integers(k, size=n_rows), {}, []
    for number, (n_numeric, n_categorical) in enumerate(shapes):
        common = rng.normal(size=n_rows)
        own = {
            f"x{number}{j}": cluster + common + rng.normal(size=n_rows) for j in range(n_numeric)
        }
        for j in range(n_categorical):
            n_levels = rng.choice([2, 3, 14] if (n_numeric, n_categorical) == (0, 1) else [2, 3])
            own[f"c{number}{j}"] = np.array(list("abcdefghijklmn"))[
                rng.integers(n_levels, size=n_rows)
            ]
        columns |= own
        cells.append(list(own))
    X = inject_missing(
        pd.DataFrame(columns), draw(st.sampled_from([0, 0.1, 0.5])), random_state=rng
    )
    kinds = [draw(st.sampled_from("nsc" if sharing else "n")) for _ in cells]
    shared, common = (
        [own[0] for own, kind in zip(cells, kinds, strict=True) if kind == wanted]
        for wanted in "sc"
    )
    return X, Multimix(k, cells=cells, shared_covariance=shared, common=common), rng


def started(X, model, rng, weighted=True):
    """A mixture at the parameters of a random partition, and its table."""
    training = model.prepare(X, rng.uniform(1, 3, len(X)) if weighted else None)
    engine, table = model.engine_for(training), training.table
    posterior = rng.dirichlet(np.ones(model.n_components), len(X))
    params = engine.start.copy()
    engine.fit_posterior(table, posterior, params)
    return Mixture(engine, params, posterior.sum(axis=0)), table


def advanced(mixture, table, n_passes):
    runs = Runs(mixture.params[None], mixture.n_clusters)
    mixture.engine.advance(table, runs, np.array([0]), n_passes, 0.0, 1)
    return runs


@given(problems())
def test_densities_and_responsibilities_match_the_naive_version(problem):
    mixture, table = started(*problem)
    table = table.take(slice(table.n_rows - 40, None))
    joint = naive.joint_log_densities(mixture, table)
    np.testing.assert_allclose(
        mixture.row_log_likelihoods(table), logsumexp(joint, axis=1), rtol=1e-10, atol=1e-12
    )
    np.testing.assert_allclose(mixture.posterior(table), softmax(joint, axis=1), atol=1e-11)


@given(problems(sharing=False).filter(lambda problem: problem[1].n_components <= 3))
def test_one_em_step_matches_the_naive_version(problem):
    mixture, table = started(*problem)
    stepped = mixture.engine.unpack(advanced(mixture, table, 1).trials[0])
    posterior = mixture.posterior(table)
    for (cell, before), after in zip(mixture.cell_arrays(), stepped[1:], strict=True):
        # These families leave out rows that miss the whole cell, which has the same fixed points.
        seen = np.any([~table.missing(column) for column in cell.columns], axis=0)
        kept = seen[:, None] if cell.family in ("univariate", "categorical") else 1
        expected = naive.em_step(cell, before, table, posterior * kept)
        for ours, theirs in zip(naive.as_general(cell, after), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


@given(problems())
def test_the_likelihood_never_falls(problem):
    mixture, table = started(*problem)
    runs, path = Runs(mixture.params[None], mixture.n_clusters), []
    for limit in range(1, 40):
        mixture.engine.advance(table, runs, np.array([0]), limit, 0.0, 1)
        path.append(runs.log_likelihood[0])
    assert np.diff(path).min() > -1e-7
    assert table.weighted_sum(
        mixture.engine.row_log_likelihoods(table, runs.params[0])
    ) == pytest.approx(path[-1])


@given(problems())
def test_the_gradient_matches_finite_differences(problem):
    from multimix.model.uncertainty.quantities import Quantities

    mixture, table = started(*problem)
    directions = Quantities(mixture, None, 1.0).directions
    step = 1e-7 * (problem[2].normal(size=directions.shape[0]) @ directions)
    up, down = (
        table.weighted_sum(mixture.engine.row_log_likelihoods(table, mixture.params + s))
        for s in (step, -step)
    )
    assert 2 * mixture.engine.gradient(table, mixture.params) @ step == pytest.approx(
        up - down, rel=1e-3, abs=1e-10
    )


def test_a_wide_cell_with_every_row_its_own_pattern_matches_the_naive_version():
    rng = np.random.default_rng(0)
    X = inject_missing(rng.normal(size=(300, 50)) + rng.normal(size=(300, 1)), 0.3, random_state=0)
    mixture, table = started(X, Multimix(2, cells="full"), rng)
    table = table.take(slice(30))
    expected = logsumexp(naive.joint_log_densities(mixture, table), axis=1)
    np.testing.assert_allclose(mixture.row_log_likelihoods(table), expected, rtol=1e-10)


def test_every_family_together_matches_the_naive_likelihood_in_the_users_units(mixed, fitted):
    table = fitted.encode(mixed)
    scales = sum(np.log(c.scale) * (~table.missing(c)).sum() for c in fitted.schema_.numeric)
    expected = logsumexp(naive.joint_log_densities(fitted.mixture_, table), axis=1).sum() - scales
    assert fitted.log_likelihood_ == pytest.approx(expected, rel=1e-12)
    assert fitted.score_samples(mixed).sum() == pytest.approx(expected, rel=1e-12)


def test_imputation_gives_the_naive_conditional_means_and_modes(mixed, fitted):
    mixture, X = fitted.assigner_, mixed.head(60)
    table, imputed = fitted.encode(X), fitted.impute(X)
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
