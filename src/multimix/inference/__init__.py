"""Tests, diagnostics, outcomes and multiple imputation for a fitted `Multimix`."""

from multimix.inference.clusters import classification_table, likelihood_ratio_test, stability
from multimix.inference.diagnostics import bivariate_residuals, g_squared, margins, unusual_rows
from multimix.inference.imputation import multiple_imputation, pool
from multimix.inference.outcomes import cluster_outcomes

__all__ = [
    "bivariate_residuals",
    "classification_table",
    "cluster_outcomes",
    "g_squared",
    "likelihood_ratio_test",
    "margins",
    "multiple_imputation",
    "pool",
    "stability",
    "unusual_rows",
]
