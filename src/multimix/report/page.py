"""Write `report.html`, its figures, and the Word file that is made from it."""

import base64
import platform
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

import multimix
from multimix.files.writing import write_text
from multimix.report import (
    analysis_plots,
    analysis_tables,
    cluster_tables,
    data_plots,
    fit_plots,
    model_plots,
    model_tables,
    profile_plot,
    study_plots,
    study_tables,
)
from multimix.report.findings import Findings
from multimix.report.references import Citations
from multimix.report.rendering import render
from multimix.report.style import Plot
from multimix.report.word import write_word


def _analysis_figures(findings: Findings) -> Iterator[tuple[str, Plot]]:
    tables, sensitivity, naming = findings.three_step, findings.sensitivity, findings.naming
    if "outcomes" in tables:
        yield "outcomes", analysis_plots.plot_outcomes(tables["outcomes"], naming)
    if "survival" in tables:
        for is_grouped, curves in tables["survival"].groupby(tables["survival"].group != ""):
            plot = analysis_plots.plot_survival(curves, findings.dataset.roles["time"][0], naming)
            yield "survival_by_group" if is_grouped else "survival", plot
    if "effects" in tables:
        yield "effects", analysis_plots.plot_effects(tables["effects"], naming)
    if sensitivity and sensitivity["shifted_columns"]:
        yield (
            "sensitivity",
            analysis_plots.plot_sensitivity(
                sensitivity["clusters"], sensitivity["estimates"], naming
            ),
        )


def _figures(findings: Findings) -> Iterator[tuple[str, Plot]]:
    model, inference, X = findings.model, findings.inference, findings.dataset.X
    n_numeric = len(model.schema_.numeric)
    yield "fitted", model_plots.plot_fitted(model)
    yield "margins", fit_plots.plot_margins(inference["margins"])
    yield "missingness", data_plots.plot_missingness(X)
    if model.mixture_.n_clusters > 1:
        yield "profiles", profile_plot.plot_profiles(model, described=findings.observed)
        yield "separation", model_plots.plot_separation(model)
    if len(fit_plots.finalists(findings.selection)) > 1:
        yield "criteria", fit_plots.plot_criteria(findings.selection)
    if findings.searched and len(findings.selection.table_) > 1:
        yield "search_path", fit_plots.plot_search_path(findings.selection)
    if len(model.schema_.columns) > 1:
        if not findings.n_traits:
            yield "graph", model_plots.plot_graph(model)
        yield "residuals", fit_plots.plot_residuals(inference["residuals"])
    if n_numeric:
        yield "densities", data_plots.plot_densities(model)
        yield "bins", model_plots.plot_bins(findings.discretizer)
        if findings.marginal_rule is not None:
            yield "bins_marginal", model_plots.plot_bins(findings.marginal_rule)
    if n_numeric > 1:
        yield "pairs", data_plots.plot_pairs(model)
    if n_numeric > 2:
        yield "scatter_3d", data_plots.plot_scatter_3d(model)
    yield from _analysis_figures(findings)
    if findings.short_form:
        yield "short_form", study_plots.plot_short_form(findings.short_form["curve"])
    if findings.missingness is not None:
        yield "agreement", study_plots.plot_agreement(findings.missingness)
    if findings.detail is not None:
        yield "injected", data_plots.plot_missingness(findings.detail["masked"])
    if findings.validation is not None and findings.validated:
        yield "roc", study_plots.plot_roc(findings.validation["scores"])
        yield "paired_scores", study_plots.plot_paired_scores(findings.validation["scores"])


def write_report(
    findings: Findings, page: Path, document: Path, folder: Path, formats: Sequence[str]
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    embedded, figures = {}, dict(_figures(findings))
    for name, figure in figures.items():
        files = {suffix: figure.as_bytes(suffix) for suffix in dict.fromkeys(["svg", *formats])}
        for suffix in formats:
            (folder / f"{name}.{suffix}").write_bytes(files[suffix])
        embedded[name] = "data:image/svg+xml;base64," + base64.b64encode(files["svg"]).decode()
    versions = {"multimix": multimix.__version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in ("numpy", "numba", "scikit-learn", "pandas")}
    versions["snakemake"] = findings.snakemake_version
    tables = {"tables": model_tables, "described": cluster_tables, "analyses": analysis_tables}
    html = render(
        "report.html",
        f=findings,
        figures=embedded,
        versions=versions,
        cite=Citations(),
        studies=study_tables,
        **tables,
    )
    write_text(html, page)
    write_word(html, figures, document)
