from pathlib import Path
from typing import Any

import pandas as pd

from multimix.estimator.discretizer import MixtureDiscretizer
from multimix.pipeline.bundles import read_bundle
from multimix.pipeline.dataset_file import read_dataset
from multimix.pipeline.models import read_selection
from multimix.report.findings import Findings
from multimix.report.page import write_report
from multimix.report.workbook import write_workbook


def run(
    *,
    dataset: Path,
    model_with_bins: Path,
    selection: Path,
    diagnostics: Path,
    description: Path,
    tables: list[Path],
    short_form: Path | None = None,
    three_step: Path | None = None,
    replication: Path | None = None,
    sensitivity: Path | None = None,
    missingness: Path | None = None,
    detail: Path | None = None,
    validation: Path | None = None,
    reproduction: Path | None = None,
    page: Path,
    document: Path,
    workbook: Path,
    figures: Path,
    title: str,
    seed: int,
    depends_on: str | None,
    not_at_random: bool,
    replica: str | None,
    formats: list[str],
    clusters: dict[str, Any],
    n_imputations: int,
    snakemake_version: str,
) -> None:
    data, discretizer = read_dataset(dataset), MixtureDiscretizer.load(model_with_bins)
    assert discretizer.model_ is not None
    model = discretizer.model_.use_data(data.X, **data.fit_keywords).name_clusters(**clusters)
    findings = Findings(
        title=title,
        seed=seed,
        snakemake_version=snakemake_version,
        dataset=data,
        selection=read_selection(selection, model),
        inference=read_bundle(diagnostics),
        discretizer=discretizer,
        **read_bundle(description),
        n_imputations=n_imputations,
        short_form=read_bundle(short_form) if short_form else None,
        three_step=read_bundle(three_step) if three_step else {},
        replication=read_bundle(replication) if replication else None,
        sensitivity=read_bundle(sensitivity) if sensitivity else None,
        missingness=pd.read_csv(missingness) if missingness else None,
        depends_on=depends_on,
        not_at_random=not_at_random,
        detail=read_bundle(detail) if detail else None,
        validation=read_bundle(validation) if validation else None,
        replica=replica,
        reproduction=pd.read_csv(reproduction) if reproduction else None,
    )
    write_report(findings, page, document, figures, formats)
    write_workbook(findings, tables, workbook)
