"""`ThreeStep`: the tables of outcomes, treatment effects, survival and predictors."""

import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from copy import copy
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from multimix.base import limits
from multimix.base.errors import DataError
from multimix.base.multiplicity import holm
from multimix.data import outcomes as inputs
from multimix.data.outcomes import Sample
from multimix.data.source import Source
from multimix.inference.models import Model, effort_of, every_row, mixture_of
from multimix.inference.three_step.assignment import Assignment
from multimix.inference.three_step.estimates import Estimates, Interval, Test
from multimix.inference.three_step.means import group_means
from multimix.inference.three_step.predictors import PRIOR_SD, odds_ratios
from multimix.inference.three_step.survival import KaplanMeier, RiskSets, relative_hazards

_MOST_ARMS = 12
_MOST_CURVE_POINTS = 500
_CONTRAST_COLUMNS = [
    "outcome",
    "level",
    "measure",
    "cluster",
    "against",
    *Interval._fields,
    "p_outcome",
]


class ThreeStep:
    """What follows a fit and leaves its clusters alone, corrected for errors of assignment.

    `rows` are `sample_weight`, `covariates`, `strata` and `psu`, as `fit` takes them. Every other
    argument with a value for each row is matched to `X` as those are. A row with a missing
    outcome, time or treatment is left out of that analysis. `adjust_for` has covariates, and
    `continuous` names outcomes that get a mean however few values they have.
    """

    def __init__(self, model: Model, X: Any, *, level: float = 0.95, **rows: Any) -> None:
        self.source, self.level = Source(X), level
        table, self.naming = every_row(model, self.source, **rows), model.naming_
        self.assignment = Assignment(mixture_of(model), table, threads=effort_of(model).threads)
        self.n_clusters = self.assignment.n_clusters
        self._differences = np.diff(np.eye(self.n_clusters), axis=0)

    def under(self, probabilities: np.ndarray) -> Self:
        """The same analyses, if these were the rows' cluster probabilities."""
        other = copy(self)
        other.assignment = self.assignment.under(probabilities)
        return other

    def weights(self) -> pd.DataFrame:
        """The BCH weights. Multiply them by any sampling weights, and cluster errors by row."""
        index = None if self.source.frame is None else self.source.frame.index
        return pd.DataFrame(self.assignment.corrected, index).add_prefix("bch_weight_")

    def _sample(self, adjust_for: Any = None) -> Sample:
        n_rows = self.source.n_rows
        return Sample(
            np.ones(n_rows, bool),
            np.zeros(n_rows, int),
            1,
            inputs.terms_of(adjust_for, self.source),
        )

    def _groups(self, by: Any, adjust_for: Any = None) -> Iterator[tuple[str, Sample]]:
        sample = self._sample(adjust_for)
        if by is None:
            yield "", sample
        else:
            codes, levels = inputs.coded(inputs.column_of(by, self.source, "by"))
            yield from (
                (name, sample._replace(included=codes == at)) for at, name in enumerate(levels)
            )

    def _by_level(self, outcome: inputs.Outcome, sample: Sample) -> list[Estimates]:
        return [group_means(self.assignment, sample, y, outcome.is_share) for y in outcome.values]

    def _one_test(self, by_level: Sequence[Estimates], tests: Sequence[Test]) -> float:
        """For all levels of an outcome. Its parts add up as those of Pearson's chi-squared do."""
        if len(tests) <= 2:
            return tests[-1].p_value
        design = self.assignment.design
        shares = np.array([design.weights @ e.rows.outcome for e in by_level])
        statistic = (1 - shares / max(shares.sum(), 1e-300)) @ [test.statistic for test in tests]
        return (
            tests[0]
            ._replace(statistic=statistic, df=tests[0].df * (int(np.count_nonzero(shares)) - 1))
            .p_value
        )

    def outcomes(
        self,
        outcomes: Any,
        *,
        by: Any = None,
        adjust_for: Any = None,
        continuous: Collection[Hashable] = (),
    ) -> pd.DataFrame:
        """Each outcome's mean, or each level's share, in each cluster and each group of `by`.

        `naive` is the plain one among the `n` rows assigned to the cluster. `p_value` tests that
        the clusters are alike in this level, and `p_outcome` in all levels at once.
        """
        rows, assigned, identity = [], self.assignment.assigned, np.eye(self.n_clusters)
        groups = list(self._groups(by, adjust_for))
        for outcome in inputs.outcomes_of(outcomes, self.source, continuous):
            found = []
            for group, sample in groups:
                by_level = self._by_level(outcome, sample)
                tests = [estimates.test(self._differences) for estimates in by_level]
                overall = self._one_test(by_level, tests)
                for at, (estimates, test) in enumerate(zip(by_level, tests, strict=True)):
                    weights = self.assignment.design.weights * estimates.rows.exposure
                    sizes, sums = (
                        np.bincount(assigned, w, self.n_clusters)
                        for w in (weights, weights * estimates.rows.outcome)
                    )
                    for k in range(self.n_clusters):
                        numbers = estimates.interval(identity[k], self.level)._asdict()
                        for name in ("estimate", "lower", "upper") if outcome.is_share else ():
                            numbers[name] = np.clip(
                                numbers[name], 0, 1
                            )  # BCH weights can be negative
                        del numbers["p_value"]
                        keys = {
                            "outcome": outcome.name,
                            "level": outcome.levels[at],
                            "group": group,
                            "cluster": k,
                        }
                        naive = {
                            "naive": sums[k] / sizes[k] if sizes[k] else math.nan,
                            "n": sizes[k],
                        }
                        found.append(
                            (
                                at,
                                keys
                                | numbers
                                | naive
                                | {"p_value": test.p_value, "p_outcome": overall},
                            )
                        )
            rows += [row for _, row in sorted(found, key=lambda pair: pair[0])]
        return self.naming.added_to(pd.DataFrame(rows))

    def _measures(
        self, sample: Sample, outcomes: Any, time: Any, event: Any, continuous: Collection[Hashable]
    ) -> Iterator[tuple[Hashable, list[str], list[Estimates]]]:
        if (time is None) != (event is None) or (outcomes is None and time is None):
            raise DataError("Give outcomes, or a time together with its event.")
        for outcome in (
            () if outcomes is None else inputs.outcomes_of(outcomes, self.source, continuous)
        ):
            if len(outcome.levels) == 2:  # the first level only mirrors the second
                outcome = outcome._replace(levels=outcome.levels[1:], values=outcome.values[1:])
            yield outcome.name, outcome.levels, self._by_level(outcome, sample)
        if time is not None:
            name, times, events = inputs.times_of(time, event, self.source)
            yield name, [""], [relative_hazards(RiskSets(self.assignment, sample, times, events))]

    def _compared(self, estimates: Estimates, one: int, two: int) -> dict[str, Any]:
        if estimates.kind == "rate":
            return {"measure": "hazard ratio"} | estimates.ratio(one, two, self.level)._asdict()
        contrast = np.bincount([one, two], [1.0, -1.0], len(estimates.values))
        numbers = estimates.interval(contrast, self.level)._asdict()
        for name in ("estimate", "lower", "upper") if estimates.kind == "share" else ():
            numbers[name] = np.clip(numbers[name], -1, 1)
        return {"measure": f"difference in {estimates.kind}s"} | numbers

    def contrasts(
        self,
        outcomes: Any = None,
        *,
        time: Any = None,
        event: Any = None,
        adjust_for: Any = None,
        continuous: Collection[Hashable] = (),
        reference: int = 0,
    ) -> pd.DataFrame:
        """Every pair of clusters: differences in `outcomes`, and hazard ratios for a `time`.

        `p_adjusted` is Holm's, over one outcome's rows. `p_outcome` tests all clusters at once.
        """
        order = [self._cluster(reference), *(k for k in range(self.n_clusters) if k != reference)]
        rows = []
        for name, levels, by_level in self._measures(
            self._sample(adjust_for), outcomes, time, event, continuous
        ):
            overall = self._one_test(by_level, [e.test(self._differences) for e in by_level])
            rows += [
                {
                    "outcome": name,
                    "level": level,
                    "cluster": one,
                    "against": two,
                    "p_outcome": overall,
                }
                | self._compared(estimates, one, two)
                for level, estimates in zip(levels, by_level, strict=True)
                for two, one in combinations(order, 2)
            ]
        table = self.naming.added_to(pd.DataFrame(rows, columns=_CONTRAST_COLUMNS))
        by_outcome = table.p_value.astype(float).groupby([table.outcome, table.measure])
        return table.assign(p_adjusted=by_outcome.transform(lambda p: holm(p.to_numpy())))

    def treatment_effects(
        self,
        treatment: Any,
        outcomes: Any = None,
        *,
        time: Any = None,
        event: Any = None,
        control: Any = None,
        adjust_for: Any = None,
        continuous: Collection[Hashable] = (),
    ) -> pd.DataFrame:
        """Each arm against the `control` arm, within each cluster.

        `p_interaction` tests that all effects are the same in every cluster, on the scale of
        `measure`. `p_arm_interaction` does so for that row's arm and level alone.
        """
        raw, count = inputs.column_of(treatment, self.source, "treatment"), self.n_clusters
        limits.within(_MOST_ARMS, len(raw.factors[1]), f"arms in {str(raw.name)!r}")
        if len(raw.factors[1]) < 2:
            raise DataError(f"The treatment {str(raw.name)!r} needs two arms at least.")
        codes, arms = inputs.arms_of(raw, control)
        sample, rows = (
            self._sample(adjust_for)._replace(
                included=codes >= 0, arm=codes.clip(0), n_arms=len(arms)
            ),
            [],
        )
        effects = np.eye(len(arms))[1:] - np.eye(len(arms))[0]
        for name, levels, by_level in self._measures(sample, outcomes, time, event, continuous):
            overall = self._one_test(by_level, [self._interaction(e, effects) for e in by_level])
            for level, estimates in zip(levels, by_level, strict=True):
                for arm in range(1, len(arms)):
                    tests = {
                        "p_arm_interaction": self._interaction(
                            estimates, effects[[arm - 1]]
                        ).p_value,
                        "p_interaction": overall,
                    }
                    keys = {
                        "outcome": name,
                        "level": level,
                        "treatment": arms[arm],
                        "control": arms[0],
                    }
                    rows += [
                        keys
                        | {"cluster": k}
                        | self._compared(estimates, arm * count + k, k)
                        | tests
                        for k in range(count)
                    ]
        return self.naming.added_to(pd.DataFrame(rows))

    def _interaction(self, estimates: Estimates, effects: np.ndarray) -> Test:
        contrasts = np.kron(effects, self._differences)
        if estimates.kind == "rate":
            # Ratios are equal where each rate is its arm's factor times its cluster's.
            used = np.abs(effects).max(axis=0)[:, None]
            exposures = used * np.bincount(
                estimates.rows.cell, estimates.rows.exposure, len(estimates.values)
            ).reshape(len(used), -1)
            events, arms = (
                np.nan_to_num(estimates.values).reshape(exposures.shape) * exposures,
                np.ones(len(used)),
            )
            for _ in range(20):
                clusters = events.sum(axis=0).clip(0.5) / (arms @ exposures + 1e-9)
                arms = events.sum(axis=1).clip(0.5) / (exposures @ clusters + 1e-9)
            contrasts = contrasts / np.outer(arms, clusters).ravel()
        return estimates.test(contrasts)

    def survival(
        self, time: Any, event: Any, *, by: Any = None, times: Sequence[float] | None = None
    ) -> pd.DataFrame:
        """Kaplan-Meier curves for each cluster, and each group of `by`.

        The rows at `times`, by default a few round ones, have an interval and `at_risk`, which
        counts the rows assigned to the cluster. A curve ends where too few are left to correct.
        """
        _, followed, events = inputs.times_of(time, event, self.source)
        marks = _round_times(np.nanmax(followed, initial=0)) if times is None else np.unique(times)
        frames, identity = [], np.eye(self.n_clusters)
        for group, sample in self._groups(by):
            risk = RiskSets(self.assignment, sample, followed, events)
            curves, design = KaplanMeier(risk), self.assignment.design
            counts = np.sign(design.weights) if design.is_sampled else design.weights
            hazards = [curves.cumulative_hazards(mark) for mark in marks]
            for k in range(self.n_clusters):
                members = risk.seen & (self.assignment.assigned == k)
                end = risk.row_times[members].max(initial=0)
                end = min(end, risk.times[risk.last[k]]) if risk.last[k] < len(risk.times) else end
                falling = isotonic_regression(
                    curves.survival[: risk.last[k] + 1, k], increasing=False
                ).x.clip(0, 1)
                falling[0] = 1.0
                points = np.unique(
                    [
                        0,
                        *marks,
                        end,
                        *risk.times[risk.times <= end][
                            :: max(1, -(-len(risk.times) // _MOST_CURVE_POINTS))
                        ],
                    ]
                )
                steps = np.minimum(risk.times.searchsorted(points, side="right"), risk.last[k])
                curve = pd.DataFrame(
                    {
                        "group": group,
                        "cluster": k,
                        "time": points,
                        "survival": np.where(points <= end, falling[steps], np.nan),
                    },
                    points,
                )
                marked = pd.DataFrame(
                    [estimates.interval(identity[k], self.level) for estimates in hazards], marks
                )
                curve["lower"], curve["upper"] = (
                    np.exp(-marked[side].clip(lower=0)).where(marks <= end)
                    for side in ("upper", "lower")
                )
                curve["at_risk"] = pd.Series(
                    [counts @ (members & (followed >= mark)).astype(float) for mark in marks], marks
                )
                frames.append(curve)
        return self.naming.added_to(pd.concat(frames, ignore_index=True))

    def predictors(
        self,
        predictors: Any,
        *,
        reference: int = 0,
        reference_levels: Mapping[Any, Any] | None = None,
        prior_sd: float = PRIOR_SD,
    ) -> pd.DataFrame:
        """Odds ratios of each cluster against the `reference` one, with Wald tests.

        `wald`, `df` and `p_predictor` are for all of a predictor's terms and clusters at once.
        The weak prior keeps a level that is seen in one cluster finite; infinity turns it off.
        """
        if self.n_clusters < 2:
            raise DataError("Predictors of membership need two clusters at least.")
        frame = inputs.with_references(
            inputs.frame_of(predictors, self.source, "predictor"), reference_levels or {}
        )
        odds = odds_ratios(self.assignment, frame, self._cluster(reference), self.level, prior_sd)
        return self.naming.added_to(odds)

    def _cluster(self, number: int) -> int:
        if number not in range(self.n_clusters):
            raise DataError(
                f"The reference is {number!r}, but the clusters are 0 to {self.n_clusters - 1}."
            )
        return number


def _round_times(longest: float) -> np.ndarray:
    """From zero, in up to seven steps."""
    if not longest > 0:
        return np.zeros(1)
    steps = np.array([1, 2, 5, 10]) * 10.0 ** math.floor(math.log10(longest / 7))
    step = steps[steps.searchsorted(longest / 7)]
    return (step * np.arange(longest // step + 1)).round(12)


def cluster_outcomes(
    model: Model,
    X: Any,
    outcomes: Any,
    *,
    by: Any = None,
    adjust_for: Any = None,
    continuous: Collection[Hashable] = (),
    **options: Any,
) -> pd.DataFrame:
    """`ThreeStep(model, X, **options).outcomes(...)` in one call."""
    return ThreeStep(model, X, **options).outcomes(
        outcomes, by=by, adjust_for=adjust_for, continuous=continuous
    )
