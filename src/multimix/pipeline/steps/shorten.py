from pathlib import Path
from typing import Any

import pandas as pd

from multimix.estimator.discretizer import MixtureDiscretizer
from multimix.files.writing import write_csv
from multimix.pipeline.bundles import write_bundle
from multimix.pipeline.dataset_file import read_dataset
from multimix.report.scorer import write_scoring_page
from multimix.studies.short_form import short_form


def run(
    *,
    dataset: Path,
    model_with_bins: Path,
    curve: Path,
    points: Path,
    page: Path,
    for_report: Path,
    title: str,
    clusters: dict[str, Any],
    seed: int,
    **settings: Any,
) -> None:
    data, discretizer = read_dataset(dataset), MixtureDiscretizer.load(model_with_bins)
    assert discretizer.model_ is not None
    model, tables, first = discretizer.model_.name_clusters(**clusters), {}, []
    if model.n_components > 1:
        form = short_form(discretizer, data.X, random_state=seed, **settings, **data.fit_keywords)
        tables, first = {"curve": form.curve, "points": form.points}, form.columns
    for name, path in (("curve", curve), ("points", points)):
        write_csv(tables.get(name, pd.DataFrame(columns=["column"])), path)
    write_scoring_page(model, page, title=f"{title}: which cluster?", first=first)
    write_bundle(tables, for_report)
