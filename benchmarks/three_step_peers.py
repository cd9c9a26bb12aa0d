"""Three-step estimates beside StepMix's, and design-based errors beside those of R's survey.

It needs Rscript on the PATH, with the survey and survival packages.
"""

import io
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from stepmix.stepmix import StepMix
from surveys import CASES, Survey
from timing import show

from multimix import Multimix
from multimix.inference import ThreeStep


def against_stepmix():
    rng, n = np.random.default_rng(0), 2000
    dose = rng.normal(size=n)
    truth = rng.logistic(0.7 * dose - 0.6) > 0
    X, outcome = rng.normal(1.2 * truth[:, None], size=(n, 4)), rng.normal(truth)
    steps = ThreeStep(Multimix(2, random_state=0, tol=1e-13).fit(X), X)
    options = {
        "measurement": "gaussian_diag",
        "n_steps": 3,
        "assignment": "modal",
        "abs_tol": 1e-13,
    }
    options |= {"max_iter": 5000, "random_state": 0, "verbose": 0, "progress_bar": 0}
    means = StepMix(2, structural="gaussian_unit", correction="BCH", **options).fit(
        X, outcome[:, None]
    )
    logit = StepMix(
        2,
        structural="covariate",
        structural_params={"method": "newton-raphson", "intercept": True, "lr": 1.0},
        correction="ML",
        **options,
    ).fit(X, dose[:, None])
    slope = abs(np.diff(logit.get_parameters()["structural"]["beta"][:, 1]).item())
    rows = [
        (
            "BCH difference in means",
            steps.contrasts(outcome).estimate[0],
            np.ptp(means.get_parameters()["structural"]["means"]),
        ),
        (
            "log odds ratio, no prior",
            np.log(steps.predictors(dose, prior_sd=np.inf).odds_ratio[0]),
            slope,
        ),
        ("log odds ratio, default", np.log(steps.predictors(dose).odds_ratio[0]), slope),
    ]
    show(pd.DataFrame(rows, columns=["estimate", "multimix", "StepMix"]), decimals=5)


def against_survey():
    """The clusters lie far apart, so that R can take them as known."""
    survey = Survey(CASES["units"]._replace(shares=(0.65, 0.35)), 0)
    rng, n = survey.rng, survey.case.n_rows
    age = rng.normal(size=n)
    cluster = survey.clusters(np.outer(age, [0, 0.5]))
    times, ends = (
        -np.log(survey.uniform()) / np.exp(0.5 * cluster + 0.3 * age),
        rng.uniform(0, 3, n),
    )
    rows = pd.DataFrame(survey.design).assign(
        cluster=cluster, age=age, x=rng.normal(40.0 * cluster)
    )
    rows = rows.assign(
        y=survey.uniform() + cluster + age, time=np.minimum(times, ends), event=1 * (times <= ends)
    )
    model = Multimix(2, random_state=0, weight_kind="sampling").fit(rows[["x"]], **survey.design)
    steps, summary = ThreeStep(model, rows[["x"]]), model.summary()
    ours = {
        "cluster weight": summary.iloc[1],
        "fitted mean": summary.query("parameter == 'mean'").iloc[1],
        "outcome mean": steps.outcomes(rows.y).iloc[1],
        "outcome share": steps.outcomes(rows.event).iloc[3],
        "adjusted difference": steps.contrasts(rows.y, adjust_for=age).iloc[0],
    }
    pairs = {name: (row.estimate, row.se) for name, row in ours.items()}
    hazard, odds = (
        steps.contrasts(time=rows.time, event=rows.event, adjust_for=age),
        steps.predictors(age, prior_sd=np.inf),
    )
    pairs |= {
        "log hazard ratio": (np.log(hazard.estimate[0]), hazard.se[0]),
        "log odds ratio": (np.log(odds.odds_ratio[0]), odds.se[0]),
    }
    script = ["Rscript", Path(__file__).with_name("survey.R")]
    printed = subprocess.run(
        script, input=rows.to_csv(index=False), text=True, stdout=subprocess.PIPE, check=True
    ).stdout
    table = pd.DataFrame(pairs, ["multimix", "SE"]).T.reset_index(names="estimate")
    show(table.join(pd.read_csv(io.StringIO(printed), names=["survey", "its SE"])), decimals=5)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        against_stepmix()
        against_survey()
