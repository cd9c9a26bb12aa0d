"""Tests, diagnostics, outcomes and multiple imputation for a fitted `Multimix`."""

from multimix.inference.clusters import classification_table, stability
from multimix.inference.cohorts import replication
from multimix.inference.deviance import g_squared
from multimix.inference.diagnostics import margins, unusual_rows
from multimix.inference.enumeration import likelihood_ratio_test
from multimix.inference.imputation import multiple_imputation, pool
from multimix.inference.residuals import bivariate_residuals
from multimix.inference.sensitivity import missingness_sensitivity
from multimix.inference.three_step.analysis import ThreeStep, cluster_outcomes

__all__ = [
    "ThreeStep",
    "bivariate_residuals",
    "classification_table",
    "cluster_outcomes",
    "g_squared",
    "likelihood_ratio_test",
    "margins",
    "missingness_sensitivity",
    "multiple_imputation",
    "pool",
    "replication",
    "stability",
    "unusual_rows",
]
