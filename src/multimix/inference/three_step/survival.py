"""Kaplan-Meier curves and Cox's model with the BCH weights.

Those weights are negative for some rows, which statsmodels and lifelines do not take.
"""

import numpy as np

from multimix.data.outcomes import Sample
from multimix.inference.three_step.assignment import Assignment
from multimix.inference.three_step.estimates import Cells, Estimates

_RIDGE = 1e-3  # keeps the effect of a covariate that has no events finite
_MOST_ROUNDS = 300


class RiskSets:
    """Each row stands in every cluster, with its BCH weight there.

    A cluster's corrected number at risk is a difference, and late in the follow-up it can be lost
    in its own noise. Its rows are censored from then on.
    """

    def __init__(
        self, assignment: Assignment, sample: Sample, times: np.ndarray, events: np.ndarray
    ) -> None:
        self.assignment, self.sample, count = assignment, sample, assignment.n_clusters
        self.seen = sample.included & ~np.isnan(times)
        self.events = events * self.seen
        self.times = np.unique(times[self.events > 0])
        self.row_times = np.where(self.seen, times, 0.0)
        # A row's step is the number of event times that it was at risk for.
        self.row_steps = np.where(self.seen, self.times.searchsorted(times, side="right"), 0)
        self.n_groups, self.group = (
            sample.n_arms * count,
            sample.arm[:, None] * count + np.arange(count),
        )
        self.weights = assignment.corrected * (assignment.design.weights * self.seen)[:, None]
        self.steps = np.tile(self.row_steps[:, None], count)
        borrowed = np.minimum(assignment.corrected, 0) ** 2 * assignment.design.squares[:, None]
        lost = self.at_risk(self.weights) <= np.sqrt(self.at_risk(borrowed).clip(0)) + 1e-9
        self.last = np.vstack([lost, np.ones(self.n_groups, bool)]).argmax(axis=0)
        self.happened = self.events[:, None] * (self.steps <= self.last[self.group])
        self.steps = np.minimum(self.steps, self.last[self.group])

    def at_steps(self, values: np.ndarray) -> np.ndarray:
        """(times, groups): sums of (rows, clusters) by the last event time that each row saw."""
        places = self.steps * self.n_groups + self.group
        sums = np.bincount(places.ravel(), values.ravel(), (len(self.times) + 1) * self.n_groups)
        return sums.reshape(-1, self.n_groups)[1:]

    def at_risk(self, values: np.ndarray) -> np.ndarray:
        return self.at_steps(values)[::-1].cumsum(axis=0)[::-1]

    def cells(self, events: np.ndarray, exposure: np.ndarray) -> Cells:
        cell = self.sample.arm * self.assignment.n_clusters + self.assignment.assigned
        return Cells(cell, events, exposure * self.seen)

    def by_group(self, by_cluster: np.ndarray) -> np.ndarray:
        """From (rows, clusters) to (rows, groups), with zeros for the other arms."""
        return (self.sample.indicators[:, :, None] * by_cluster[:, None]).reshape(-1, self.n_groups)


def _running(increments: np.ndarray) -> np.ndarray:
    """Sums over the times so far, to be read at a row's step."""
    return np.concatenate([np.zeros((1, *increments.shape[1:])), increments.cumsum(axis=0)])


