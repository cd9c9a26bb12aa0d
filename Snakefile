"""ingest → select → fit → inject → discretize → validate → t-test → report, for each data set."""

from pathlib import Path

from snakemake.utils import min_version

from multimix.pipeline import PROJECT
from multimix.pipeline.plan import SUMMARIES

min_version("9.10")


if Path("config.yaml").exists():

    configfile: "config.yaml"

elif "datasets" not in config:

    # The published studies, for a user who names no data set.
    configfile: PROJECT / "config.yaml"


include: "workflow/rules/common.smk"


# It asks for the untracked files too, so that a fresh clone computes everything once.
rule all:
    input:
        staged=plan.staged_files(),
        summaries=expand("work/{dataset}/{file}", dataset=plan.datasets, file=SUMMARIES),
        published=plan.published_files(),
        check=branch(plan.config["reproduction"], "work/reproduction.ok"),


rule models:
    input:
        models=expand("work/{dataset}/model.json", dataset=plan.datasets),


rule ttests:
    input:
        ttests=plan.staged_by_dataset("ttests.csv"),


rule check:
    input:
        reproduction="work/reproduction.csv",
        passed="work/reproduction.ok",


include: "workflow/rules/model.smk"
include: "workflow/rules/inference.smk"
include: "workflow/rules/analysis.smk"
include: "workflow/rules/validation.smk"
include: "workflow/rules/report.smk"
