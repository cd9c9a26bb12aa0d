"""A `Table` knows its rows, covariates and survey design, and never moves a row in place."""

from dataclasses import replace

import numpy as np
import pandas as pd

from multimix.data.source import Source
from multimix.data.table import Survey
from multimix.data.training import training_table


def test_rows_keep_their_identity_covariates_and_sampling_units(mixed):
    rng = np.random.default_rng(0)
    weights, groups = rng.integers(3, size=len(mixed)), rng.integers(5, size=(2, len(mixed)))
    covariates = pd.DataFrame({"dose": rng.normal(50, 9, len(mixed)), "site": groups[0] > 2})
    table = training_table(Source(mixed), weights, covariates)
    table, x = replace(table, survey=Survey("sampling", groups=groups)), table.schema.named["x"]
    before = table.values.copy()
    moved = table.grouped(table.schema.numeric).sample(100, rng)
    np.testing.assert_array_equal(table.values, before)
    np.testing.assert_array_equal(table.rows, np.flatnonzero(weights))
    assert (np.diff(moved.rows) < 0).any()
    np.testing.assert_allclose(x.decode(moved[x]), mixed.x[moved.rows], atol=1e-12)
    np.testing.assert_allclose(moved.covariates["dose"], covariates.dose[moved.rows])
    np.testing.assert_allclose(
        moved.covariates["site = True"], covariates.site[moved.rows], atol=1e-9
    )
    np.testing.assert_array_equal(moved.sampling_groups, groups[:, moved.rows])
