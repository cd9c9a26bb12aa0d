"""`multimix run`: the project's own workflow on one table, in a folder of its own."""

import json
import os
import re
import signal
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock, Timeout

from multimix.base import progress
from multimix.base.errors import DataError
from multimix.cli.folder import Folder
from multimix.cli.terminal import Terminal
from multimix.pipeline import PROJECT, SNAKEFILE, checksums, failures
from multimix.pipeline.plan import SUMMARIES, Plan
from multimix.pipeline.warm import warm_process

_PROGRESS = re.compile(r"(\d+) of (\d+) steps \(")
_RULE = re.compile(r"(?:local)?rule (\w+):")


def _targets(args: Namespace, plan: Plan) -> list[str]:
    """`release` puts every result in place, so only one that was deleted needs its own job."""
    if args.for_snakemake or plan.config["reproduction"]:
        return []
    targets = [f"work/{name}/{file}" for name in plan.datasets for file in SUMMARIES]
    had_run = all((args.out / target).exists() for target in targets)
    with chdir(args.out):
        if had_run and not all(Path(file).exists() for file in plan.published_files()):
            return []
    return targets + plan.staged_files()


def _command(args: Namespace, plan: Plan) -> list[str]:
    command = [
        sys.executable,
        "-P",
        "-m",
        "snakemake",
        *_targets(args, plan),
        "--snakefile",
        SNAKEFILE,
        "--nocolor",
    ]
    command += ["--workflow-profile", str(PROJECT / "profiles/default")]
    if args.slurm:
        command += ["--profile", str(PROJECT / "profiles/slurm")]
    if args.cores or not args.slurm:
        command += ["--cores", str(args.cores or "all")]
    if args.force:
        forced = {name: {"overwrite": "true"} for name in plan.datasets}
        command += ["--config", f"datasets={json.dumps(forced)}"]
    return command + args.for_snakemake


@contextmanager
def _holding(folder: Path) -> Iterator[None]:
    try:
        with FileLock(folder / "work/command.lock", timeout=0):
            yield
    except Timeout:
        raise DataError(f"Another run is using {str(folder)!r}. Wait for it to end.") from None


@contextmanager
def _passing_on_termination(process: "subprocess.Popen[str]") -> Iterator[None]:
    """Or Snakemake would go on alone, and hold the folder."""
    earlier = signal.signal(signal.SIGTERM, lambda *_: process.send_signal(signal.SIGINT))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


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
            _command(args, plan),
            cwd=args.out,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process,
        _passing_on_termination(process),
        terminal.progress() as advance,
    ):
        for line in process.stdout or ():
            log.write(line)
            log.flush()
            lines.append(line.rstrip())
            if args.verbose or (
                line.startswith(("multimix: compiling", "multimix: waiting", progress.PREFIX))
                and lines.count(lines[-1]) == 1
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


def execute(args: Namespace) -> None:
    if args.cores is not None and args.cores < 1:
        raise DataError("--cores must be at least 1.")
    folder, terminal = Folder(args), Terminal()
    folder.updated_config()  # refuse bad flags before anything is made
    folder.claim()
    with _holding(args.out), nullcontext() if args.slurm else warm_process():
        config = folder.updated_config()
        with chdir(args.out):
            plan = Plan(config)
            plan.require_tables()
        folder.save(config)
        checksums.discard_damaged((args.out / "work").rglob("[!.]*"))
        _follow(args, plan, terminal)
        for name in plan.datasets:
            results, choice = (
                args.out / plan.folder_of(name),
                args.out / "work" / name / "choice.json",
            )
            if not (results / "report.html").exists():  # a dry run
                continue
            terminal.choice(json.loads(choice.read_bytes()), results / "report.html")
