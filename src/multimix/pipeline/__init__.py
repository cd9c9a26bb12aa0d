"""The config, the steps that the rules call, and publishing."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
# The workflow's files: inside an installed package, or at the top of a checkout.
PROJECT = PACKAGE / "project" if (PACKAGE / "project").is_dir() else PACKAGE.parents[1]
SNAKEFILE = str(PROJECT / "Snakefile")
