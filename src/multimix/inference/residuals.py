"""Is dependence left between two columns? A conditional moment test (Newey 1985) for each pair.

Products of residuals are set against those of rows simulated from the model. The part of them that
follows the likelihood's scores is taken out, since fitting has removed it from the real rows.
"""

import numpy as np
import pandas as pd

from multimix.base.multiplicity import holm
from multimix.data.columns import Column
from multimix.data.design import Design
from multimix.data.table import Table
from multimix.inference.information import Curvature, affordable
from multimix.inference.models import Model, mixture_of, training_rows
from multimix.inference.significance import f_tails
from multimix.model.association import Residuals, residual_features
from multimix.model.drawing import simulated
from multimix.model.mixture import FittedMixture

_MOST_ROWS, _MOST_ROWS_WITH_TRAITS = 50_000, 10_000
_TWINS = 12_000
_MOST_FEATURES = 1_500  # over all the pairs that get the exact test
_SECONDS = 3.0
_LEAST_ROWS = 3.0  # a product that rests on fewer is far from normal


class _Moments:
    def __init__(
        self, mixture: FittedMixture, table: Table, twins: Table, columns: set[Column]
    ) -> None:
        self.design, self.n_twins = Design.of(table), twins.n_rows
        self.real, self.simulated = (_features(mixture, rows, columns) for rows in (table, twins))
        self.basis = np.ones((twins.n_rows, 1))
        self.total = np.array([table.total_weight])
        self.real_basis = np.ones((table.n_rows, 1))
        if affordable(mixture, twins, _SECONDS):
            curvature = Curvature(mixture, table)
            self.basis = np.hstack([self.basis, curvature.row_scores(twins)])
            gradient = mixture.engine.gradient(table, mixture.params)
            self.total = np.append(self.total, curvature.steps @ gradient)
            if self.design.groups is not None:
                self.real_basis = np.hstack([self.real_basis, curvature.row_scores(table)])
        gram = self.basis.T @ self.basis
        scale = 1 / np.sqrt(np.diag(gram) + 1e-6 * twins.n_rows)
        self.inverse = np.linalg.pinv(gram * np.outer(scale, scale), 1e-8, True) * np.outer(
            scale, scale
        )

    def test(self, one: Column, two: Column, mean_is_zero: bool) -> tuple[float, int, float]:
        """The statistic, its degrees of freedom, and those of the t with as heavy a tail."""
        real, twins = (_products(rows[one], rows[two]) for rows in (self.real, self.simulated))
        design, coefficients = self.design, self.inverse @ (self.basis.T @ twins)
        weight, squares, left = (
            design.weights.sum(),
            design.squares.sum(),
            twins - self.basis @ coefficients,
        )
        kept = weight**2 / squares * (left**2).mean(axis=0) ** 2 > _LEAST_ROWS * (
            (left**2) ** 2
        ).mean(axis=0)
        spread = np.where(kept, twins.std(axis=0) + 1e-12, np.inf)
        values, vectors = np.linalg.eigh(
            left.T @ left / (self.n_twins - len(self.total)) / np.outer(spread, spread)
        )
        # Within a cell, a direction that the parameters fit keeps a little variance from the holes.
        free = values > (1e-3 if mean_is_zero else 0.1)
        whitening, df = vectors[:, free] / np.sqrt(values[free]) / spread[:, None], int(free.sum())
        coefficients[0] *= not mean_is_zero
        excess = (design.weights @ real - self.total @ coefficients) @ whitening
        kurtosis = np.mean(((left @ whitening) ** 2).sum(axis=1) ** 2) - df * (df + 2)
        kurtosis *= (design.squares**2).sum() / squares**2 if design.is_sampled else 1 / weight
        if design.groups is not None and df:
            squares *= design.clustering((real - self.real_basis @ coefficients) @ whitening)
        variance = squares + (0 if mean_is_zero else weight**2 / self.n_twins)
        return float(excess @ excess / variance), df, 4 + 2 * df * (df + 2) / max(kurtosis, 1e-6)


