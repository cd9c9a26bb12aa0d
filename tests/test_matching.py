"""New rows and side data are matched by name and index, and no setting is ignored."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import mixed_table
from scipy.stats import kstest

from multimix import DataError, MixtureDiscretizer, Multimix, MultimixWarning, select_model
from multimix.inference import cluster_outcomes

X, GROUP = mixed_table(300)
SIDE = pd.Series(np.random.default_rng(0).lognormal(GROUP), name="side")


def fitted(rows=X, **data):
    return Multimix(2, random_state=0, n_init=4).fit(rows, **data)


def test_an_arrow_table_is_matched_by_name():
    model, table = fitted(), pa.Table.from_pandas(X.iloc[:, ::-1])
    np.testing.assert_array_equal(model.predict_proba(table), model.predict_proba(X))


def test_side_data_are_matched_by_index():
    shuffled, model = SIDE.sample(frac=1, random_state=0), fitted()
    for key in ("sample_weight", "covariates"):
        assert fitted(**{key: shuffled}).log_likelihood_ == fitted(**{key: SIDE}).log_likelihood_
        with pytest.raises(DataError, match="index"):
            fitted(**{key: SIDE.set_axis(SIDE.index + 1)})
    pd.testing.assert_frame_equal(*(cluster_outcomes(model, X, y) for y in (shuffled, SIDE)))


def test_empty_rows_change_nothing_in_the_fit_or_the_criteria():
    padded = X.reindex(range(-40, len(X)))
    assert fitted(padded).bic(padded) == fitted().bic(X)
    pd.testing.assert_frame_equal(*(select_model(x, random_state=0).table_ for x in (padded, X)))


def test_the_discretizer_keeps_the_order_of_fitting_and_its_own_settings():
    discretizer = MixtureDiscretizer("quantile").fit(X)
    pd.testing.assert_frame_equal(*(discretizer.transform(x) for x in (X.iloc[:, ::-1], X)))
    graded = X.assign(grade=GROUP + np.arange(len(X)) % 4)
    settings = {"method": "quantile", "continuous": ["grade"], "random_state": 0}
    assert "grade" in MixtureDiscretizer(model=Multimix(2), **settings).fit(graded).bins_
    with pytest.raises(DataError, match="'grade' as continuous"):
        MixtureDiscretizer(model=fitted(graded), **settings).fit(graded)


@pytest.mark.parametrize("sign", [1, -1])
def test_quantile_bins_treat_a_ceiling_like_a_floor(sign):
    values = sign * np.append([100.0] * 80, range(20))[:, None]
    codes = MixtureDiscretizer("quantile", total_bins=3).fit_transform(values)
    assert sorted(np.unique(codes, return_counts=True)[1]) == [10, 10, 80]


def test_an_unseen_genotype_is_not_read_as_another():
    model = fitted(X.assign(gene=np.where(GROUP, "AA", "Aa")))
    with pytest.warns(MultimixWarning, match="unseen"):
        unseen = model.score_samples(X.assign(gene="aa"))
    np.testing.assert_array_equal(unseen, model.score_samples(X.assign(gene=None)))


def test_typicality_is_uniform_for_the_models_own_rows_whatever_their_holes():
    model = fitted()
    rows = model.sample(500, random_state=1)[0]
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.3)
    assert kstest(model.typicality(rows), "uniform").statistic < 0.08
    assert model.typicality(X.dropna().assign(x=1000.0)).max() == 0
