import numpy as np
import pandas as pd
import pytest
from conftest import PROSTATE_CELLS, mixed_table
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from multimix import DataError, Multimix, select_model
from multimix.datasets import load_prostate, make_children


def as_sets(cells):
    return {frozenset(cell) for cell in cells}


def test_given_partitions_are_compared_and_a_failure_does_not_end_the_sweep(prostate):
    X = prostate[0].head(60)
    selection = select_model(
        X, [1, 2, 8], cells=[None, [["sbp", "dbp"]], "full"], criterion="aic", random_state=0
    )
    table = selection.table_
    assert len(table) == 9
    assert "needs 80 rows" in table.status.iloc[-1]
    assert selection.best_.aic(X) == pytest.approx(table.aic.min())
    assert table.chosen.sum() == 1


@pytest.mark.parametrize("n_rows", [1500, 8000])
def test_the_search_recovers_cells_of_every_kind_and_the_noise(n_rows):
    X, _ = mixed_table(n_rows)
    rng = np.random.default_rng(1)
    X = X.assign(noise=rng.normal(size=len(X)), coin=rng.random(len(X)) < 0.5)
    selection = select_model(X, range(1, 5), families={"n": "poisson"}, random_state=0)
    best = selection.best_
    assert best.n_components == 2
    assert as_sets(best.cells_) == as_sets(["xy", "gz", "ab", "u", "n", ["noise"], ["coin"]])
    assert set(best.common) == set(selection.separation_.index[-2:]) == {"noise", "coin"}
    assert "z" in best.shared_covariance
    assert best.bic(X) == pytest.approx(selection.table_.bic.min())
    assert clone(best).fit(X).bic(X) == pytest.approx(best.bic(X), abs=0.01)


def test_prostate_from_raw_columns_and_the_children_are_two_overlapping_groups():
    trial, children = load_prostate(), make_children()
    for X, label in ((trial.loc[:, "age":], trial.stage), (children.iloc[:, :3], children.sex)):
        selection = select_model(X, random_state=0)
        assert (selection.best_.n_components, selection.verdict_) == (2, "overlapping groups")
        assert adjusted_rand_score(label, selection.best_.predict(X)) > 0.5


@pytest.mark.parametrize(
    "shape",
    [lambda z: z, np.exp, lambda z: -np.exp(z / 2), lambda z: stats.expon.ppf(stats.norm.cdf(z))],
    ids=["normal", "lognormal", "left-skewed", "exponential"],
)
@pytest.mark.parametrize("correlation", [0.0, 0.6])
def test_one_population_gives_one_cluster(shape, correlation):
    rng = np.random.default_rng(0)
    z = np.sqrt(correlation) * rng.normal(size=(1500, 1)) + np.sqrt(1 - correlation) * rng.normal(
        size=(1500, 4)
    )
    selection = select_model(shape(z), random_state=0)
    assert selection.best_.n_components == 1
    assert "No clusters" in selection.notes_[0]


def test_a_winner_at_the_edge_and_a_close_runner_up_are_said(prostate):
    notes = select_model(prostate[0], [1, 2], cells=PROSTATE_CELLS, random_state=0).notes_
    assert any("edge of the range" in note for note in notes)
    rng = np.random.default_rng(0)
    twins = pd.DataFrame(rng.normal(size=(50, 2)))
    assert any("runner-up" in note for note in select_model(twins, 1, cells=[None, "full"]).notes_)


def test_a_given_partition_gives_the_same_fit_as_the_estimator(mixed):
    direct = Multimix(3, cells=[["x", "y"]], random_state=4).fit(mixed)
    selected = select_model(mixed, [3], cells=[["x", "y"]], random_state=4).best_
    assert (selected.log_likelihood_, selected.n_iter_) == (
        pytest.approx(direct.log_likelihood_),
        direct.n_iter_,
    )


def test_a_bad_criterion_is_named(mixed):
    with pytest.raises(DataError, match="criterion must be"):
        select_model(mixed, criterion="dic")
