"""The latent family against exact answers, and the grids that it reads."""

import warnings
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.decomposition import FactorAnalysis

from multimix import DataError, Multimix, inference, inject_missing, read_table
from multimix.cells.latent.layout import Header
from multimix.data.grid import Grid
from multimix.data.source import Source
from multimix.em.engine import Engine, Runs


def latent(X, k=1, traits=1, **options):
    first = X.columns[0]
    cell = {"families": {first: "latent"}, "cell_options": {first: {"traits": traits}}}
    return Multimix(k, cells=[list(X)], random_state=0, **cell, **options).fit(X)


def one_trait(n_rows, loadings, seed=0):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(n_rows, len(loadings))) * np.sqrt(1 - np.square(loadings))
    return pd.DataFrame(rng.normal(size=(n_rows, 1)) * loadings + noise).add_prefix("x")


def correlations(model):
    arrays = model.mixture_.arrays[1]
    covariance = arrays["loading"][0] @ arrays["loading"][0].T + np.diag(arrays["variance"][0])
    return covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))


def test_normal_columns_give_scikit_learns_factor_analysis():
    X = one_trait(4000, [0.9, 0.8, -0.6, 0.4, 0.7])
    model, peer = latent(X, transforms=dict.fromkeys(X, "none")), FactorAnalysis(1, tol=1e-6).fit(X)
    covariance = peer.get_covariance()
    expected = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    np.testing.assert_allclose(correlations(model), expected, atol=0.003)
    assert model.score(X) == pytest.approx(peer.score(X), abs=0.003)


def test_the_filter_is_close_to_the_exact_probability_of_ratings():
    X = one_trait(1500, [0.8, 0.7, 0.6, 0.8]).apply(np.digitize, bins=[-1, 0, 0.8])
    model = latent(X)
    (cell, arrays), traits = next(model.mixture_.cell_arrays()), np.linspace(-6, 6, 401)
    chances = np.tile(stats.norm.pdf(traits) * (traits[1] - traits[0]), (len(X), 1))
    for j, item in enumerate(cell.items):
        centers = arrays["mean"][0, j] + arrays["loading"][0, j, 0] * traits
        below = stats.norm.cdf(
            item.knots(arrays["shape"][0, j])[:, None], centers, arrays["variance"][0, j] ** 0.5
        )
        chances *= np.diff(below, axis=0)[X.iloc[:, j]]
    errors = model.score_samples(X) - np.log(chances.sum(axis=1))
    assert np.abs(errors).mean() < 0.02


@pytest.mark.parametrize("mean", [-25.0, -6.0, 0.3, 6.0, 25.0])
def test_a_ratings_probability_stays_accurate_far_into_the_tails(mean):
    X = pd.DataFrame({"x": np.repeat([1, 2, 3, 4], 50)})
    mixture = latent(X, traits=0).mixture_
    cell, arrays = next(mixture.cell_arrays())
    moved = arrays | {"mean": np.array([[mean]]), "variance": np.ones((1, 1))}
    moved = replace(mixture, params=mixture.engine.pack([mixture.arrays[0], moved]))
    ends = np.sign(mean) * (cell.items[0].knots(arrays["shape"][0, 0]) - mean)
    inner, outer = np.sort([stats.norm.logcdf(ends[:-1]), stats.norm.logcdf(ends[1:])], axis=0)[
        ::-1
    ]
    found = moved.row_log_likelihoods(mixture.encode(Source(X[::50])))
    np.testing.assert_allclose(found, inner + np.log1p(-np.exp(outer - inner)), 1e-11, 1e-11)


@pytest.mark.parametrize(("n_columns", "gap"), [(6, 0.5), (6, 9.0), (90, 0.2)])
def test_the_gradient_is_exact_whether_the_filter_is_kept_or_run_again(n_columns, gap):
    rng = np.random.default_rng(0)
    groups = rng.integers(4, size=500)
    z = one_trait(500, [0.6] * n_columns) + gap * rng.normal(size=(4, n_columns))[groups]
    z.iloc[:, ::2] = z.iloc[:, ::2].round().clip(-3, 3)
    X = inject_missing(z, 0.1, random_state=0)
    cell = {"families": {"x0": "latent"}, "cell_options": {"x0": {"traits": 2}}}
    with warnings.catch_warnings(action="ignore"):
        model = Multimix(4, cells=[list(X)], max_iter=1, **cell).fit(X, initial_labels=groups)
    mixture, table = model.mixture_, model.training_
    cell, arrays = next(mixture.cell_arrays())
    slopes = mixture.engine.unpack(mixture.engine.gradient(table, mixture.params))[1]
    for name in ("mean", "loading", "shape"):
        step = 1e-5 * rng.normal(size=arrays[name].shape)
        likelihoods = [
            mixture.engine.row_log_likelihoods(
                table,
                mixture.engine.pack([mixture.arrays[0], arrays | {name: arrays[name] + move}]),
            )
            @ table.weights[: table.n_rows]
            for move in (step, -step)
        ]
        slope = slopes[name] - cell.prior_gradient(arrays, 1.0)[name]
        assert (slope * step).sum() == pytest.approx(np.subtract(*likelihoods) / 2, rel=1e-5)


