"""The `multimix` command's arguments. Nothing heavy is imported until they are parsed."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import multimix
from multimix.base.classic import NAMED_CELLS
from multimix.base.criteria import CRITERIA
from multimix.pipeline.failures import reporting_failures

_RUN_EXAMPLES = """\
examples:
  multimix run data.csv --out clusters
  multimix run trial.xlsx --out trial --id patient --label stage --missing -99 --inject
  multimix run data.csv --out fixed --k 3 --cell sbp,dbp --transform ap=log
  multimix run --out clusters        (again, after editing clusters/config.yaml)

Open report.html in the output folder. Running again redoes only what changed.
Options that take COLS take names or ranges, as in age,A1:O5, and can be repeated.
"""


def _counts(text: str) -> list[int]:
    try:
        spans = [[int(end) for end in span.split("-")] for span in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 3, 1-8 or 2,4,6") from None
    return sorted({k for span in spans for k in range(span[0], min(span[-1], 1000) + 1)})


def _names(text: str) -> list[str]:
    r"""A backslash keeps a comma inside a name."""
    return [name.replace("\0", ",").strip() for name in text.replace("\\,", "\0").split(",")]


def _assignment(text: str) -> list[str]:
    column, equals, value = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form COL=NAME")
    return [column, value]


def _reference(text: str) -> list[str]:
    if "=" not in text:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form COL=LEVEL")
    return text.split("=", 1)


def _ordering(text: str) -> list[Any]:
    column, equals, levels = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form COL=LOWEST,...,HIGHEST")
    return [column, _names(levels)]


_COLUMNS: dict[str, Any] = {"action": "extend", "type": _names, "metavar": "COLS"}
_SWITCH: dict[str, Any] = {"action": "store_true", "default": None}


def _add_analyses(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("after the clusters, which these leave alone").add_argument
    add("--outcomes", **_COLUMNS, help="compare between clusters")
    add("--outcomes-by", metavar="COL", help="within each group of this column")
    add("--time", metavar="COL", help="a time to event, for survival curves and hazard ratios")
    add("--event", metavar="COL[=VALUE]", help="whether it ended in the event, such as status=2")
    add("--treatment", metavar="COL", help="estimate its effect within each cluster")
    add("--outcome-covariates", **_COLUMNS, help="adjust outcomes and hazard ratios for these")
    add("--predictors", **_COLUMNS, help="estimate their odds ratios for membership")
    add(
        "--reference",
        action="append",
        type=_reference,
        metavar="COL=LEVEL",
        help="of a predictor or the treatment",
    )
    add("--reference-cluster", type=int, metavar="K", help="default: 0")


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "reading the file (found by itself unless ambiguous)"
    ).add_argument
    add(
        "--missing",
        action="extend",
        nargs="+",
        metavar="CODE",
        help="more codes for a missing value, such as -99, or q1:q5=9 for some columns",
    )
    add(
        "--real",
        action="extend",
        nargs="+",
        metavar="CODE",
        help="answers that only look like such codes, such as 99 or country=NA",
    )
    add("--sep", help="the field separator, 'tab' or 'space'")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", help="if not UTF-8, such as cp1252 or utf-16")
    add(
        "--header-row",
        type=int,
        metavar="N",
        help="the row with the column names; 0 if there is none",
    )
    add("--sheet", help="the sheet of a workbook")


def _add_run(commands: Any) -> None:
    run = commands.add_parser(
        "run",
        help="cluster a table and write a report",
        description="Choose and fit a model, assign, impute and discretize, and write a report.",
        epilog=_RUN_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = run.add_argument
    add(
        "table",
        nargs="?",
        type=Path,
        metavar="TABLE",
        help="delimited text, Excel, Parquet, SPSS, Stata or SAS",
    )
    add(
        "--out",
        required=True,
        type=Path,
        metavar="DIR",
        help="a new folder, or one that this command made",
    )
    add("--cores", type=int, metavar="N", help="default: all")
    add("--force", action="store_true", help="replace results that were edited or are not ours")
    add("--slurm", action="store_true", help="submit the jobs to a Slurm cluster")
    add("--verbose", action="store_true", help="show Snakemake's log")
    add = run.add_argument_group("columns").add_argument
    add("--id", metavar="COL", help="names the rows; kept as written")
    add("--label", metavar="COL", help="a known class, hidden from the model; adds validation")
    add("--keep", **_COLUMNS, help="cluster on these columns alone")
    add("--drop", **_COLUMNS, help="leave out of the model")
    add("--categorical", **_COLUMNS, help="treat as categories with no order")
    add("--continuous", **_COLUMNS, help="treat as measurements")
    add("--ordinal", **_COLUMNS, help="treat as ordered categories")
    add(
        "--order",
        action="append",
        type=_ordering,
        metavar="COL=LEVELS",
        help="the levels of an ordered column, lowest first, such as pain=none,mild,severe",
    )
    add(
        "--transform",
        action="append",
        type=_assignment,
        metavar="COL=NAME",
        help="none, sqrt, log or log1p",
    )
    add(
        "--family",
        action="append",
        type=_assignment,
        metavar="COL=NAME",
        help="such as visits=poisson for counts",
    )
    add("--adjust-for", **_COLUMNS, help="take their effects out of the columns, such as site,age")
    add(
        "--covariates",
        **_COLUMNS,
        help="predict membership within the fit, which moves the clusters",
    )
    add("--weights", metavar="COL", help="row weights; needs --weight-kind")
    add("--weight-kind", choices=["frequency", "sampling"])
    add("--strata", metavar="COL", help="a survey's strata")
    add("--psu", metavar="COL", help="its primary sampling units")
    add = run.add_argument_group("the model").add_argument
    add(
        "-k",
        "--k",
        type=_counts,
        help="numbers of clusters to allow, such as 1-8 (default: 1-6); 3 gives three, or segments",
    )
    add(
        "--cells",
        choices=["search", *NAMED_CELLS],
        metavar="NAME",
        help="search (default), independent, full, classes for latent classes, or for latent "
        "profiles profiles-V-C, with variances equal or varying, and covariances those or zero",
    )
    add(
        "--cell",
        action="append",
        type=_names,
        metavar="COLS",
        help="one cell, by hand; repeat for more",
    )
    add("--criterion", choices=CRITERIA, help="default: bic")
    add(
        "--total-bins",
        type=int,
        metavar="N",
        help="bins over all continuous columns (default: chosen)",
    )
    add("--seed", type=int, help="default: 0")
    _add_analyses(run)
    add = run.add_argument_group("for the paper and the clinic").add_argument
    add("--names", type=_names, metavar="A,B", help="of clusters 0, 1 and so on; refits nothing")
    add("--cluster-order", type=_names, metavar="A,B", help="of showing, by number or by name")
    add("--describe", **_COLUMNS, help="the columns outside the model that Table 1 shows")
    add(
        "--short-form",
        type=int,
        nargs="?",
        const=0,
        metavar="N",
        help="a points table on the fewest columns, or on N, and a page that scores one person",
    )
    add = run.add_argument_group("further studies").add_argument
    add("--enumerate", **_SWITCH, help="fit the chosen structure with each K, and save each model")
    add("--replicate-in", type=Path, metavar="TABLE", help="try the model in a second cohort")
    add("--replicate-by", metavar="COL", help="or in each group of this column")
    add("--sensitivity", **_SWITCH, help="ask what changes if values are not missing at random")
    add("--shift-columns", **_COLUMNS, help="in that, shift these columns alone")
    add(
        "--inject",
        **_SWITCH,
        help="delete 10%% to 30%% of values, and measure the cost",
    )
    add("--inject-not-at-random", **_SWITCH, help="the same, deleting high values more often")
    add("--bootstrap", type=int, metavar="N", help="replicates for bootstrap intervals")
    add("--lrt", type=int, metavar="N", help="replicates for the likelihood-ratio test of each K")
    add("--stability", type=int, metavar="N", help="resamples for the clusters' stability")
    add("--imputations", type=int, metavar="N", help="completed copies, for multiple imputation")
    _add_reading(run)
    run.epilog += "Arguments after -- go to Snakemake.\n"


def _add_predict(commands: Any) -> None:
    about = "assign new rows to a saved model's clusters"
    predict = commands.add_parser(
        "predict", help=about, description=f"{about.capitalize()}. Columns are matched by name."
    )
    add = predict.add_argument
    add("model", type=Path, metavar="MODEL", help="a model.json")
    add("table", type=Path, metavar="TABLE")
    add(
        "--out",
        type=Path,
        metavar="FILE",
        help=".csv, .csv.gz, .tsv, .xlsx or .parquet (default: CSV on standard output)",
    )
    add("--force", action="store_true", help="replace a file that holds something else")
    add("--allow-absent", action="store_true", help="count absent columns as missing")
    add("--allow-unlikely", action="store_true", help="score a table that the model cannot explain")
    add(
        "--id",
        metavar="COL",
        help="keep only this column (default: all that the model does not use)",
    )
    add(
        "--impute",
        action="store_true",
        help="add the modelled columns, with missing values filled in",
    )
    add(
        "--discretize",
        action="store_true",
        help="add the modelled columns, with continuous ones as codes",
    )
    _add_reading(predict)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="multimix",
        description="Cluster a table with numbers, categories and missing values.",
        epilog="Start with: multimix run data.csv --out clusters",
    )
    parser.add_argument("--version", action="version", version=f"multimix {multimix.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    _add_run(commands)
    _add_predict(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    cut = words.index("--") if "--" in words else len(words)
    args = build_parser().parse_args(
        words[:cut], argparse.Namespace(for_snakemake=words[cut + 1 :])
    )
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a column's name may not fit the terminal
    with reporting_failures():
        import_module(f"multimix.cli.{args.command}").execute(args)
