"""The manual's Python examples run, its commands parse, and its links lead somewhere."""

import re
import shlex

import docx
import pandas as pd
import pytest
import yaml
from conftest import ROOT

from multimix.cli.main import build_parser, main
from multimix.datasets import load_prostate
from multimix.pipeline import config as configuration
from multimix.pipeline.schema import SECTIONS, Config, Entry

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("multimix ")]


@pages_with("python")
@pytest.mark.filterwarnings("ignore::multimix.MultimixWarning")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_prostate().to_csv("trial.csv", index=False)
    exec("".join(blocks(page, "python")), {})


def test_the_commands_for_your_own_data_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("trial.csv", "new.csv"):
        load_prostate().to_csv(name, index=False)
    for words in commands(ROOT / "docs/your-data.md"):
        main(words)
    assert (tmp_path / "assigned.csv").exists()


def test_the_worked_examples_reach_their_word_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs/examples.md"
    exec("".join(blocks(page, "python")), {})
    for words in commands(page):
        main(words)
    for folder, names in (
        ("trial", ["localized", "advanced"]),
        ("survey", ["doubtful", "middling", "favourable"]),
    ):
        heads = [
            cell.text for cell in docx.Document(f"{folder}/report.docx").tables[1].rows[0].cells
        ]
        assert [head.split()[0] for head in heads[3:-2]] == names
    trial, survey = (pd.read_csv(f"{folder}/table1.csv") for folder in ("trial", "survey"))
    assert (
        trial.query(
            "column == 'stage' and level == '4' and cluster_name == 'advanced'"
        ).share.item()
        > 0.9
    )
    assert pd.read_csv("trial/contrasts.csv").estimate.item() == pytest.approx(1.6, abs=0.05)
    means = survey.query("column == 'imueclt'").set_index("cluster_name")["mean"]
    assert means["doubtful"] < means["middling"] < means["favourable"]


@pages_with("sh")
def test_commands_parse(page):
    for words in commands(page):
        assert (
            build_parser()
            .parse_args(words[: words.index("--")] if "--" in words else words)
            .command
        )


@pages_with("yaml")
def test_configs_are_valid(page):
    for text in blocks(page, "yaml"):
        assert configuration.complete(yaml.safe_load(text))["datasets"]


def test_the_config_page_names_every_key():
    text = (ROOT / "docs/config.md").read_text()
    keys = [key for part in (Config, Entry, *SECTIONS.values()) for key in part.model_fields]
    assert [key for key in keys if f"`{key}`" not in text and key not in SECTIONS] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "results/README.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
