"""What a fitted model and a search show of themselves in a notebook."""

from collections.abc import Sequence
from html import escape

import pandas as pd

from multimix.base.naming import Naming
from multimix.data.table import Table
from multimix.model import profiles
from multimix.model.mixture import FittedMixture

_MOST_COLUMNS, _MOST_LEVELS = 12, 6


def paragraphs(headline: str, lines: Sequence[str]) -> str:
    return f"<p><strong>{escape(headline)}</strong></p>" + "".join(
        f"<p>{escape(line)}</p>" for line in lines
    )


def model_html(mixture: FittedMixture, naming: Naming, training: Table | None) -> str:
    fitted, names = profiles.profiles(mixture, training), profiles.separation(mixture).index
    rows = {("share of rows", ""): [f"{weight:.0%}" for weight in mixture.weights]}
    for name in names[:_MOST_COLUMNS]:
        levels = list(fitted[fitted.column == name].groupby("level", sort=False))
        for level, part in levels[len(levels) == 2 :][:_MOST_LEVELS]:
            rows[name, level] = [
                f"{row.median:.4g} ({row.q25:.4g} to {row.q75:.4g})"
                if pd.isna(row.probability)
                else f"{row.probability:.0%}"
                for row in part.itertuples()
            ]
    table = pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows), naming.labels)
    count, record = mixture.n_clusters, mixture.record
    return paragraphs(
        f"Multimix with {count} cluster{'s' * (count > 1)}",
        [
            f"Log-likelihood {record.log_likelihood:,.1f}, with {mixture.n_parameters:,} parameters"
            f"{'' if record.converged else ', not converged'}. Fitted medians (quartiles) and "
            "shares, for the columns that separate most:"
        ],
    ) + str(table.iloc[:, list(naming.order)].to_html())
