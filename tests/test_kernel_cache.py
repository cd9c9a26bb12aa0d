"""Compiled kernels are kept on disk, apart for each kind of processor."""

import os
import subprocess
import sys

PROGRAM = """
from numba import types
from multimix.kernels.caching import kernel

@kernel(types.int64)
def double(x):
    return 2 * x

assert double(2) == 4
"""


def test_each_kind_of_processor_has_its_own_cache_index(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def indexes_after(**processor):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | processor
        subprocess.run([sys.executable, tmp_path / "program.py"], env=environment, check=True)
        return len(list(tmp_path.rglob("*.nbi")))

    assert indexes_after() == 1
    assert indexes_after() == 1
    assert indexes_after(NUMBA_CPU_NAME="generic") == 2
    assert indexes_after(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="+sse3") == 3