def _features(
    mixture: FittedMixture, table: Table, columns: set[Column]
) -> dict[Column, np.ndarray]:
    slabs = [
        {
            c: f.astype(np.float32)
            for c, f in residual_features(mixture, slab).items()
            if c in columns
        }
        for _, slab in mixture.slabs(table)
    ]
    return {column: np.concatenate([slab[column] for slab in slabs], axis=2) for column in columns}


def _products(one: np.ndarray, two: np.ndarray) -> np.ndarray:
    return (one[:, :, None] * two[:, None]).reshape(-1, one.shape[2]).T.astype(float)


def _twins(mixture: FittedMixture, table: Table) -> Table:
    """Each has the holes of a real row, and a component drawn as for that row."""
    rng, weights = np.random.default_rng(0), table.weights[: table.n_rows]
    rows = table.take(
        np.sort(rng.choice(table.n_rows, _TWINS, p=weights / weights.sum()))
    ).unweighted()
    return simulated(mixture, rows, rng, mixture.responsibilities(rows).T)


def bivariate_residuals(model: Model) -> pd.DataFrame:
    """A row per pair of columns, worst first. `residual` is a score statistic over its `df`.

    `p_adjusted` is Holm's, over all pairs. A pair that has parameters of its own in every
    component is fitted exactly, and has no degrees of freedom.
    """
    mixture, rng = mixture_of(model), np.random.default_rng(0)
    columns, groups = mixture.columns, [[column] for column in mixture.columns]
    home = {column: cell for cell in mixture.cells for column in cell.columns}
    by_traits = not mixture.engine.saturated
    table = training_rows(model).sample(_MOST_ROWS_WITH_TRAITS if by_traits else _MOST_ROWS, rng)
    one, two = np.triu_indices(len(columns), 1)
    cells = np.array([mixture.cells.index(home[column]) for column in columns])
    together = cells[one] == cells[two]
    exact = together & np.array([home[column].fits_pairs_exactly for column in columns])[one]
    linked = (together & ~exact) | (mixture.schema.adjusters is not None)
    observed, design = Residuals(mixture, table), Design.of(table)
    scores = observed.scores(groups)
    statistic, df = scores.separate[one, two] / table.survey.effect, scores.separate_df[one, two]
    # With one component and no design, the plain statistic between two cells is already right.
    doubtful = linked | (~exact & (mixture.n_components > 1 or not table.survey.allows_merging))
    tails = np.full(len(df), np.inf)
    if doubtful.any():
        twins = _twins(mixture, table)
        if linked.any():
            beyond = observed.scores(groups, Residuals(mixture, twins)).separate[one, two]
            statistic = np.where(
                linked, beyond / (table.survey.effect + table.total_weight / _TWINS), statistic
            )
        # The plain statistic errs on the safe side, so the largest ones get the exact test.
        order = np.flatnonzero(doubtful)[
            np.argsort(((df - statistic) / np.sqrt(df + 1))[doubtful], kind="stable")
        ]
        order = order[df[order] <= _MOST_FEATURES]
        order = order[df[order].cumsum() <= _MOST_FEATURES]
        moments = _Moments(
            mixture, table, twins, {columns[at] for at in (*one[order], *two[order])}
        )
        for at in order:
            statistic[at], df[at], tails[at] = moments.test(
                columns[one[at]], columns[two[at]], not linked[at]
            )
    statistic[exact], df[exact] = 0, 0
    names, residual = pd.Series([column.name for column in columns]), statistic / np.maximum(df, 1)
    widths = np.minimum(tails, design.df * np.maximum(df, 1))
    p_values = f_tails(residual / (1 - 2 / tails), df, widths)
    pairs = pd.DataFrame(
        {
            "column_1": names.iloc[one].to_numpy(),
            "column_2": names.iloc[two].to_numpy(),
            "same_cell": together,
            "statistic": statistic,
            "df": df,
            "residual": residual,
            "p_value": p_values,
            "p_adjusted": holm(p_values),
        }
    )
    return pairs.sort_values(["p_value", "residual"], ascending=[True, False], ignore_index=True)
