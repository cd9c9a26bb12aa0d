"""Write `report.html`, its figures, and the Word file that is made from it."""

import base64
import multiprocessing
import platform
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path

import multimix
from multimix.base.threads import thread_count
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
from multimix.report.word import figures_shown, write_word

Drawing = Callable[[], Plot]
_JOBS: list[tuple[Drawing, list[str]]] = []  # forked processes find them here, with nothing pickled


def _analysis_figures(findings: Findings) -> Iterator[tuple[str, Drawing]]:
    tables, sensitivity, naming = findings.three_step, findings.sensitivity, findings.naming
    if "outcomes" in tables:
        yield "outcomes", partial(analysis_plots.plot_outcomes, tables["outcomes"], naming)
    if "survival" in tables:
        for is_grouped, curves in tables["survival"].groupby(tables["survival"].group != ""):
            plot = partial(
                analysis_plots.plot_survival, curves, findings.dataset.roles["time"][0], naming
            )
            yield "survival_by_group" if is_grouped else "survival", plot
    if "effects" in tables:
        yield "effects", partial(analysis_plots.plot_effects, tables["effects"], naming)
    if sensitivity and sensitivity["shifted_columns"]:
        yield (
            "sensitivity",
            partial(
                analysis_plots.plot_sensitivity,
                sensitivity["clusters"],
                sensitivity["estimates"],
                naming,
            ),
        )


def _figures(findings: Findings) -> Iterator[tuple[str, Drawing]]:
    model, inference, X = findings.model, findings.inference, findings.dataset.X
    n_numeric = len(model.schema_.numeric)
    yield "fitted", partial(model_plots.plot_fitted, model)
    yield "margins", partial(fit_plots.plot_margins, inference["margins"])
    yield "missingness", partial(data_plots.plot_missingness, X)
    if model.mixture_.n_clusters > 1:
        yield "profiles", partial(profile_plot.plot_profiles, model, described=findings.observed)
        yield "separation", partial(model_plots.plot_separation, model)
    if len(fit_plots.finalists(findings.selection)) > 1:
        yield "criteria", partial(fit_plots.plot_criteria, findings.selection)
    if findings.searched and len(findings.selection.table_) > 1:
        yield "search_path", partial(fit_plots.plot_search_path, findings.selection)
    if len(model.schema_.columns) > 1:
        if not findings.n_traits:
            yield "graph", partial(model_plots.plot_graph, model)
        yield "residuals", partial(fit_plots.plot_residuals, inference["residuals"])
    if n_numeric:
        yield "densities", partial(data_plots.plot_densities, model)
        yield "bins", partial(model_plots.plot_bins, findings.discretizer)
        if findings.marginal_rule is not None:
            yield "bins_marginal", partial(model_plots.plot_bins, findings.marginal_rule)
    if n_numeric > 1:
        yield "pairs", partial(data_plots.plot_pairs, model)
    if n_numeric > 2:
        yield "scatter_3d", partial(data_plots.plot_scatter_3d, model)
    yield from _analysis_figures(findings)
    if findings.short_form:
        yield "short_form", partial(study_plots.plot_short_form, findings.short_form["curve"])
    if findings.missingness is not None:
        yield "agreement", partial(study_plots.plot_agreement, findings.missingness)
    if findings.detail is not None:
        yield "injected", partial(data_plots.plot_missingness, findings.detail["masked"])
    if findings.validation is not None and findings.validated:
        yield "roc", partial(study_plots.plot_roc, findings.validation["scores"])
        yield (
            "paired_scores",
            partial(study_plots.plot_paired_scores, findings.validation["scores"]),
        )


def _draw(job: int) -> dict[str, bytes]:
    draw, suffixes = _JOBS[job]
    figure = draw()
    return {suffix: figure.as_bytes(suffix) for suffix in dict.fromkeys(suffixes)}


def _drawn(jobs: list[tuple[Drawing, list[str]]]) -> list[dict[str, bytes]]:
    """Matplotlib holds the interpreter's lock, so this takes processes and not threads."""
    _JOBS[:], count = jobs, min(thread_count(None), len(jobs))
    if count == 1 or sys.platform != "linux":
        return list(map(_draw, range(len(jobs))))
    with multiprocessing.get_context("fork").Pool(count) as pool:
        return pool.map(_draw, range(len(jobs)), 1)


def write_report(
    findings: Findings, page: Path, document: Path, folder: Path, formats: Sequence[str]
) -> None:
    figures = dict(_figures(findings))
    versions = {"multimix": multimix.__version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in ("numpy", "numba", "scikit-learn", "pandas")}
    versions["snakemake"] = findings.snakemake_version
    tables = {"tables": model_tables, "described": cluster_tables, "analyses": analysis_tables}
    html = render(
        "report.html",
        f=findings,
        figures=figures,
        versions=versions,
        cite=Citations(),
        studies=study_tables,
        **tables,
    )
    in_word = figures_shown(html)
    jobs = [
        (draw, ["svg", *formats, *["png"] * (name in in_word)]) for name, draw in figures.items()
    ]
    files = dict(zip(figures, _drawn(jobs), strict=True))
    folder.mkdir(parents=True, exist_ok=True)
    for name, suffix in product(files, formats):
        (folder / f"{name}.{suffix}").write_bytes(files[name][suffix])

    def embedded(found: re.Match[str]) -> str:
        content = base64.b64encode(files[found[1]]["svg"]).decode()
        return f'<img src="data:image/svg+xml;base64,{content}"'

    write_text(re.sub(r'<img src="(\w+)"', embedded, html), page)
    write_word(html, {name: files[name]["png"] for name in in_word}, document)
