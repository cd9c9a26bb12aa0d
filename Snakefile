"""ingest → select → fit → inject → discretize → validate → t-test → report, for each data set."""

from pathlib import Path

from snakemake.utils import min_version

from multimix.pipeline.plan import Plan

min_version("9.10")


configfile: "config.yaml" if Path("config.yaml").exists() else Path(workflow.basedir, "config.yaml")


plan = Plan.checked(config)


include: "workflow/rules/common.smk"
include: "workflow/rules/model.smk"
include: "workflow/rules/inference.smk"
include: "workflow/rules/validation.smk"
include: "workflow/rules/report.smk"


# It asks for the untracked files too, so that a fresh clone computes everything once.
rule all:
    default_target: True
    input:
        plan.staged_files(),
        plan.published_files(),
        plan.checks(),


rule models:
    input:
        expand("work/{dataset}/selection.pkl", dataset=plan.datasets),


rule ttests:
    input:
        [file for file in plan.staged_files() if file.endswith("ttests.csv")],


rule check:
    input:
        "work/reproduction.csv",
        "work/reproduction.ok",
