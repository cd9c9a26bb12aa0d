from pathlib import Path

import pandas as pd

from multimix.files.writing import write_csv
from multimix.inference.imputation import multiple_imputation
from multimix.pipeline import outputs
from multimix.pipeline.dataset_file import read_dataset
from multimix.pipeline.models import model_with_rows


def run(*, dataset: Path, model: Path, imputations: Path, seed: int, n_copies: int) -> None:
    data = read_dataset(dataset)
    fitted = model_with_rows(model, data)
    copies = multiple_imputation(
        fitted, data.X, n_copies, covariates=data.covariates, random_state=seed
    )
    tables = [data.with_blank_rows(outputs.with_columns(data.frame, copy)) for copy in copies]
    stacked = pd.concat(tables, ignore_index=True)
    numbers = pd.DataFrame({"imputation": stacked.index // len(tables[0]) + 1})
    write_csv(outputs.beside(numbers, stacked, added_first=True), imputations)
