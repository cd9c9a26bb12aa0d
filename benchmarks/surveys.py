"""Planted samples for the calibration of tests: simple ones, weighted ones and clustered ones."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from multimix import inject_missing


class Case(NamedTuple):
    n_rows: int = 900
    shares: tuple = (0.5, 0.3, 0.2)
    event_rate: float = 0.3
    gap: float = 1.5  # between clusters' means, in standard deviations
    weight_spread: float = 0.0  # of the logarithms of the weights
    correlation: float = 0.0  # within a sampling unit


CASES = {
    "plain": Case(),
    "5% events": Case(event_rate=0.05),
    "a cluster of 30": Case(420, (0.69, 0.239, 0.071), gap=2.5),
    "both": Case(420, (0.69, 0.239, 0.071), 0.05, 2.5),
    "weights": Case(1500, weight_spread=0.96),  # a design effect of 2.5
    "units": Case(1500, weight_spread=0.45, correlation=0.09),  # likewise
}
UNIT_ROWS, STRATA = 15, 10


class Survey:
    def __init__(self, case, seed):
        self.case, self.rng = case, np.random.default_rng([4, seed])
        self.unit, self.design = np.arange(case.n_rows) // UNIT_ROWS, {}
        self.weight_kind = "sampling" if case.weight_spread else "frequency"
        if case.weight_spread:
            self.design["sample_weight"] = self.rng.lognormal(0, case.weight_spread, case.n_rows)
        if case.correlation:
            self.design |= {"psu": self.unit, "strata": self.unit % STRATA}

    def uniform(self):
        """Alike within a unit, so that whatever is made from it keeps its own distribution."""
        shared, own = self.rng.normal(size=(2, self.case.n_rows))
        correlation = self.case.correlation
        return special.ndtr(correlation**0.5 * shared[self.unit] + (1 - correlation) ** 0.5 * own)

    def clusters(self, log_odds=0.0):
        chances = special.softmax(np.log(self.case.shares) + np.atleast_2d(log_odds), axis=1)
        return (chances.cumsum(axis=1)[:, :-1] < self.uniform()[:, None]).sum(axis=1)

    def measurements(self, cluster):
        """Numbers and categories, with 20% missing at random."""
        means = self.case.gap * np.array([[0, 0, 0, 0], [1, 1, 0, 1], [0, 1, 1, -1]])[cluster]
        X = pd.DataFrame(means + special.ndtri([self.uniform() for _ in range(4)]).T).add_prefix(
            "x"
        )
        for name, chances in (("a", [0.2, 0.7, 0.5]), ("b", [0.3, 0.3, 0.8])):
            X[name] = self.uniform() < np.array(chances)[cluster]
        return inject_missing(X, 0.2, depends_on="x0", random_state=self.rng)

    def items(self, cluster, count=6):
        """Yes-or-no items for two latent classes, with 10% missing."""
        X = pd.DataFrame(
            {f"q{j}": self.uniform() < np.where(cluster, 0.75, 0.25) for j in range(count)}
        )
        return inject_missing(X, 0.1, random_state=self.rng)
