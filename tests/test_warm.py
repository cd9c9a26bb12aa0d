"""Jobs that are forked from the warm process."""

import json
import os
import subprocess
import sys
import time
from contextvars import copy_context
from pathlib import Path
from types import SimpleNamespace

import pytest

from multimix.base import progress
from multimix.pipeline import PACKAGE, warm

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def job(dataset):
    files = {"dataset": str(dataset), "model": "model.json", "imputed": "imputed.csv"}
    settings = {"seed": 0, "method": "auto", "is_searched": True}
    words = ["impute", "--files", json.dumps(files), "--settings", json.dumps(settings)]
    return [sys.executable, "-P", str(PACKAGE / "pipeline/launch.py"), *words]


def forked():
    """The processes that this one's children have started."""

    def children(process):
        return Path(f"/proc/{process}/task/{process}/children").read_text().split()

    return {grandchild for child in children(os.getpid()) for grandchild in children(child)}


def wait_until(condition):
    for _ in range(2400):
        if condition():
            return True
        time.sleep(0.05)
    return False


def test_a_job_fails_as_it_would_alone_and_ends_with_its_launcher(tmp_path):
    options = {"cwd": tmp_path, "capture_output": True, "text": True}
    alone, others = subprocess.run(job("absent.parquet"), **options), forked()
    with warm.warm_process():
        address, served = os.environ[warm.ADDRESS], subprocess.run(job("absent.parquet"), **options)
        assert (served.returncode, served.stderr) == (alone.returncode, alone.stderr)
        assert "absent.parquet" in served.stderr
        assert wait_until(lambda: forked() == others)
        os.mkfifo(tmp_path / "never written")
        with subprocess.Popen(job("never written"), cwd=tmp_path) as launcher:
            assert wait_until(lambda: forked() - others)
            launcher.kill()
        assert wait_until(lambda: forked() == others)
    assert warm.ADDRESS not in os.environ
    stale = subprocess.run(
        job("absent.parquet"), env=os.environ | {warm.ADDRESS: address}, **options
    )
    assert stale.stderr == alone.stderr


def test_a_long_job_logs_the_time_left(monkeypatch, capsys):
    clock = iter([0, 0, 5, 60])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))

    def search():
        progress.log_progress()
        with progress.task("searching", 10) as advance:
            advance(1)
            advance(1)

    copy_context().run(search)
    assert (
        capsys.readouterr().err == "multimix: still searching after 60 s; up to about 4 min more\n"
    )
