"""Open a page in Chromium."""

import os
import shutil
import subprocess

import pytest

needs_chromium = pytest.mark.skipif(
    not shutil.which("chromium"), reason="needs chromium on the PATH"
)
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
FLAGS += ["--disable-background-networking", "--disable-component-update", "--window-size=1000,800"]
FLAGS += ["--no-sandbox"] * (os.geteuid() == 0)


def browsed(html, folder):
    """The page's markup after its scripts have run."""
    page = folder / "browsed.html"
    page.write_text(html)
    command = [
        "chromium",
        *FLAGS,
        f"--user-data-dir={folder / 'profile'}",
        "--dump-dom",
        page.as_uri(),
    ]
    return subprocess.run(command, text=True, capture_output=True, timeout=120).stdout
