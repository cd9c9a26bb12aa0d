"""Are new rows like those that the model was fitted to?"""

import numpy as np
import pandas as pd

from multimix.base.levels import level_text
from multimix.base.missing_codes import suspect_codes
from multimix.data.columns import Categorical, Numeric
from multimix.data.grid import Grid
from multimix.data.source import Source
from multimix.data.table import Table
from multimix.model import drawing, profiles
from multimix.model.mixture import FittedMixture

_TAIL = 0.002
_MOST_OUTSIDE = 0.25  # of a column's values; 60 times what the model expects
_LEAST_ROWS = 3  # fewer may just be unusual
_MOST_TWINS, _LEAST_TWINS = 1000, 20
_SIMULATED_ROWS = 2_000_000  # in all, unless that leaves too few twins
_BATCH_VALUES = 4_000_000


def typicality(mixture: FittedMixture, table: Table, threads: int = 1) -> np.ndarray:
    """The share of simulated rows, given each row's own holes, that are no more likely than it."""
    columns, table = mixture.columns, table.take(slice(None))
    table.whitened_terms[:] = 0  # as in the simulated rows
    if table.schema.adjusters is not None:
        return _typicality_by_row(mixture, table, threads)
    holes = np.array([table.missing(column) for column in columns])
    pattern = pd.DataFrame(np.packbits(holes, axis=0).T).pipe(lambda bits: bits.groupby([*bits]))
    pattern_of = pattern.ngroup().to_numpy()
    firsts = np.unique(pattern_of, return_index=True)[1]
    n_twins = int(np.clip(_SIMULATED_ROWS // len(firsts), _LEAST_TWINS, _MOST_TWINS))
    drawn = Table.blank(table.schema, n_twins)
    drawing.draw_into(mixture, drawn, np.random.default_rng(0))
    reference, step = [], max(1, _BATCH_VALUES // (n_twins * len(columns)))
    for batch in np.split(firsts, range(step, len(firsts), step)):
        twins = drawn.take(np.tile(np.arange(n_twins), len(batch)))
        for column, absent in zip(columns, holes[:, batch], strict=True):
            twins[column][absent.repeat(n_twins)] = -1 if column.has_levels else np.nan
        reference.append(mixture.row_log_likelihoods(twins, threads).reshape(-1, n_twins))
    own, below = mixture.row_log_likelihoods(table, threads) + 1e-9, np.zeros(table.n_rows)
    for twin in np.vstack(reference).T.copy():
        below += twin[pattern_of] <= own
    return _unless_wild(below / n_twins, table)


def _typicality_by_row(mixture: FittedMixture, table: Table, threads: int) -> np.ndarray:
    """Adjusters give each row a distribution of its own, so rows cannot share their twins."""
    n_twins = int(np.clip(_SIMULATED_ROWS // table.n_rows, _LEAST_TWINS, _MOST_TWINS))
    own, rng = mixture.row_log_likelihoods(table, threads) + 1e-9, np.random.default_rng(0)
    shares, step = [], max(1, _BATCH_VALUES // (n_twins * len(table.values)))
    for rows in np.split(np.arange(table.n_rows), range(step, table.n_rows, step)):
        twins = drawing.simulated(mixture, table.take(rows.repeat(n_twins)), rng)
        others = mixture.row_log_likelihoods(twins, threads).reshape(-1, n_twins)
        shares.append((others <= own[rows, None]).mean(axis=1))
    return _unless_wild(np.concatenate(shares), table)


def _unless_wild(shares: np.ndarray, table: Table) -> np.ndarray:
    for measured in table.schema.numeric:
        if isinstance(measured.transform, Grid):  # the likelihood passes over a wild value
            shares[measured.transform.is_wild(table[measured])] = 0
    return shares


def _usual_range(mixture: FittedMixture, column: Numeric) -> tuple[float, float]:
    ends = profiles.quantiles(mixture, column, [_TAIL, 1 - _TAIL])
    if mixture.schema.adjusters is not None:  # the quantiles are for the average adjusters alone
        ends = column.decode(np.array([0, np.inf]))
    return ends.min(), ends.max()


def expected_codes(mixture: FittedMixture, source: Source) -> list[str]:
    """Values that may look like missing codes, but that the model expects, as `column=value`."""
    where, schema = mixture.schema.positions(source), mixture.schema
    found = [f"{c.name}={v}" for c in schema.categorical for v in c.levels if type(v) is not str]
    for column in schema.numeric:
        if codes := suspect_codes(source.column(where[column.name]).numbers):
            low, high = _usual_range(mixture, column)
            found += [f"{column.name}={code}" for code in codes if low <= code <= high]
    return found


def impossible_columns(mixture: FittedMixture, source: Source) -> list[str]:
    """A sentence for each column in which far too many values are ones that no cluster has."""
    where, found = mixture.schema.positions(source), []
    for column in mixture.columns:
        raw = source.column(where[column.name])
        if isinstance(column, Categorical):
            codes, values = raw.factors
            labels = mixture.schema.value_labels(column)
            unseen = np.array([column.code(level_text(v), labels) < 0 for v in values], bool)
            outside, most, what = unseen[codes[codes >= 0]], 0.5, "are unseen levels"
        else:
            x, (low, high) = raw.numbers[~np.isnan(raw.numbers)], _usual_range(mixture, column)
            outside, most = (x < low) | (x > high), _MOST_OUTSIDE
            what = f"lie outside {low:.4g} to {high:.4g}"
        if outside.sum() >= _LEAST_ROWS and outside.mean() > most:
            found.append(f"in {str(column.name)!r}, {outside.mean():.0%} of the values {what}")
    return found
