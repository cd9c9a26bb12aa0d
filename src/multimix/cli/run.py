"""`multimix run`: the project's own workflow on one table, in a folder of its own."""

import filecmp
import json
import os
import re
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from multimix.base.errors import DataError
from multimix.cli.folder import Folder
from multimix.cli.terminal import Terminal
from multimix.pipeline import PROJECT, SNAKEFILE, failures
from multimix.pipeline.plan import OPTIONAL, Plan

_PROGRESS = re.compile(r"(\d+) of (\d+) steps \(")
_RULE = re.compile(r"(?:local)?rule (\w+):")


def _command(args: Namespace) -> list[str]:
    command = [
        sys.executable,
        "-P",
        "-m",
        "snakemake",
        "--snakefile",
        SNAKEFILE,
        "--nocolor",
    ]
    command += ["--workflow-profile", str(PROJECT / "profiles/default")]
    if args.slurm:
        command += ["--profile", str(PROJECT / "profiles/slurm")]
    if args.cores or not args.slurm:
        command += ["--cores", str(args.cores or "all")]
    return command + args.for_snakemake


@contextmanager
def _holding(folder: Path) -> Iterator[None]:
    try:
        with FileLock(folder / "work/command.lock", timeout=0):
            yield
    except Timeout:
        raise DataError(f"Another run is using {str(folder)!r}. Wait for it to end.") from None


def _follow(args: Namespace, plan: Plan, terminal: Terminal) -> None:
    """Run Snakemake, keep its log, and pass on what the user needs from it."""
    work, lines, unshown = args.out / "work", [], list(plan.datasets)
    # A profile that the user set for other workflows could send these jobs to a cluster.
    environment = {key: value for key, value in os.environ.items() if key != "SNAKEMAKE_PROFILE"}

    def show_columns() -> None:
        for name in [name for name in unshown if (work / name / "columns.json").exists()]:
            terminal.columns(json.loads((work / name / "columns.json").read_bytes()))
            unshown.remove(name)

    with (
        (work / "snakemake.log").open("w", encoding="utf-8") as log,
        subprocess.Popen(
            _command(args),
            cwd=args.out,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process,
        terminal.progress() as advance,
    ):
        for line in process.stdout or ():
            log.write(line)
            log.flush()
            lines.append(line.rstrip())
            if args.verbose or (
                line.startswith("multimix: compiling") and lines.count(lines[-1]) == 1
            ):
                terminal.say(lines[-1])
            if rule := _RULE.match(line):
                advance(description=rule[1].partition("_")[0])
            elif done := _PROGRESS.match(line):
                show_columns()
                advance(completed=int(done[1]), total=int(done[2]))
    if process.returncode:
        raise DataError(_cause(lines, work / "snakemake.log"))
    show_columns()


def _cause(lines: list[str], log: Path) -> str:
    if messages := [
        line.removeprefix(failures.PREFIX) for line in lines if line.startswith(failures.PREFIX)
    ]:
        return messages[0]
    tail = "\n".join(line[:200] for line in lines[-12:])
    return f"The workflow failed. Its log is {log}, and ends:\n{tail}"


def _remove_stale(out: Path, plan: Plan, name: str) -> None:
    """Results of studies that are now off. A file of that name that we did not write stays."""
    table = (out / (plan.datasets[name]["path"] or "")).resolve()
    for file in set(OPTIONAL) - set(plan.results_of(name)):
        result, staged = out / plan.folder_of(name) / file, out / "work" / name / "out" / file
        ours = result.is_file() and staged.is_file() and filecmp.cmp(result, staged, shallow=False)
        if ours and result.resolve() != table:
            result.unlink()


def execute(args: Namespace) -> None:
    if args.cores is not None and args.cores < 1:
        raise DataError("--cores must be at least 1.")
    folder, terminal = Folder(args), Terminal()
    folder.updated_config()  # refuse bad flags before anything is made
    folder.claim()
    with _holding(args.out):
        config = folder.updated_config()
        with chdir(args.out):
            plan = Plan(config)
            for name in plan.datasets:
                plan.require_table(name)
        folder.save(config)
        _follow(args, plan, terminal)
        for name in plan.datasets:
            results, choice = (
                args.out / plan.folder_of(name),
                args.out / "work" / name / "choice.json",
            )
            if not (results / "report.html").exists():  # a dry run
                continue
            _remove_stale(args.out, plan, name)
            terminal.choice(json.loads(choice.read_bytes()), results / "report.html")
