"""Figures for a fitted model, and the report that holds them.

Each `plot_` function returns a Matplotlib figure that shows itself in a notebook.
"""

from multimix.report.analysis_plots import (
    plot_effects,
    plot_outcomes,
    plot_sensitivity,
    plot_survival,
)
from multimix.report.data_plots import plot_densities, plot_missingness, plot_pairs, plot_scatter_3d
from multimix.report.fit_plots import plot_criteria, plot_margins, plot_residuals, plot_search_path
from multimix.report.model_plots import (
    plot_bins,
    plot_fitted,
    plot_graph,
    plot_separation,
)
from multimix.report.profile_plot import plot_profiles
from multimix.report.scorer import write_scoring_page
from multimix.report.study_plots import plot_short_form

__all__ = [
    "plot_bins",
    "plot_criteria",
    "plot_densities",
    "plot_effects",
    "plot_fitted",
    "plot_graph",
    "plot_margins",
    "plot_missingness",
    "plot_outcomes",
    "plot_pairs",
    "plot_profiles",
    "plot_residuals",
    "plot_scatter_3d",
    "plot_search_path",
    "plot_sensitivity",
    "plot_separation",
    "plot_short_form",
    "plot_survival",
    "write_scoring_page",
]
