"""Compile a kernel on first use, and keep the result on disk."""

import hashlib
import os
import signal
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.registry import cpu_target

from multimix.kernels.buffers import CHECKED, OPTIONS

_KERNELS = Path(__file__).parent
_LOCK = threading.RLock()
_KNOWN: list["Kernel"] = []


class _Announcer(event.Listener):
    announced = False

    def on_start(self, _: event.Event) -> None:
        if not self.announced:
            self.announced = True
            print("multimix: compiling kernels for this machine (once)...", file=sys.stderr)

    def on_end(self, _: event.Event) -> None:
        pass


_ANNOUNCER = _Announcer()


@cache
def cache_key(folder: Path = _KERNELS) -> str:
    """A digest of the code here and in `folder`, and of the processor's name and features.

    Numba numbers a function's cache files without a lock. Two kinds of node that compile at once
    on a shared disk could claim the same file, and one would then load the other's instructions.
    """
    code = b"".join(
        path.read_bytes() for path in sorted({*_KERNELS.glob("*.py"), *folder.glob("*.py")})
    )
    processor = cpu_target.target_context.codegen().magic_tuple()
    return hashlib.sha256(code + repr((processor, CHECKED)).encode()).hexdigest()[:10]


class Kernel:
    """A function with one signature that runs without the GIL.

    It may call functions in its own folder and in this one. Numba's cache watches only the
    function's file, so `cache_key` goes into the cached name.
    """

    def __init__(self, function: Callable[..., Any], signature: Any, by_address: bool) -> None:
        self._function, self._signature, self._by_address = function, signature, by_address
        self._compiled: Any = None
        self.path = f"{function.__module__}.{function.__name__}"
        _KNOWN.append(self)

    def compiled(self) -> Any:
        if self._compiled is None:
            with _LOCK, event.install_listener("numba:run_pass", _ANNOUNCER):
                if self._compiled is None:
                    folder = Path(self._function.__code__.co_filename).parent
                    self._function.__qualname__ += "_" + cache_key(folder)
                    try:
                        self._compiled = self._compile(keep=True)
                    except (RuntimeError, OSError):  # no folder or no room for the cache
                        self._compiled = self._compile(keep=False)
        return self._compiled

    def _compile(self, keep: bool) -> Any:
        if self._by_address:
            return numba.cfunc(self._signature, cache=keep, **OPTIONS)(self._function)
        options = OPTIONS | {"nogil": True, "no_cfunc_wrapper": True}
        return numba.njit(self._signature, cache=keep, **options)(self._function)

    def __call__(self, *args: Any) -> Any:
        return self.compiled()(*args)


def kernel(*argument_types: Any) -> Callable[[Callable[..., Any]], Kernel]:
    """A kernel that Python calls."""
    return lambda function: Kernel(function, argument_types, by_address=False)


def load_kernels(without: tuple[str, ...], helped: bool) -> None:
    """Those of every imported module, unless their path holds one of these words.

    If they must be compiled and it is `helped`, a second process starts from the other end.
    """
    kernels, helper = [k for k in _KNOWN if not any(word in k.path for word in without)], None
    for known in kernels:
        known.compiled()
        if helped and _ANNOUNCER.announced and helper is None and (helper := os.fork()) == 0:
            try:
                for other in reversed(kernels):
                    other.compiled()
            finally:
                os._exit(0)
    if helper:  # it may be on a kernel that is done; Numba writes its files in one step
        os.kill(helper, signal.SIGKILL)
        os.waitpid(helper, 0)
