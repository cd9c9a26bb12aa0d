"""What every registered family must do. The logit and the priors are drawn along with them."""

from dataclasses import replace

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import advanced, problems
from scipy.special import logsumexp, softmax

from multimix import Multimix
from multimix.base.naming import Naming
from multimix.cells.registry import FAMILIES
from multimix.data.encoding import decode
from multimix.data.source import Source
from multimix.em.engine import Runs
from multimix.inference.quantities import Quantities
from multimix.model import drawing, storage

pytestmark = [
    pytest.mark.parametrize("family", FAMILIES),
    pytest.mark.filterwarnings("ignore::multimix.MultimixWarning"),
]
few = settings(max_examples=12)


@few
@given(data=st.data())
def test_densities_and_responsibilities_match_the_naive_version(family, data):
    _, _, table, mixture, _ = data.draw(problems(family))
    table = table.take(slice(table.n_rows - 20, None))
    joint = naive.joint_log_densities(mixture, table)
    np.testing.assert_allclose(
        mixture.row_log_likelihoods(table), logsumexp(joint, axis=1), rtol=1e-9, atol=1e-9
    )
    np.testing.assert_allclose(mixture.responsibilities(table), softmax(joint, axis=1), atol=1e-9)


@few
@given(data=st.data())
def test_the_objective_never_falls(family, data):
    _, _, table, mixture, _ = data.draw(problems(family))
    runs, path = Runs(mixture.params[None], mixture.n_components), []
    for limit in range(1, 40):
        mixture.engine.advance(table, runs, np.array([0]), limit, 0.0, 1)
        path.append(runs.objective[0])
    assert np.diff(path).min() > -1e-7
    by_row = mixture.engine.row_log_likelihoods(table, runs.params[0])
    assert table.weighted_sum(by_row) == pytest.approx(runs.log_likelihood[0])


@few
@given(data=st.data())
def test_the_gradient_matches_finite_differences(family, data):
    _, _, table, mixture, rng = data.draw(problems(family))
    directions = Quantities(mixture).directions
    step = 1e-7 * (rng.normal(size=directions.shape[0]) @ directions)
    up, down = (
        advanced(replace(mixture, params=mixture.params + s), table, 1).objective[0]
        for s in (step, -step)
    )
    slope = mixture.engine.gradient(table, mixture.params)
    assert 2 * slope @ step == pytest.approx(up - down, rel=1e-3, abs=1e-10)


@few
@given(data=st.data())
def test_constraints_hold_and_the_parameters_are_counted(family, data):
    _, _, table, mixture, _ = data.draw(problems(family))
    mixture = replace(mixture, params=advanced(mixture, table, 30).params[0].copy())
    cell, arrays = next(mixture.cell_arrays())
    assert cell.constraints.keys() >= arrays.keys()
    reported = list(cell.parameters())
    values = cell.pack(arrays)[[parameter.slots[0] for parameter in reported]]
    assert (values[[parameter.constraint.is_positive for parameter in reported]] > 0).all()
    n_simplexes = len({parameter.simplex for parameter in reported} - {None})
    assert len(reported) - n_simplexes == cell.n_parameters


@few
@given(data=st.data())
def test_missing_values_are_summed_out_and_filled_in(family, data):
    X, covariates, table, mixture, rng = data.draw(problems(family))
    nothing = mixture.encode(Source(X.mask(X.notna())), None, covariates)
    np.testing.assert_allclose(mixture.row_log_likelihoods(nothing), 0, atol=1e-9)
    whole, guesses = (
        drawing.completed(mixture, table, rng),
        drawing.best_guesses(drawing.expectations(mixture, table)),
    )
    for column in mixture.columns:
        seen = ~table.missing(column)
        assert not whole.missing(column).any()
        np.testing.assert_array_equal(whole[column][seen], table[column][seen])
        assert len(guesses[column]) == np.count_nonzero(~seen)


@few
@given(data=st.data())
def test_samples_follow_the_distribution_and_its_quantiles(family, data):
    _, _, table, mixture, rng = data.draw(problems(family))
    mixture = replace(mixture, cluster_of=np.arange(mixture.n_components) // 2)
    sample = table.take(np.zeros(20_000, dtype=int))
    sample.adjuster_terms[:] = 0  # the marginals are for their average
    first = drawing.draw_into(mixture, sample, rng, mixture.component_weights[:, None]) == 0
    shares = np.array([0.1, 0.5, 0.9])
    for column in mixture.cells[0].columns:
        marginal, drawn = mixture.marginals[column], sample[column][first]
        cuts = marginal.quantile(shares)[0]
        below, up_to = (marginal.cdf(cuts + nudge)[0] for nudge in (-1e-6, 1e-6))
        assert ((below <= shares) & (shares <= up_to)).all()
        np.testing.assert_allclose(
            np.mean(drawn[:, None] <= cuts + 1e-6, axis=0), up_to, atol=0.035
        )
    mixture.cells[0].check(sample, training=True)
    assert decode(sample)[list(mixture.schema.named)].notna().all(axis=None)


@few
@given(data=st.data())
def test_saving_and_loading_changes_nothing(family, tmp_path_factory, data):
    X, covariates, table, mixture, _ = data.draw(problems(family))
    mixture = mixture.merged(np.arange(mixture.n_components) // 2)
    first, second = (tmp_path_factory.mktemp("models") / "model.json" for _ in range(2))
    keywords = Multimix().get_params()
    del keywords["n_jobs"]
    storage.save(
        storage.SavedModel(mixture, keywords, [], None, None, [], Naming.of(mixture.n_clusters)),
        first,
    )
    loaded = Multimix.load(first)
    loaded.save(second)
    assert first.read_bytes() == second.read_bytes()
    assert loaded.mixture_.spec == mixture.spec
    np.testing.assert_array_equal(
        loaded.predict_proba(X, covariates=covariates)[table.rows], mixture.probabilities(table)
    )
