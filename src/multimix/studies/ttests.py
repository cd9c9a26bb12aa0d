"""Paired t-tests of discretized against continuous columns."""

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from multimix.base.multiplicity import holm

_KEYS = ["protocol", "rate", "classifier"]
_COLUMNS = [
    *_KEYS,
    "method",
    "metric",
    "n",
    "continuous",
    "discretized",
    "difference",
    "lower",
    "upper",
    "t",
    "p_value",
]


def paired_test(
    differences: np.ndarray, overlap: float = 0.0, level: float = 0.95
) -> dict[str, float]:
    """`overlap` is hold-out over training size: Nadeau and Bengio's correction for shared folds."""
    n, mean = len(differences), float(np.mean(differences))
    if np.ptp(differences) < 1e-12:
        # With no spread t is undefined. The sign test still applies.
        same = abs(mean) < 1e-12
        t, p = (0.0, 1.0) if same else (np.copysign(np.inf, mean), min(1.0, 2.0 ** (1 - n)))
        return {"difference": mean, "lower": mean, "upper": mean, "t": t, "p_value": p}
    se = np.sqrt(np.var(differences, ddof=1) * (1 / n + overlap))
    reach, t = stdtrit(n - 1, (1 + level) / 2) * se, mean / se
    return {
        "difference": mean,
        "lower": mean - reach,
        "upper": mean + reach,
        "t": t,
        "p_value": 2 * stdtr(n - 1, -abs(t)),
    }


def compare(scores: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """A test per protocol, rate, classifier, method and metric. Holm's family is all of them."""
    rows = []
    for keys, group in scores.groupby(_KEYS, sort=False):
        overlap = (group.n_test / group.n_train).mean() if keys[0] == "observed" else 0.0
        for metric in ("auroc", "accuracy"):
            paired = group.pivot(index="holdout", columns="method", values=metric)
            for method in group.method[group.method != "continuous"].unique():
                pair = paired[["continuous", method]].dropna().to_numpy()
                test = paired_test(pair[:, 1] - pair[:, 0], overlap, 1 - alpha)
                rows.append([*keys, method, metric, len(pair), *pair.mean(axis=0), *test.values()])
    tests = pd.DataFrame(rows, columns=_COLUMNS)
    tests["p_holm"] = holm(tests.p_value.to_numpy(float))
    verdict = np.where(tests.difference < 0, "discretized is worse", "discretized is better")
    return tests.assign(
        conclusion=np.where(tests.p_holm < alpha, verdict, "no difference was shown")
    )
