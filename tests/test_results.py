"""The output folder: whose files they are, interruptions, and what they give away."""

import itertools
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from multimix import Multimix, read_table, select_model
from multimix.base.errors import DataError
from multimix.cli.main import main
from multimix.model.profiles import profiles
from multimix.pipeline import slurm
from multimix.pipeline.results import Results
from multimix.selection.thin_means import without_thin_means

OLD = ["report.html", "a.csv", "old.csv", "figures/a.svg"]
NEW = ["report.html", "a.csv", "new.csv", "figures/a.svg"]


def release(tmp_path, text, names, overwrite=False):
    (tmp_path / text).write_text(text)
    Results(tmp_path / "out").replace(dict.fromkeys(names, tmp_path / text), overwrite, None)


def shown(folder):
    files = [path for path in folder.rglob("[!.]*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def release_killed_at(step, tmp_path):
    """In a child that dies, with no clean-up, before its `step`th change. True if it finished."""
    if (child := os.fork()) == 0:
        steps = itertools.count()

        def dying(call):
            return lambda *a, **k: os._exit(9) if next(steps) == step else call(*a, **k)

        os.unlink, os.replace, os.chmod = map(dying, (os.unlink, os.replace, os.chmod))
        shutil.copyfile = dying(shutil.copyfile)
        try:
            release(tmp_path, "new", NEW)
        finally:
            os._exit(0)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_step_leaves_one_runs_files_and_the_next_run_finishes(tmp_path):
    out = tmp_path / "out"
    for step in itertools.count():
        release(tmp_path, "old", OLD)
        (out / "a.csv").chmod(0o600)
        finished, found = release_killed_at(step, tmp_path), shown(out)
        assert len(set(found.values())) <= 1
        assert "report.html" not in found or len(found) == 4
        release(tmp_path, "new", NEW)
        assert shown(out) == dict.fromkeys(NEW, "new")
        assert (out / "a.csv").stat().st_mode & 0o777 == 0o600
        if finished:
            break
    assert step > 12


def test_other_peoples_files_stay_unless_forced(tmp_path):
    release(tmp_path, "old", OLD)
    for name in ("new.csv", "old.csv", "figures/mine.svg"):
        (tmp_path / "out" / name).write_text("mine")
    before = shown(tmp_path / "out")
    with pytest.raises(DataError, match=r"'new\.csv'.*--force"):
        release(tmp_path, "new", NEW)
    assert shown(tmp_path / "out") == before
    release(tmp_path, "new", NEW, overwrite=True)
    mine = dict.fromkeys(["old.csv", "figures/mine.svg"], "mine")
    assert shown(tmp_path / "out") == dict.fromkeys(NEW, "new") | mine


def test_a_restart_waits_for_its_own_slurm_jobs_only(tmp_path, monkeypatch, capsys):
    queue, script = tmp_path / "queue", tmp_path / "squeue"
    queue.write_text(f"1|rule_select|{tmp_path}\n")
    script.write_text(f"#!/bin/sh\ncat {queue}; echo '2|rule_select|/'; echo '3|shell|{tmp_path}'")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(slurm.time, "sleep", lambda _: queue.write_text(""))
    monkeypatch.chdir(tmp_path)
    slurm.wait_for_earlier_jobs()
    assert (queue.read_text(), capsys.readouterr().err[-10:]) == ("", "scancel 1\n")


def staff(n=400):
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=n)
    table = pd.DataFrame(rng.normal(50 + 15 * group, 5, (3, n)).T.round(3), columns=list("abc"))
    table["grade"] = np.where(np.arange(n) == 7, "chief", rng.choice(["junior", "senior"], n))
    table["salary"] = (rng.normal(40_000 + 9000 * (table.grade == "senior"), 3000)).round(2)
    table["bonus"] = np.where(np.arange(n) == 7, 7341.5, rng.choice([0, 500.5, 1000], n))
    table.loc[7, "salary"] = 61_234.56
    return table.assign(who=[f"P{k:04d}x" for k in range(n)], site=rng.integers(1, 4, n), y=group)


def numbers_in(text):
    return np.array(re.findall(r"-?\d+\.\d+", text), float)


def test_a_searched_model_holds_no_single_rows_value(tmp_path):
    X = staff().loc[:, :"salary"]
    model = select_model(X, random_state=0, transforms={"a": "log"}).best_
    assert ["salary", "grade"] in model.cells_
    means = model.summary().query("column == 'salary' and parameter == 'mean'").estimate
    assert means.max() < 55_000
    model.save(tmp_path / "model.json")
    stored = numbers_in((tmp_path / "model.json").read_text())
    assert not np.isin(X.select_dtypes("number"), stored).any()


@pytest.mark.filterwarnings("ignore::multimix.MultimixWarning")
def test_a_column_seen_in_few_rows_gives_no_mean_of_them():
    table = staff()
    rare = table.index[table.y == 1][:3]
    X = table[["a", "b", "c"]].assign(lab=np.random.default_rng(1).normal(70, 5, len(table)))
    X.loc[table.y == 1, "lab"] = np.nan
    X.loc[rare, "lab"] = [80.1, 84.2, 88.3]
    model = Multimix(2, random_state=0).fit(X)
    assert profiles(model.mixture_).query("column == 'lab'")["mean"].max() > 83
    pooled = without_thin_means(model.mixture_, model.training_)
    assert profiles(pooled).query("column == 'lab'")["mean"].max() < 72
    found = select_model(X.assign(lab=X.lab[rare]), random_state=0).best_
    assert "lab" not in found.schema_.named


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """A run on a table with an empty row, which is kept inside the folder."""
    folder = tmp_path_factory.mktemp("run")
    (folder / ".multimix.json").touch()
    staff().reindex([0, 1, -1, *range(2, 400)]).to_csv(folder / "staff.csv", index=False)
    flags = ["--keep", "A:bonus", "--id", "who", "--covariates", "site", "--outcomes", "y"]
    flags += ["--categorical", "site", "--continuous", "y", "--imputations", "2"]
    main(["run", str(folder / "staff.csv"), "--out", str(folder), *flags])
    return folder


def test_an_empty_row_keeps_its_place_and_declared_kinds_reach_the_side_columns(out):
    who = pd.read_csv(out / "staff.csv").who
    for name in ("assignments", "imputed", "discretized"):
        assert pd.read_csv(out / f"{name}.csv").who.equals(who)
    assert len(pd.read_csv(out / "imputations.csv")) == 802
    assert "site = 2" in set(pd.read_csv(out / "parameters.csv").column)
    assert pd.read_csv(out / "outcomes.csv").level.isna().all()
    read = json.loads((out / "work/table/columns.json").read_text())["columns"]
    assert [c["set_aside"] for c in read[-2:]] == ["covariate, categorical", "outcome, continuous"]


def test_the_report_and_the_model_hold_no_id_or_extreme_value(out):
    page = re.sub(r'src="data:[^"]*"', "", (out / "report.html").read_text())
    shared, numbers = page + (out / "model.json").read_text(), staff().loc[:, :"salary"]
    assert not re.search(r"P\d{4}x|7,?341|61,?234", shared)
    ends = numbers.select_dtypes("number").agg(["min", "max"])
    assert not np.isin(ends, numbers_in(shared)).any()
    assert pd.read_csv(out / "unusual.csv").who[0] == "P0007x"


def test_a_copied_folder_reads_its_own_table_and_mends_itself(out, tmp_path):
    copy = Path(shutil.copytree(out, tmp_path / "copy"))
    staff(300).to_csv(copy / "staff.csv", index=False)
    shutil.rmtree(copy / "work")
    (copy / ".snakemake/backups/figures").mkdir(parents=True, exist_ok=True)
    main(["run", "--out", str(copy), "--imputations", "0"])
    assert len(pd.read_csv(copy / "assignments.csv")) == 300
    assert not (copy / "imputations.csv").exists()
    report = (copy / "report.html").read_bytes()
    for damaged in ("diagnostics.npz", "choice.json", "out/report.html"):
        (copy / "work/table" / damaged).write_text("{")
    (copy / "bins.csv").write_text("mine")
    with pytest.raises(SystemExit, match="--force"):
        main(["run", "--out", str(copy)])
    main(["run", "--out", str(copy), "--force"])
    assert (copy / "report.html").read_bytes() == report
    assert (copy / "bins.csv").read_text().startswith("column,")


def predict(out, tmp_path, table, *flags):
    table.to_csv(tmp_path / "new.csv", index=False)
    main(["predict", str(out / "model.json"), str(tmp_path / "new.csv"), *map(str, flags)])


@pytest.mark.parametrize(
    ("table", "message", "flag"),
    [
        (staff().assign(c=lambda own: own.c * 2.2), "in 'c', 100%", "--allow-unlikely"),
        (staff().assign(grade="J"), "in 'grade', 100%", "--allow-unlikely"),
        (staff().replace({"bonus": {7341.5: -999}}), "-999 in 'bonus'", "--real=-999"),
        (staff().drop(columns="b"), "no column 'b'", "--allow-absent"),
    ],
)
def test_predict_refuses_another_kind_of_table(out, tmp_path, table, message, flag):
    with pytest.raises(SystemExit, match=f"{message}.*{flag.partition('=')[0]}"):
        predict(out, tmp_path, table)
    predict(out, tmp_path, table, flag, "--out", tmp_path / "p.csv")
    assert pd.read_csv(tmp_path / "p.csv").typicality.between(0, 1).all()


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "xlsx", "parquet"])
def test_predict_writes_the_named_format_and_replaces_only_predictions(out, tmp_path, suffix):
    target, table = tmp_path / f"p.{suffix}", staff().assign(who="=1+1")
    target.write_text("mine")
    target.chmod(0o600)
    with pytest.raises(SystemExit, match="--force"):
        predict(out, tmp_path, table, "--out", target)
    predict(out, tmp_path, table.head(5), "--out", target, "--force")
    predict(out, tmp_path, table, "--out", target)
    found = read_table(target)
    assert found.cluster.tolist() == pd.read_csv(out / "assignments.csv").cluster.dropna().tolist()
    assert (set(found.who), target.stat().st_mode & 0o777) == ({"=1+1"}, 0o600)
