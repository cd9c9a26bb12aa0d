"""The config, and what the Snakefile reruns."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml
from conftest import FIXTURES, ROOT

from multimix import DataError
from multimix.datasets import make_children
from multimix.pipeline import config as configuration
from multimix.pipeline.fingerprint import files_of
from multimix.pipeline.plan import Plan
from multimix.pipeline.schema import SECTIONS
from multimix.pipeline.steps import check

SMALL = {
    "datasets": {
        "kids": {
            "generate": {"n_per_sex": 100, "seed": 1},
            "label": "sex",
            "selection": {"cells": "full"},
        }
    },
    "selection": {"n_components": [1, 2], "jobs": 1},
    "missingness": {"rates": [0.2], "replicates": 2, "depends_on": "height"},
    "validation": {"protocols": ["observed"], "folds": 2, "trees": 5},
}


def snakemake(folder, *arguments, snakefile=ROOT / "Snakefile"):
    command = [
        sys.executable,
        "-m",
        "snakemake",
        "--snakefile",
        snakefile,
        "--cores",
        "2",
        *arguments,
    ]
    return subprocess.run(
        command, cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def planned(folder, *arguments, **options):
    result = snakemake(folder, "--dry-run", *arguments, **options)
    assert result.returncode == 0, result.stdout
    return set(re.findall(r"^(?:local)?rule (\w+):", result.stdout, re.MULTILINE)) - {"all"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "config.yaml").write_text(yaml.safe_dump(SMALL))
    result = snakemake(folder)
    assert result.returncode == 0, result.stdout
    return folder


def test_a_second_run_does_nothing(project):
    assert planned(project) == set()


@pytest.mark.parametrize(
    ("change", "rules"),
    [
        ("validation={folds: 3}", {"validate", "ttest", "report"}),
        ("validation={alpha: 0.01}", {"ttest", "report"}),
        ("missingness={replicates: 3}", {"inject", "missingness", "report"}),
        ("discretize={method: quantile}", {"discretize", "report"}),
    ],
)
def test_a_changed_parameter_reruns_only_what_it_affects(project, change, rules):
    found = planned(project, "--config", change)
    assert {rule for rule in found if not rule.startswith(("publish", "release"))} == rules
    assert "publish_kids_assignments" not in found


def test_a_value_that_moves_to_another_key_is_a_change(project):
    assert "validate" in planned(project, "--config", "validation={folds: 5, trees: 2}")


def test_steps_exchange_no_pickles(project):
    files = [path for path in (project / "work").rglob("[!.]*") if path.is_file()]
    assert {path.suffix for path in files} <= {
        *(".json", ".parquet", ".npz", ".csv", ".html", ".svg", ".log", ".lock", ".txt"),
        *(".docx", ".xlsx"),
    }


def test_a_config_file_given_outside_the_project_brings_no_other_data_sets(tmp_path):
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(SMALL))
    rules = planned(tmp_path, "--configfile", "mine.yaml")
    assert {rule.split("_")[1] for rule in rules if rule.startswith("publish")} == {"kids"}
    assert "publish_prostate_report" in planned(tmp_path)


def test_a_table_is_watched_by_its_content(tmp_path):
    config = {"datasets": {"t": {"path": "t.csv"}}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    table, target = tmp_path / "t.csv", "work/t/dataset.parquet"
    assert "There is no file 't.csv'" in snakemake(tmp_path, target).stdout
    make_children(20, 1).to_csv(table, index=False)
    assert snakemake(tmp_path, target).returncode == 0
    table.touch()
    assert planned(tmp_path, target) == set()
    make_children(20, 2).to_csv(table, index=False)
    os.utime(table, (0, 0))
    assert planned(tmp_path, target) == {"ingest"}


def test_the_manuals_module_runs_on_a_table_that_another_rule_makes(tmp_path):
    manual = (ROOT / "docs/module.md").read_text()
    snakefile = tmp_path / "Snakefile"
    snakefile.write_text(re.search(r"```snakemake\n(.*?)```", manual, re.DOTALL)[1])
    make_children(100).to_csv(tmp_path / "export.csv", index=False)
    # Older Snakemakes look for their default scheduler's solver on the PATH.
    result = snakemake(tmp_path, "--scheduler", "greedy", snakefile=snakefile)
    assert result.returncode == 0, result.stdout
    assigned = (tmp_path / "clustering/results/cohort/assignments.csv").read_text()
    assert len(assigned.splitlines()) == 201
    assert planned(tmp_path, snakefile=snakefile) == set()
    make_children(90).to_csv(tmp_path / "export.csv", index=False)
    assert {"clean", "multimix_ingest", "multimix_select"} <= planned(tmp_path, snakefile=snakefile)


def test_the_conda_environment_has_the_projects_bounds():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    environment = yaml.safe_load((ROOT / "workflow/envs/steps.yaml").read_text())
    *from_conda, from_pip = environment["dependencies"]
    in_environment = {name.replace("-base", "") for name in from_conda + from_pip["pip"]} - {"pip"}
    required = {f"python{declared['requires-python']}", *declared["dependencies"]}
    assert in_environment <= required
    not_in_steps = {re.match(r"\w+", package)[0] for package in required - in_environment}
    assert not_in_steps == {"filelock", "pydantic", "pyyaml", "rich", "snakemake"}


def test_a_fresh_clone_with_results_computes_everything(project, tmp_path):
    shutil.copytree(project / "results", tmp_path / "results")
    shutil.copy(project / "config.yaml", tmp_path)
    assert {"ingest", "select", "publish_kids_model"} <= planned(tmp_path)


def test_a_steps_fingerprint_covers_the_code_it_runs_and_no_other():
    def names(step):
        return {path.name for path in files_of(step)}

    assert {"passes.py", "poisson.py", "lanes.py", "climbing.py", "grid.py"} <= names("select")
    assert {"report.html", "style.py"} <= names("report")
    assert names("select").isdisjoint({"style.py", "classifiers.py", "ttests.py"})
    assert "passes.py" not in names("ingest") | names("ttest")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"validation": {"fold": 3}}, "unknown key 'validation.fold'. Did you mean 'folds'"),
        ({"missingness": {"rates": [1.5]}}, "missingness.rates.0: 1.5 should be less than"),
        ({"inference": {"lrt": True}}, "inference.lrt: True should be a number"),
        ({"selection": {"n_components": [2, 2]}}, "has an item twice"),
        ({"datasets": {"t": {"path": "t.csv", "read": {"x": 1}}}}, "keys here are sep, decimal"),
        ({"datasets": {"t": {"generate": {"seed": 1}}}}, "generate.n_per_sex' is required"),
        ({"datasets": {"t": {}}}, "datasets.t needs a `path`"),
        ({"selection": {"cells": "ful"}}, "selection.cells: 'ful' is not one of: search"),
        ({"datasets": {"t": {"lable": "y", "path": "t.csv"}}}, "datasets.t.lable"),
        ({"version": 2}, "format version 2"),
    ],
)
def test_a_bad_config_is_refused_by_name(change, message):
    with pytest.raises(DataError, match=message):
        Plan(SMALL | change)


def test_a_bad_config_stops_snakemake_before_any_job(tmp_path):
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(SMALL | {"sead": 1}))
    result = snakemake(tmp_path)
    assert result.returncode != 0
    assert "'sead'" in result.stdout
    assert not (tmp_path / "work").exists()


def test_text_from_yaml_or_the_command_line_takes_its_keys_type():
    given = {
        "datasets": {"off": "null", "t": {"path": "t.csv", "id": 2020, "selection": {"jobs": "3"}}},
        "selection": yaml.safe_load("{tol: 1e-6, n_components: ['2']}"),
        "discretize": {"total_bins": "null"},
    }
    config = configuration.complete(given)
    assert list(config["datasets"]) == ["t"]
    assert config["datasets"]["t"]["id"] == "2020"
    assert config["datasets"]["t"]["selection"] == {"jobs": 3}
    assert (config["selection"]["tol"], config["selection"]["n_components"]) == (1e-6, [2])
    assert config["discretize"]["total_bins"] is None


def test_the_projects_config_lists_every_parameter():
    config = yaml.safe_load((ROOT / "config.yaml").read_text())
    for name, section in SECTIONS.items():
        assert config[name].keys() == section.model_fields.keys()


def test_a_version_1_config_still_opens_whole():
    stored = yaml.safe_load((FIXTURES / "format-1/config.yaml").read_text())

    def kept(old, new):
        return (
            all(kept(value, new[key]) for key, value in old.items())
            if isinstance(old, dict)
            else old == new
        )

    assert kept(stored, configuration.complete(stored))


def test_a_version_1_config_still_finds_the_bundled_table(tmp_path, monkeypatch):
    stored = yaml.safe_load((FIXTURES / "format-1/config.yaml").read_text())
    monkeypatch.chdir(tmp_path)
    assert (ROOT / "src/multimix/datasets/prostate.csv").samefile(
        Plan(stored).datasets["prostate"]["path"]
    )


def test_a_missed_published_figure_fails_the_check(tmp_path):
    (tmp_path / "r.csv").write_text("study,quantity,ok\nprostate,K,true\nchildren,t,false\n")
    with pytest.raises(ValueError, match="children, t"):
        check.run(reproduction=tmp_path / "r.csv", passed=tmp_path / "ok")
