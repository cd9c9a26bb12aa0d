"""The analyses after the clusters, through the command."""

import numpy as np
import pandas as pd
import pytest
from test_three_step import trial

from multimix import Multimix
from multimix.cli.main import main
from multimix.inference import ThreeStep

FLAGS = """--keep x0:x2 -k 1-3 --cells profiles-varying-zero --adjust-for site --outcomes score
--time time --event status=2 --treatment arm --outcome-covariates age --predictors age
--reference-cluster 1 --weights w --weight-kind sampling --psu unit --sensitivity --lrt 3"""


def written(path, seed):
    X, rows = trial(400, 4.0, seed)
    rows[["x0", "x1", "x2"]] = np.where(np.eye(7, 3)[rows.index % 7], np.nan, X)
    rows = rows.assign(status=rows.pop("event") + 1, w=1 + rows.index % 3, unit=rows.index // 8)
    rows.to_csv(path, index=False)
    return rows


def test_the_command_gives_the_librarys_numbers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, _ = written("first.csv", 0), written("second.csv", 1)
    main(["run", "first.csv", "--out", "o", *FLAGS.split(), "--replicate-in", "second.csv"])
    steps = ThreeStep(Multimix.load("o/model.json"), rows, sample_weight=rows.w, psu=rows.unit)
    times = {"time": rows.time, "event": rows.status == 2, "adjust_for": rows.age}
    for name, expected in {
        "contrasts": steps.contrasts(rows.score, reference=1, **times),
        "effects": steps.treatment_effects(rows.arm, rows.score, **times),
        "predictors": steps.predictors(rows.age, reference=1),
    }.items():
        np.testing.assert_allclose(pd.read_csv(f"o/{name}.csv").lower, expected.lower, rtol=1e-3)
    np.testing.assert_allclose(
        pd.read_csv("o/bch_weights.csv").iloc[:, 1:], steps.weights(), atol=1e-6
    )
    assert pd.read_csv("o/enumeration.csv").bootstrap_p_value[1] == 0.25
    assert pd.read_csv("o/invariance.csv").p_value.min() > 0.001
    page = (tmp_path / "o/report.html").read_text()
    for heading in (
        "Time to event",
        "Does it replicate?",
        "not missing at random",
        "The effect of arm",
    ):
        assert heading in page
    main(["predict", "o/models/k2.json", "second.csv", "--out", "new.csv"])
    assert {"site", "probability_1"} <= set(pd.read_csv("new.csv"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--outcomes time", "looks like a censored time"),
        ("--time time --event status", "Give --event status=VALUE"),
        ("--time time", "both --time and --event"),
    ],
)
def test_a_time_is_never_averaged_or_read_by_guess(tmp_path, flags, message):
    written(tmp_path / "t.csv", 0)
    with pytest.raises(SystemExit, match=message):
        main(["run", str(tmp_path / "t.csv"), "--out", str(tmp_path / "o"), *flags.split()])
