"""`multimix run` and `multimix predict`, as a user calls them."""

import io
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import yaml
from browser import browsed, needs_chromium
from conftest import mixed_table
from filelock import FileLock

from multimix import Multimix, read_table
from multimix.cli.main import main

COMMAND = [sys.executable, "-m", "multimix"]
MARKUP, MONEY, SHELL = (
    "<script>alert(1)</script>",
    r"cost $\bad$ {x}",
    "a'; touch pwned; '$(touch pwned)",
)
FLAGS = [
    "--id",
    "ID",
    "--k",
    "1-3",
    "--missing",
    "-99",
    "--family",
    "n=poisson",
    "--outcomes",
    SHELL,
]
FLAGS += [
    "--covariates",
    "dose",
    "--bootstrap",
    "10",
    "--lrt",
    "4",
    "--stability",
    "4",
    "--imputations",
    "2",
]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    X, cluster = mixed_table(300)
    X = (
        X.rename(columns={"x": MARKUP, "y": MONEY})
        .replace({"g": {"yes": "=1+1"}})
        .fillna({"u": -99})
    )
    extra = {
        SHELL: cluster,
        "dose": np.random.default_rng(1).normal(cluster),
        "seen": "2020-01-05",
        "cluster": "old",
    }
    path = tmp_path_factory.mktemp("a folder {1}") / "my table.csv"
    X.assign(id=[f"{n:04d}" for n in range(len(X))], **extra).to_csv(
        path, sep=";", decimal=",", index=False
    )
    return path