def _over(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(
        top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 1e-9
    )


class KaplanMeier:
    """For one arm."""

    def __init__(self, risk: RiskSets) -> None:
        self.risk, self._at_risk = risk, risk.at_risk(risk.weights)
        self._hazards = np.minimum(
            _over(risk.at_steps(risk.weights * risk.happened), self._at_risk), 1
        )
        # (steps, clusters). Negative weights can make it rise a little.
        self.survival = np.vstack([np.ones(risk.n_groups), (1 - self._hazards).cumprod(axis=0)])

    def cumulative_hazards(self, time: float) -> Estimates:
        """Minus the logarithm of the survival at this time, with Greenwood's influence."""
        risk, assignment = self.risk, self.risk.assignment
        step, identity = risk.times.searchsorted(time, side="right"), np.eye(risk.n_groups)
        jumps = np.vstack(
            [np.zeros(risk.n_groups), _over(np.ones(1), self._at_risk * (1 - self._hazards))]
        )
        expected = _running(jumps[1:] * self._hazards)

        def terms(k: int) -> np.ndarray:
            own = risk.steps[:, k]
            observed = risk.happened[:, k] * (own <= step) * jumps[own, k]
            return np.outer(observed - expected[np.minimum(own, step), k], identity[k])

        pooled = _running(
            _over(
                risk.at_steps(risk.weights * risk.happened).sum(axis=1), self._at_risk.sum(axis=1)
            ).clip(0)
        )
        followed = np.minimum(risk.row_times / max(time, 1e-300), 1)
        exposure = (
            pooled[np.minimum(risk.row_steps, step)] / pooled[step] if pooled[step] else followed
        )
        totals = exposure @ risk.weights
        reached = (step <= risk.last) & (totals > 0) & (self.survival[step] > 1e-9)
        return Estimates(
            "rate",
            np.where(reached, -np.log(self.survival[step].clip(1e-9)), np.nan),
            assignment.design,
            risk.cells(risk.events * (risk.row_steps <= step), exposure),
            _over(assignment.corrected, totals),
            *assignment.influence(terms),
        )


def relative_hazards(risk: RiskSets) -> Estimates:
    """Each group's hazard up to a common factor, from Cox's model with Breslow's rule for ties.

    The hazards are solved for as they are, not as logarithms, since a group may have no events.
    """
    assignment, z, width = risk.assignment, risk.sample.terms, risk.n_groups
    weights, group, steps = risk.weights, risk.group, risk.steps
    events = risk.at_steps(weights * risk.happened)
    observed, deaths = events.sum(axis=0), events.sum(axis=1)
    rates, slopes = np.ones(width), np.zeros(z.shape[1])
    for _ in range(_MOST_ROUNDS):
        risks, positive = np.exp(z @ slopes), rates.clip(0)
        at_risk = risk.at_risk(weights * risks[:, None])
        total = at_risk @ positive
        jumps = _over(deaths, total)
        exposures = jumps @ at_risk
        hazards = weights * positive[group] * risks[:, None]
        means = _over(
            np.array([risk.at_risk(hazards * t[:, None]).sum(axis=1) for t in z.T]).reshape(
                len(slopes), len(total)
            ),
            total,
        ).T
        expected = (hazards * _running(jumps)[steps]).sum(axis=1)
        information = (
            (z.T * expected) @ z - (means.T * deaths) @ means + _RIDGE * np.eye(len(slopes))
        )
        score = ((weights * risk.happened).sum(axis=1) - expected) @ z - _RIDGE * slopes
        step, updated = (
            np.linalg.lstsq(information, score, rcond=None)[0],
            _over(observed, exposures),
        )
        updated /= max(updated.max(), 1e-300)
        if max(np.abs(step).max(initial=0), np.abs(updated - rates).max()) < 1e-8:
            break
        rates, slopes = updated, slopes + step.clip(-1, 1)

    # The equations are the partial likelihood's scores, and their derivatives are in the rates.
    shares = np.hstack([_over(at_risk * positive, total[:, None]), means])
    changes = np.hstack([_over(at_risk, total[:, None]), means])
    baseline, mean_so_far = _running(jumps), _running(shares * jumps[:, None])
    cross = risk.by_group(weights * risks[:, None] * baseline[steps]).T @ z
    jacobian = np.block(
        [
            [np.diag(exposures), cross * positive[:, None]],
            [cross.T, (z.T * expected) @ z + _RIDGE * np.eye(len(slopes))],
        ]
    )
    jacobian -= (shares.T * deaths) @ changes
    jacobian[:width, :width] += exposures / width  # fixes the common factor
    inverse = np.linalg.pinv(jacobian)[:width].T
    at_events, so_far = np.vstack([np.zeros(width), shares @ inverse]), mean_so_far @ inverse

    def terms(k: int) -> np.ndarray:
        own, hazard = (
            inverse[group[:, k]] + z @ inverse[width:],
            (positive[group[:, k]] * risks)[:, None],
        )
        step = steps[:, k]
        return risk.happened[:, k, None] * (own - at_events[step]) - hazard * (
            own * baseline[step, None] - so_far[step]
        )

    cells = risk.cells(risk.events, risks * _running(jumps.clip(0))[risk.row_steps])
    present = (exposures > 0) & (np.bincount(cells.cell, cells.exposure, width) > 0)
    coefficients = _over(risk.by_group(assignment.corrected), exposures)
    return Estimates(
        "rate",
        np.where(present, rates, np.nan),
        assignment.design,
        cells,
        coefficients,
        *assignment.influence(terms),
    )
