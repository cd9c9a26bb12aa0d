import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import EVERY_FAMILY, FIXTURES, mixed_table

from multimix import DataError, MixtureDiscretizer, Multimix

pytestmark = pytest.mark.filterwarnings("ignore::multimix.MultimixWarning")


def test_the_estimators_parameters_are_saved(tmp_path, fitted):
    fitted.save(tmp_path / "model.json")
    assert Multimix.load(tmp_path / "model.json").get_params() == fitted.get_params()


def test_transforms_covariates_and_errors_are_saved(tmp_path):
    X, cluster = mixed_table()
    Z = pd.DataFrame(
        {"dose": np.random.default_rng(1).normal(cluster), "site": np.resize(["p", "q"], len(X))}
    )
    model = Multimix(2, transforms={"u": "sqrt"}, random_state=0, **EVERY_FAMILY).fit(
        X, covariates=Z
    )
    model.save(tmp_path / "model.json")
    loaded = Multimix.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())
    pd.testing.assert_frame_equal(loaded.impute(X, covariates=Z), model.impute(X, covariates=Z))
    with pytest.raises(DataError, match="use_data"):
        loaded.summary("bootstrap")
    assert loaded.use_data(X, covariates=Z).summary("bootstrap", n_replicates=5).se.notna().all()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: text.replace('"version": 3', '"version": 99'), "newer multimix"),
        (lambda text: "[1, 2]", "not a multimix model"),
        (lambda text: text.replace('"position": 1', '"position": 99'), "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"sizes": [1, 2, 3]}), "damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, fitted, damage, message):
    path = tmp_path / "model.json"
    fitted.save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(DataError, match=message):
        Multimix.load(path)


def test_clusters_of_equal_size_whose_components_alternate_still_open(tmp_path):
    X = pd.DataFrame(
        {"x": np.repeat([0, 10, 20], [10, 20, 10]) + np.resize(np.arange(10) / 10, 40)}
    )
    model = Multimix(3, random_state=0).fit(X)
    mixture = model.mixture_.reordered(np.array([1, 0, 2]))
    model.mixture_ = replace(mixture, cluster_of=np.array([0, 1, 0]))
    model.set_params(n_components=2, extra_components=1).name_clusters().save(
        tmp_path / "model.json"
    )
    again = Multimix.load(tmp_path / "model.json")
    np.testing.assert_array_equal(again.predict_proba(X), model.predict_proba(X))
    assert np.bincount(again.predict(X)).tolist() == [20, 20]


def test_a_version_1_model_still_opens_whole():
    folder = FIXTURES / "format-1"
    model, rows = Multimix.load(folder / "model.json"), pd.read_csv(folder / "rows.csv")
    covariates = rows[["dose", "site"]]
    np.testing.assert_allclose(
        model.predict_proba(rows, covariates=covariates)[:, 0], rows.probability_0, rtol=1e-9
    )
    np.testing.assert_allclose(
        model.score_samples(rows, covariates=covariates), rows.log_density, rtol=1e-9
    )
    np.testing.assert_array_equal(
        MixtureDiscretizer.load(folder / "model.json").transform(rows).u, rows.u_code
    )
    assert model.summary().se.notna().all()


def test_a_version_2_model_still_opens_whole():
    folder = FIXTURES / "format-2"
    model, rows = Multimix.load(folder / "model.json"), pd.read_csv(folder / "rows.csv")
    assert (model.n_components, model.extra_components) == (2, 1)
    np.testing.assert_allclose(model.predict_proba(rows)[:, 0], rows.probability_0, atol=1e-9)
    np.testing.assert_allclose(model.score_samples(rows), rows.log_density, rtol=1e-9)
    np.testing.assert_allclose(model.impute(rows).amount, rows.imputed_amount, rtol=1e-6)
    assert model.summary().se.notna().mean() > 0.9


def test_a_version_3_model_still_opens_whole():
    folder = FIXTURES / "format-3"
    model, rows = Multimix.load(folder / "model.json"), pd.read_csv(folder / "rows.csv")
    np.testing.assert_allclose(model.predict_proba(rows)[:, 0], rows.probability_0, atol=1e-9)
    elsewhere = model.predict_proba(rows.assign(site="north"))[:, 0]
    assert np.abs(elsewhere - rows.probability_0).max() > 0.1
    assert model.mixture_.survey.effect > 1.1
    assert model.mixture_.survey.df == 57
    assert model.naming_.shown == {1: "rare", 0: "common"}