def run(table, out, *flags):
    result = subprocess.run(
        [*COMMAND, "run", table, "--out", out, *FLAGS, *flags], text=True, capture_output=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def results(folder):
    files = [
        *folder.glob("*.csv"),
        *folder.glob("figures/*.svg"),
        folder / "model.json",
        folder / "report.html",
    ]
    return {path.name: path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def out(table):
    folder = table.with_name("my clusters")
    folder.with_suffix(".txt").write_text(run(table, folder, "--cores", "2"))
    return folder


def test_the_terminal_says_what_was_read_and_found(out):
    shown = out.with_suffix(".txt").read_text()
    for expected in (
        "Read 300 rows",
        "set aside: constant",
        "poisson",
        "Verdict: 2 separate groups",
        "Model: K = 2",
        str(out / "report.html"),
    ):
        assert expected in shown
    assert "Building DAG" not in shown


def test_every_row_is_in_the_outputs_in_order_with_its_id(out):
    for name in ("assignments", "imputed", "discretized"):
        frame = pd.read_csv(out / f"{name}.csv", dtype={"id": str})
        assert frame.id.tolist() == [f"{n:04d}" for n in range(300)]
        assert (frame.seen == "2020-01-05").all()
    assigned, imputed = pd.read_csv(out / "assignments.csv"), pd.read_csv(out / "imputed.csv")
    assert np.mean(assigned.cluster == assigned[SHELL]) > 0.95
    assert (assigned["cluster (input)"] == "old").all()
    assert imputed.notna().all(axis=None)
    assert imputed.u.min() > 0
    assert len(pd.read_csv(out / "imputations.csv")) == 600


def test_users_text_stays_text(out):
    assert "<script" not in (out / "report.html").read_text()
    assert set(pd.read_csv(out / "imputed.csv").g) == {"'=1+1", "no"}
    assert {MARKUP, MONEY} <= set(
        ElementTree.parse(out / "figures/separation.svg").getroot().itertext()
    )
    assert not list(out.parent.rglob("pwned"))


@needs_chromium
def test_the_report_opens_offline_in_chromium(out, tmp_path):
    probe = """<script>onload = () => {
        const fetched = performance.getEntriesByType("resource").filter(r => !/^data:/.test(r.name))
        document.title = [...document.images].map(i => i.naturalWidth > 0).join()
            + " fetched " + fetched.length
            + " overflows " + (document.documentElement.scrollWidth > innerWidth) }</script>"""
    dom = browsed((out / "report.html").read_text() + probe, tmp_path)
    n_figures = len(list(out.glob("figures/*.svg")))
    assert f"<title>{','.join(['true'] * n_figures)} fetched 0 overflows false</title>" in dom
    assert "The rows form 2 separate groups" in dom


def test_a_killed_run_resumes_and_one_core_gives_the_same_bytes(table, out):
    again = table.with_name("killed")
    with subprocess.Popen(
        [*COMMAND, "run", table, "--out", again, *FLAGS], start_new_session=True
    ) as process:
        while process.poll() is None and not (again / "work/table/model.json").exists():
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    assert not (again / "report.html").exists()
    run(table, again, "--cores", "1")
    assert results(again) == results(out)


def test_an_edit_redoes_only_what_changed_and_a_failure_leaves_the_results(table, out):
    copy = shutil.copytree(out, table.with_name("edited"))
    config = yaml.safe_load((copy / "config.yaml").read_text())
    config["discretize"]["method"] = "quantile"
    (copy / "config.yaml").write_text(yaml.safe_dump(config))
    (copy / "validation.csv").write_text("mine")
    untouched = (copy / "assignments.csv").stat().st_mtime_ns
    run(table, copy, "--imputations", "0")
    edited = results(copy)
    assert edited["validation.csv"] == b"mine"
    assert "imputations.csv" not in edited
    assert edited["discretized.csv"] != results(out)["discretized.csv"]
    assert (copy / "assignments.csv").stat().st_mtime_ns == untouched
    with pytest.raises(SystemExit, match="no column 'nothing'"):
        main(["run", "--out", str(copy), "--cell", "z,nothing"])
    assert results(copy) == edited


def test_another_name_for_python_or_a_stray_profile_changes_nothing(table, out, tmp_path):
    (tmp_path / "config.yaml").write_text("forceall: true\n")
    python = Path(sys.executable).with_name(f"python3.{sys.version_info.minor}")
    subprocess.run(
        [python, "-m", "multimix", "run", table, "--out", out, *FLAGS],
        env=os.environ | {"SNAKEMAKE_PROFILE": str(tmp_path)},
        check=True,
    )
    assert "Nothing to be done" in (out / "work/snakemake.log").read_text()


def test_a_foreign_or_busy_folder_is_left_alone(table, out, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(SystemExit, match="was not made by multimix"):
        main(["run", str(table), "--out", str(tmp_path)])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    with FileLock(out / "work/command.lock"), pytest.raises(SystemExit, match="Another run"):
        main(["run", str(table), "--out", str(out)])


def test_predict_repeats_the_runs_results(table, out, tmp_path):
    rows = read_table(table, missing=[-99])
    imputed = Multimix.load(out / "model.json").impute(rows, covariates=rows[["dose"]])
    for flag, expected in (
        ("--impute", imputed),
        ("--discretize", pd.read_csv(out / "discretized.csv")),
    ):
        main(
            [
                "predict",
                str(out / "model.json"),
                str(table),
                flag,
                "--out",
                str(tmp_path / "new.csv"),
            ]
        )
        found = pd.read_csv(tmp_path / "new.csv")
        pd.testing.assert_series_equal(found.u, expected.u)
        pd.testing.assert_series_equal(
            found.probability_0, pd.read_csv(out / "assignments.csv").probability_0
        )
    with pytest.raises(SystemExit, match="one of the inputs"):
        main(["predict", str(out / "model.json"), str(table), "--out", str(table)])


def test_predict_takes_one_reordered_row_with_an_unseen_level(table, out, tmp_path, capfd):
    row = pd.read_csv(table, sep=";", decimal=",").iloc[[5], ::-1].assign(a="middle", extra="<1")
    row.rename(columns=str.upper).to_csv(tmp_path / "row.csv", index=False)
    main(["predict", str(out / "model.json"), str(tmp_path / "row.csv")])
    printed = capfd.readouterr()
    assert pd.read_csv(io.StringIO(printed.out)).cluster.tolist() == [
        pd.read_csv(out / "assignments.csv").cluster[5]
    ]
    assert "1 value(s) with a level unseen in training ('middle')" in printed.err


def test_help_imports_nothing_heavy():
    code = (
        "import sys, multimix.cli.main; print({'numpy', 'pandas', 'snakemake'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], text=True, capture_output=True).stdout
        == "set()\n"
    )


def test_limits_orders_wild_values_and_segments_reach_the_outputs(tmp_path, capsys):
    rng = np.random.default_rng(0)
    z = 0.8 * rng.normal(size=(400, 1)) + 0.6 * rng.normal(size=(400, 4))
    table = pd.DataFrame(
        {
            "crp": np.where(z[:, 0] < -0.5, "<0.6", np.exp(z[:, 0]).round(2).astype(str)),
            "pain": np.array(["none", "mild", "severe"])[np.digitize(z[:, 1], [-0.5, 0.7])],
            "height": np.where(np.arange(400) == 9, 1750, 170 + 9 * z[:, 2]).round(1),
            "visits": rng.poisson(np.exp(z[:, 3])),
        }
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    flags = ["--k", "3", "--order", "pain=none,mild,severe"]
    main(["run", str(tmp_path / "t.csv"), "--out", str(tmp_path / "o"), *flags])
    shown = capsys.readouterr().out
    for expected in ("with limits", "ordinal", "Verdict: one population", "are segments"):
        assert expected in shown
    assert "the 3 clusters here are segments" in (tmp_path / "o/report.html").read_text()
    assert pd.read_csv(tmp_path / "o/wild.csv").to_numpy().tolist() == [[10, "height", 1750]]
    assert pd.read_csv(tmp_path / "o/imputed.csv").crp.eq("<0.6").equals(table.crp.eq("<0.6"))
    profile = pd.read_csv(tmp_path / "o/profiles.csv").query("column == 'pain'")
    assert list(profile.level.unique()) == ["none", "mild", "severe"]
