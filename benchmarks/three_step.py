"""Do the three-step tests keep their level, and do their intervals cover?

python benchmarks/three_step.py [TABLES_PER_CASE] [FIRST_SEED] [CASE ...]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special, stats
from surveys import CASES, Survey
from timing import show

from multimix import Multimix
from multimix.inference import ThreeStep
from multimix.model.matching import best_order

HAZARD_RATIOS, ODDS_RATIO, TREATED_RATIO = np.array([1.0, 2.0, 1.5]), 2.0, 0.7


def covers(rows, truth):
    """Over the rows that have an interval."""
    inside = (rows.lower <= truth) & (truth <= rows.upper)
    return inside[rows.lower.notna()].mean()


def rejects(p_values):
    return (p_values.dropna() <= 0.05).mean()


def followed(survey, hazards, event_rate):
    """Weibull times, censored at random, with about this share of events."""
    times = (-np.log(survey.uniform()) / hazards / (1.2 * event_rate)) ** (1 / 1.5)
    ends = np.minimum(survey.rng.uniform(0.3, 1.6, len(times)), 1.0)
    return {"time": np.minimum(times, ends), "event": times <= ends}


def one_table(case, seed):
    survey = Survey(case, seed)
    rng, rate, n = survey.rng, case.event_rate, case.n_rows
    dose, site = rng.normal(size=n), rng.choice(list("pqr"), n, p=[0.6, 0.3, 0.1])
    slopes = np.log([1, ODDS_RATIO, 1])
    truth = survey.clusters(dose[:, None] * slopes)
    X = survey.measurements(truth)
    model = Multimix(3, n_init=8, random_state=seed, n_jobs=1, weight_kind=survey.weight_kind)
    steps = ThreeStep(model.fit(X, **survey.design), X)
    # The planted clusters, renumbered as the model has them.
    order = np.argsort(best_order(np.eye(3)[truth], model.predict_proba(X)))
    cluster, slopes, ratios = np.argsort(order)[truth], slopes[order], HAZARD_RATIOS[order]
    arm, found = rng.integers(2, size=n), {}

    def skewed():
        return stats.gamma.ppf(survey.uniform(), 8) / 8**0.5 - 8**0.5

    unrelated = {
        "mean": skewed() * (1 + 0.3 * truth),
        "share": survey.uniform() < rate,
        "three levels": np.digitize(survey.uniform(), [rate, 0.6]),
    }
    tests = steps.contrasts(pd.DataFrame(unrelated), **followed(survey, 1.0, rate))
    for name, p_values in tests.groupby("outcome", sort=False).p_outcome:
        found[f"rejects: equal clusters, {name}"] = rejects(p_values)
    within = steps.outcomes(pd.Series(unrelated["share"]).astype(int), by=arm)
    found["rejects: equal clusters within an arm"] = rejects(within.p_value)

    means, shares = 0.5 * order, rate * (1 + 0.5 * order)
    related = pd.DataFrame(
        {"mean": means[cluster] + skewed(), "share": survey.uniform() < shares[cluster]}
    )
    table = steps.outcomes(related).query("level != 'False'")
    found["covers: a cluster's mean"] = covers(table[:3], means)
    found["covers: a cluster's share"] = covers(table[3:], shares)
    times = followed(survey, ratios[cluster], rate)
    pairs = steps.contrasts(related, **times)
    one, two = pairs.cluster[:3].to_numpy(), pairs.against[:3].to_numpy()
    found["covers: a difference in means"] = covers(pairs[:3], means[one] - means[two])
    found["covers: a difference in shares"] = covers(pairs[3:6], shares[one] - shares[two])
    found["covers: a hazard ratio"] = covers(pairs[6:], ratios[one] / ratios[two])
    curves = steps.survival(**times, times=[0.8]).dropna(subset="at_risk")
    found["covers: survival"] = covers(curves, np.exp(-1.2 * rate * ratios * 0.8**1.5))
    confounded = steps.contrasts(related["mean"] + dose, adjust_for=dose)
    found["covers: an adjusted difference"] = covers(confounded, means[one] - means[two])

    treated = pd.DataFrame(
        {
            "mean": related["mean"] + 0.3 * arm,
            "share": survey.uniform() < shares[cluster] + rate / 3 * arm,
        }
    )
    times = followed(survey, ratios[cluster] * TREATED_RATIO**arm, rate)
    effects = steps.treatment_effects(arm, treated, **times)
    for (name, rows), effect in zip(
        effects.groupby("outcome", sort=False), (0.3, rate / 3, TREATED_RATIO), strict=True
    ):
        found[f"rejects: no interaction, {name}"] = rejects(rows.p_interaction)
        found[f"covers: a treatment effect, {name}"] = covers(rows, effect)

    odds = steps.predictors(
        pd.DataFrame({"dose": dose, "site": site, "noise": stats.norm.ppf(survey.uniform())})
    )
    found["covers: an odds ratio"] = covers(odds[:2], np.exp(slopes[1:] - slopes[0]))
    for name in ("site", "noise"):
        found[f"rejects: no effect on membership, {name}"] = rejects(
            odds.p_predictor[odds.predictor == name]
        )
    found["relative entropy"] = model.relative_entropy(X, **survey.design)
    found["design effect of an outcome"] = (
        steps.assignment.design.weighting
        * steps.assignment.design.clustering(related[["mean"]].to_numpy())
    )
    return found


def bias(seed):
    """In log hazard ratios and log odds ratios, with two clusters that overlap."""
    rng, n = np.random.default_rng([5, seed]), 1000
    dose = rng.normal(size=n)
    truth = (rng.random(n) < special.expit(np.log(ODDS_RATIO) * dose - 0.6)).astype(int)
    X = rng.normal(truth[:, None], size=(n, 5))
    X[rng.random(X.shape) < 0.1] = np.nan
    model = Multimix(2, n_init=8, random_state=seed, n_jobs=1).fit(X)
    steps, assigned = ThreeStep(model, X), model.predict(X)
    sign = np.sign(np.corrcoef(assigned, truth)[0, 1])
    times, ends = rng.weibull(1.5, n) / 2.0 ** (truth / 1.5), rng.uniform(0, 2, n)
    data = {"time": np.minimum(times, ends), "event": times <= ends}
    naive = steps.under(np.eye(2)[assigned])
    odds = steps.predictors(dose).iloc[0]
    logs = {
        "hazard ratio, naive": naive.contrasts(**data).estimate[0],
        "hazard ratio, corrected": steps.contrasts(**data).estimate[0],
        "odds ratio, naive": odds.naive,
        "odds ratio, corrected": odds.odds_ratio,
    }
    return {
        f"bias in a log {name}": sign * np.log(ratio) - np.log(2) for name, ratio in logs.items()
    }


def quietly(function, *arguments):
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments)


def main(n_tables=1000, first=100_000, *names):
    seeds, columns = range(int(first), int(first) + int(n_tables)), {}
    with Parallel(-1) as parallel:
        for name in names or CASES:
            found = parallel(delayed(quietly)(one_table, CASES[name], seed) for seed in seeds)
            columns[name] = pd.DataFrame(found).mean()
        show(pd.DataFrame(columns).sort_index().reset_index(names="check"), decimals=3)
        found = pd.DataFrame(parallel(delayed(quietly)(bias, seed) for seed in seeds))
        show(
            pd.DataFrame({"mean": found.mean(), "Monte Carlo SE": found.sem()}).reset_index(
                names="case"
            ),
            decimals=3,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
