"""Estimates for groups of rows, with intervals and tests that hold when events are few.

A sandwich variance collapses in a cluster that happens to have no events. So, as in Wilson's
interval, the variance is the one that the hypothesis implies. Every estimate is a weighted sum of
the event rates in cells of rows, and those rates are refitted under the hypothesis (Martín Andrés
and others 2011). That variance is then scaled to the design-based one, as far as the events allow.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import brentq, minimize
from scipy.special import xlogy

from multimix.data.design import Design
from multimix.inference.significance import critical_value, f_tail, wald_tail

_PRIOR_EVENTS = 10.0  # in a cell: with this many, the design-based variance gets half the say


class Interval(NamedTuple):
    estimate: float = math.nan
    se: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    p_value: float = math.nan


class Test(NamedTuple):
    statistic: float = math.nan
    df: int = 0
    variance_df: float = math.inf

    @property
    def p_value(self) -> float:
        return wald_tail(self.statistic, self.df, self.variance_df)


class Cells(NamedTuple):
    """An entry for each row."""

    cell: np.ndarray  # rows with the same arm and assigned cluster
    outcome: np.ndarray  # 0 where it is missing
    exposure: np.ndarray  # what multiplies the cell's rate: 1, or time at risk; 0 if missing


@dataclass(eq=False)
class Estimates:
    kind: Literal["mean", "share", "rate"]
    values: np.ndarray  # (groups,), NaN where a group has no rows
    design: Design
    rows: Cells
    coefficients: np.ndarray  # (rows, groups): of each outcome in each estimate, per unit of weight
    known: np.ndarray  # (rows, groups): influence, with the rates of misclassification known
    from_errors: np.ndarray  # (rows, groups): what estimating those rates adds to it

    def __post_init__(self) -> None:
        design, (cell, outcome, exposure) = self.design, self.rows
        self._known, self._full = map(
            design.covariance, (self.known, self.known + self.from_errors)
        )
        self._cell = np.unique(
            np.where(exposure > 0, cell, cell[exposure.argmax()]), return_inverse=True
        )[1]
        self._totals = np.maximum(np.bincount(self._cell, design.weights * exposure), 1e-300)
        self._rates = np.bincount(self._cell, design.weights * outcome) / self._totals
        self._inverse_sizes = (
            np.bincount(self._cell, design.squares * exposure / self._totals[self._cell])
            / self._totals
        )

    # The working model: binomial or Poisson rows, equally correlated within a sampling unit.

    def _by_cell(self, multipliers: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(self._cell, multipliers * c) for c in self.coefficients.T])

    @cached_property
    def _loadings(self) -> np.ndarray:
        """(groups, cells): how the estimates follow the cells' rates."""
        return self._by_cell(self.design.weights * self.rows.exposure)

    @cached_property
    def _apart(self) -> np.ndarray:
        """(cells, groups, groups): each cell's part in the covariance, for a variance of 1."""
        scaled = self.coefficients * np.sqrt(self.design.squares * self.rows.exposure)[:, None]
        return np.array(
            [(own := scaled[self._cell == at]).T @ own for at in range(len(self._rates))]
        )

    @cached_property
    def _together(self) -> tuple[float, np.ndarray]:
        """The correlation within units, and (cells, groups, cells, groups) as if it were 1."""
        design, (_, outcome, exposure) = self.design, self.rows
        residuals = outcome - self._rates[self._cell] * exposure
        both = np.column_stack(
            [residuals, np.sqrt(self._variances(self._rates)[self._cell] * exposure)]
        )
        found, most = (design.by_unit(both) ** 2).sum(axis=0) - (both**2).sum(axis=0)
        (n, width), n_cells = self.coefficients.shape, len(self._rates)
        entries = self.coefficients * (design.weights * np.sqrt(exposure))[:, None]
        places = self._cell[:, None] * width + np.arange(width)
        spread = sparse.csr_array(
            (entries.ravel(), places.ravel(), np.arange(n + 1) * width), (n, n_cells * width)
        )
        totals = design.by_unit(spread)
        products = (totals.T @ totals).toarray().reshape(n_cells, width, n_cells, width)
        return float(np.clip(found / max(most, 1e-300), 0, 1)), products

    def _variances(self, rates: np.ndarray) -> np.ndarray:
        return np.maximum(rates * (1 - rates) if self.kind == "share" else rates, 0)

    def _working(self, variances: np.ndarray) -> np.ndarray:
        covariance = np.einsum("c,cgh->gh", variances, self._apart)
        if not self.design.is_clustered:
            return covariance
        (correlation, products), roots = self._together, np.sqrt(variances)
        together = roots @ np.tensordot(roots, products, 1).swapaxes(1, 2)
        return covariance + correlation * (together - covariance)

    def _pulled(self, pulls: np.ndarray) -> np.ndarray:
        """The rates that maximise the likelihood plus `pulls` times the rates."""
        t, rates = pulls * self._inverse_sizes, self._rates
        if self.kind == "rate":
            return (rates + 1e-6 * self._inverse_sizes) / np.maximum(1 - t, 1e-12)
        root = np.sqrt(np.maximum((1 - t) ** 2 + 4 * t * rates, 0))
        return np.where(
            t < 1,
            2 * rates / np.maximum(1 - t + root, 1e-300),
            (t - 1 + root) / (2 * np.maximum(t, 1)),
        )

    def _scaling(self, contrasts: np.ndarray) -> np.ndarray:
        """The matrix that takes the working covariance of contrasts to the design-based one."""
        prior = self._working(
            np.minimum(_PRIOR_EVENTS * self._inverse_sizes, 1 if self.kind == "share" else np.inf)
        )
        measured, working = (
            _root(contrasts @ (covariance + prior) @ contrasts.T)
            for covariance in (self._known, self._working(self._variances(self._rates)))
        )
        return measured @ np.linalg.pinv(working)

    def _rates_under(self, contrasts: np.ndarray) -> np.ndarray:
        """The likeliest rates for which the contrasts are zero, through the dual problem."""
        loadings, rates = contrasts @ self._loadings, self._rates
        estimates, sizes = contrasts @ self._filled, 1 / np.maximum(self._inverse_sizes, 1e-300)
        if len(contrasts) == 1:
            return self._shifted(
                loadings[0], lambda shift, _: abs(shift) - abs(estimates[0]), -estimates[0]
            )
        pooled = rates @ sizes / sizes.sum()
        if self.kind == "rate":  # its dual is infinite in places, so use scoring steps
            fitted = np.full(len(rates), pooled)
            for _ in range(60):
                spread = loadings * fitted / sizes
                aim = (
                    rates
                    - spread.T @ np.linalg.lstsq(spread @ loadings.T, estimates, rcond=None)[0]
                )
                fitted = (fitted + aim.clip(0)) / 2
            return fitted
        unit = np.linalg.pinv(_root(loadings * (pooled * (1 - pooled) + 1e-6) / sizes @ loadings.T))
        loadings, estimates = unit @ loadings, unit @ estimates

        def dual(pull: np.ndarray) -> tuple[float, np.ndarray]:
            moved = self._pulled(pull @ loadings).clip(1e-300, 1 - 1e-16)
            left = loadings @ (moved - rates) + estimates
            return sizes @ (xlogy(rates, moved) + xlogy(1 - rates, 1 - moved)) + pull @ left, left

        pull = minimize(dual, -estimates, jac=True, method="L-BFGS-B", options={"maxiter": 50}).x
        return self._pulled(pull @ loadings)

    def _shifted(
        self, loadings: np.ndarray, excess: Callable[[float, np.ndarray], float], sign: float
    ) -> np.ndarray:
        """The rates at which `excess(shift, rates)` reaches zero, as a sum of them is shifted."""
        direction = np.copysign(1.0, sign) * loadings
        direction = direction / max(np.abs(direction * self._inverse_sizes).max(), 1e-300)
        limit = (direction * self._inverse_sizes).max() if self.kind == "rate" else 0.0

        def rates_at(log_pull: float) -> np.ndarray:
            pull = math.exp(log_pull)
            return self._pulled(direction * pull / (1 + max(limit, 0.0) * pull))

        def function(log_pull: float) -> float:
            rates = rates_at(log_pull)
            return excess(loadings @ (rates - self._rates), rates)

        ends = -25.0, 25.0
        if function(ends[0]) >= 0:
            return self._rates
        return rates_at(ends[1] if function(ends[1]) <= 0 else brentq(function, *ends, xtol=1e-7))

    # What the analyses ask for.

    @cached_property
    def _filled(self) -> np.ndarray:
        return np.nan_to_num(self.values)

    def _estimable(self, contrasts: np.ndarray) -> bool:
        return not np.isnan(self.values[np.atleast_2d(contrasts).any(axis=0)]).any()

    def _added_by_errors(self, contrast: np.ndarray) -> float:
        return float(contrast @ (self._full - self._known) @ contrast)

    def _small_sample(self, contrasts: np.ndarray) -> tuple[np.ndarray, float]:
        """For means: the covariance, corrected for leverage, and Satterthwaite's df."""
        design, seen = self.design, self.rows.exposure
        single = design.squares / np.maximum(design.weights, 1e-300)  # the weight of one row
        leverage = np.minimum(single / self._totals[self._cell], 0.9)
        covariance = design.covariance(self.known @ contrasts.T / np.sqrt(1 - leverage)[:, None])
        parts = (self.coefficients @ contrasts.T) ** 2 * (design.squares * seen)[:, None]
        repeats = (
            1.0
            if design.is_clustered
            else np.maximum(design.weights / np.maximum(single, 1e-300), 1)[:, None]
        )
        df = parts.sum(axis=0) ** 2 / np.maximum(
            (design.by_unit(parts) ** 2 / repeats).sum(axis=0), 1e-300
        )
        return covariance, float(np.clip(df.mean() - 1, 1, design.df))

    def interval(self, contrast: np.ndarray, level: float) -> Interval:
        """For a weighted sum of the estimates. `se` is the design-based sandwich."""
        if not self._estimable(contrast):
            return Interval()
        estimate, added = float(contrast @ self._filled), self._added_by_errors(contrast)
        se = math.sqrt(max(contrast @ self._full @ contrast, 0))
        if self.kind == "mean":
            covariance, df = self._small_sample(contrast[None])
            variance = max(covariance.item() + added, covariance.item() / 2, 1e-300)
            reach = critical_value(level, df) * math.sqrt(variance)
            return Interval(
                estimate,
                se,
                estimate - reach,
                estimate + reach,
                f_tail(estimate**2 / variance, 1, df),
            )
        variance_at, loadings = (
            self._variance_function(contrast, contrast),
            contrast @ self._loadings,
        )
        critical = critical_value(level, self.design.df)

        def excess(shift: float, rates: np.ndarray) -> float:
            return abs(shift) - critical * math.sqrt(variance_at(rates) + 1e-12)

        lower, upper = (
            estimate + loadings @ (self._shifted(loadings, excess, sign) - self._rates)
            for sign in (-1, 1)
        )
        null = variance_at(self._rates_under(contrast[None]))
        return Interval(
            estimate, se, lower, upper, f_tail(estimate**2 / max(null, 1e-300), 1, self.design.df)
        )

    def _variance_function(
        self, contrast: np.ndarray, fitted: np.ndarray
    ) -> Callable[[np.ndarray], float]:
        """Of the cells' rates. The design's part in it is measured on the contrast `fitted`."""
        scaling, added = self._scaling(fitted[None]).item() ** 2, self._added_by_errors(fitted)

        def variance(rates: np.ndarray) -> float:
            working = scaling * contrast @ self._working(self._variances(rates)) @ contrast
            return max(working + added, working / 2)

        return variance

    def ratio(self, one: int, two: int, level: float) -> Interval:
        """Of two rates, with Fieller's interval. `se` is that of its logarithm."""
        top, bottom = self.values[[one, two]].clip(0)
        if not top + bottom > 0:
            return Interval()

        def contrast(angle: float) -> np.ndarray:
            return np.bincount([one, two], [math.cos(angle), -math.sin(angle)], len(self.values))

        best, critical = math.atan2(top, bottom), critical_value(level, self.design.df)

        def score(angle: float) -> float:
            tested = contrast(angle)
            variance = self._variance_function(tested, contrast(best))(
                self._rates_under(tested[None])
            )
            return abs(tested @ self._filled) / math.sqrt(max(variance, 1e-300))

        def bound(end: float) -> float:
            if score(end) > critical > score(best):
                return math.tan(brentq(lambda angle: score(angle) - critical, best, end, xtol=1e-7))
            return math.inf if end > best else 0.0

        ends = 1e-9, math.pi / 2 - 1e-9
        lower = 0.0 if best <= ends[0] else bound(ends[0])
        upper = math.inf if best >= ends[1] else bound(ends[1])
        logs = contrast(best) * math.hypot(top, bottom) / (top * bottom or math.nan)
        p_value = f_tail(score(math.pi / 4) ** 2, 1, self.design.df)
        return Interval(
            top / bottom if bottom else math.inf,
            math.sqrt(abs(logs @ self._full @ logs)),
            lower,
            upper,
            p_value,
        )

    def test(self, contrasts: np.ndarray) -> Test:
        """That all these contrasts are zero. The rates of misclassification then do not matter."""
        if not len(contrasts) or not self._estimable(contrasts):
            return Test()
        estimates, df = contrasts @ self._filled, self.design.df
        if self.kind == "mean":
            covariance, df = self._small_sample(contrasts)
        else:
            scaling = self._scaling(contrasts) @ contrasts
            covariance = (
                scaling @ self._working(self._variances(self._rates_under(contrasts))) @ scaling.T
            )
        return Test(
            float(estimates @ np.linalg.pinv(covariance, 1e-10, True) @ estimates),
            len(contrasts),
            df,
        )


def _root(covariance: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T