def test_looking_ratings_up_equals_filtering_each_row():
    z = one_trait(600, [0.7] * 4).apply(np.digitize, bins=[-1.2, -0.5, 0, 0.4, 1])
    X = inject_missing(z.assign(x3=np.array(list("abcabd"))[z.x3]), 0.1, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        model = latent(X, k=2, traits=0, max_iter=3)
    mixture, table = model.mixture_, model.training_
    by_row = copy(mixture.cells[0])
    addresses, layout = by_row.compiled_layout
    spec, flag = list(layout.spec), Header._fields.index("is_tabulated")
    assert spec[flag]
    spec[flag] = 0
    by_row.compiled_layout = addresses, layout._replace(spec=spec)
    engines = mixture.engine, Engine([mixture.membership, by_row])
    for method in (Engine.row_log_likelihoods, Engine.gradient):
        found = (method(engine, table, mixture.params) for engine in engines)
        np.testing.assert_allclose(*found, atol=1e-9)
    runs = [Runs(mixture.params[None], 2) for _ in engines]
    for engine, run in zip(engines, runs, strict=True):
        engine.advance(table, run, np.arange(1), 2, 0.0, 1)
    np.testing.assert_allclose(runs[0].trials, runs[1].trials, atol=1e-9)


def test_the_dependence_behind_any_margins_is_recovered_under_missing_at_random():
    loadings = np.array([0.8, 0.7, 0.6, 0.8, 0.7, 0.5])
    z = one_trait(8000, loadings)
    X = z.assign(
        x1=np.exp(z.x1),
        x2=np.digitize(z.x2, [-1, 0, 0.5]),
        x3=z.x3.clip(lower=0),
        x4=np.floor(np.exp(1 + z.x4)),
        x5=z.x5 > 0.5,
    )
    model = latent(inject_missing(X, 0.3, depends_on="x0", random_state=0))
    expected = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    np.testing.assert_allclose(correlations(model), expected, atol=0.04)
    drawn, _ = model.sample(20_000)
    assert (drawn.x3 == 0).mean() == pytest.approx((X.x3 == 0).mean(), abs=0.02)
    assert drawn.x1.median() == pytest.approx(X.x1.median(), rel=0.05)
    assert inference.bivariate_residuals(model).p_value.min() > 0.001


def test_a_missing_trait_shows_in_the_residuals():
    X = one_trait(2000, [0.7] * 5)
    extra = np.random.default_rng(1).normal(size=len(X))
    X = X.assign(x0=X.x0 + extra, x1=X.x1 - extra)
    worst = inference.bivariate_residuals(latent(X)).iloc[0]
    assert ({worst.column_1, worst.column_2}, worst.p_value < 1e-6) == ({"x0", "x1"}, True)


def test_standard_errors_agree_with_the_bootstrap():
    X = one_trait(1500, [0.8, 0.7, 0.6, 0.8]).assign(x3=lambda z: np.digitize(z.x3, [-1, 0, 1]))
    model = latent(inject_missing(X, 0.1, random_state=0))
    ratio = model.summary("bootstrap", n_replicates=200).se / model.summary().se
    assert ratio[1:].between(0.8, 1.25).all()


def test_samples_and_imputations_hold_only_possible_values():
    z = one_trait(1000, [0.8] * 3)
    X = pd.DataFrame(
        {"nodes": np.floor(np.exp(1 + z.x0)), "score": (92 + 9 * z.x1).round(1).clip(upper=100)}
    ).assign(halves=np.digitize(z.x2, [-0.5, 0.5]) / 2)
    holes = inject_missing(X, 0.3, random_state=0)
    model = latent(holes)
    for drawn in (model.sample(5000)[0], *inference.multiple_imputation(model, holes, 2)):
        assert ((drawn.nodes >= 0) & (drawn.nodes % 1 == 0)).all()
        assert drawn.score.max() == 100
        assert set(drawn.halves) == {0, 0.5, 1}


def test_a_column_with_no_ties_has_a_density_that_integrates_to_one():
    X = np.exp(one_trait(500, [0.5]))
    model, x = latent(X), np.linspace(-2, 60, 200_001)
    density = np.exp(model.score_samples(pd.DataFrame({"x0": x})))
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.002)


def test_a_grid_counts_weights_as_rows_and_ignores_units():
    rng = np.random.default_rng(0)
    x, counts = rng.lognormal(size=300).round(2), rng.integers(1, 5, 300)
    grid = Grid.measure(np.repeat(x, counts))
    assert Grid.measure(x, counts) == grid
    np.testing.assert_allclose(
        Grid.measure(1.8 * x + 32, counts).forward(1.8 * x + 32), grid.forward(x)
    )


def test_values_beyond_a_limit_are_censored_and_stay_as_written(tmp_path):
    z = one_trait(3000, [0.9, 0.9])
    amount = np.exp(z.x0).round(3)
    written = amount.astype(str).mask(amount < 0.5, "<0.5").mask(amount > 4, "> 4")
    z.assign(x0=written.mask(z.index < 5).str.replace(".", ",")).to_csv(
        tmp_path / "t.csv", sep=";", decimal=",", index=False
    )
    X = read_table(tmp_path / "t.csv")
    model = Multimix(cells="full").fit(X)
    assert correlations(model)[0, 1] == pytest.approx(0.81, abs=0.02)
    imputed = model.impute(X).x0
    assert (imputed == "<0.5").sum() == (amount[5:] < 0.5).sum()
    assert imputed[:5].astype(float).between(0.5, 4).all()


def test_the_order_of_words_is_given_or_asked_for():
    z = one_trait(2000, [0.9, 0.9])
    order = ["low", "mid", "high", "extreme"]
    X = z.assign(x1=np.array(order)[np.digitize(z.x1, [-0.5, 0.5, 1.3])])
    assert correlations(latent(X, ordinal={"x1": order}))[0, 1] == pytest.approx(0.81, abs=0.03)
    with pytest.raises(DataError, match="order must be given"):
        latent(X, ordinal=["x1"])
    with pytest.raises(DataError, match="lacks 'extreme'"):
        latent(X, ordinal={"x1": order[:3]})
