import numpy as np
import pandas as pd
import pytest
from sklearn.impute import KNNImputer

from multimix import MixtureImputer, Multimix, inject_missing, select_model

pytestmark = pytest.mark.filterwarnings("ignore::multimix.MultimixWarning")


def curved(seed, n=600):
    rng = np.random.default_rng(seed)
    t = rng.uniform(-2, 2, n)
    table = pd.DataFrame(
        np.column_stack([t, t**2, np.sin(2 * t), np.abs(t + 1)]), columns=list("abcd")
    )
    table += rng.normal(0, 0.1, table.shape)
    return table.assign(side=np.where(np.abs(t) > 1, "outer", "inner"), noise=rng.normal(50, 1, n))


def test_it_follows_curves_in_new_rows_better_than_neighbours_do():
    train, truth = inject_missing(curved(0), 0.2, random_state=0), curved(1)
    holes, numbers = inject_missing(truth, 0.2, random_state=1), list("abcd")
    filled = MixtureImputer(random_state=0).fit(train).transform(holes[holes.columns[::-1]])
    assert list(filled) == list(train)
    pd.testing.assert_frame_equal(filled.mask(holes.isna()), holes)
    peer = KNNImputer().fit(train[numbers]).transform(holes[numbers])
    errors = [
        np.mean((guess - truth[numbers]) ** 2, axis=None) for guess in (filled[numbers], peer)
    ]
    assert errors[0] < 0.7 * errors[1]
    assert (filled.side == truth.side)[holes.side.isna()].mean() > 0.9
    assert filled.noise[holes.noise.isna()].to_numpy() == pytest.approx(50, abs=0.2)


def test_the_number_of_threads_changes_nothing():
    holes = inject_missing(curved(0, 200), 0.2, random_state=0)
    one, two = (MixtureImputer(random_state=0, n_jobs=n).fit_transform(holes) for n in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_imputed_values_stay_in_range_and_a_saved_model_gives_the_same(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 500), columns=["x", "y"]
    )
    model, far = (
        select_model(table, random_state=0).best_,
        pd.DataFrame({"x": [-5.0, 5.0], "y": np.nan}),
    )
    model.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(
        Multimix.load(tmp_path / "model.json").impute(far), model.impute(far)
    )
    for filled in (model.impute(far), MixtureImputer(random_state=0).fit(table).transform(far)):
        assert table.y.min() < filled.y[0] < -1.5
        assert 1.5 < filled.y[1] < table.y.max()
