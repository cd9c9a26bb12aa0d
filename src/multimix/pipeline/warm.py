"""A process that imports the libraries and loads the kernels once, and forks for each local job.

A job's launcher sends it the job and waits. So the steps run as they would alone, a second or two
sooner. Remote jobs, conda jobs and other systems than Linux do without it.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ADDRESS = "MULTIMIX_WARM_PROCESS"


@contextmanager
def warm_process() -> Iterator[None]:
    """Within this block, jobs that inherit the environment find it."""
    # Only this user can enter the folder. A socket's path may have about 100 bytes.
    with tempfile.TemporaryDirectory() as folder:
        if sys.platform != "linux" or len(os.fsencode(folder)) > 90:
            yield
            return
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(f"{folder}/socket")
            listener.listen(256)
            command = [sys.executable, "-P", str(Path(__file__).with_name("launch.py"))]
            command += ["--serve", str(listener.fileno())]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])
        os.environ[ADDRESS] = f"{folder}/socket"
        with process:
            try:
                yield
            finally:
                os.environ.pop(ADDRESS, None)
                process.kill()


def _exit_when_closed(descriptor: int) -> None:
    """The other end closes when its process ends, however it ends."""

    def watch() -> None:
        with suppress(OSError):
            os.read(descriptor, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def serve(descriptor: int, preparing: Iterator[None], run: Callable[[list[str]], None]) -> None:
    """`preparing` is advanced before the first job, and again while each one runs."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a job ends with its launcher
    listener = socket.socket(fileno=descriptor)
    next(preparing)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection = listener.accept()[0]
        if os.fork() == 0:
            status = 1
            try:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                request, *streams = socket.recv_fds(connection, 1, 3)[1]
                _exit_when_closed(connection.fileno())
                for own, stream in enumerate(streams, 1):
                    os.dup2(stream, own)
                with open(request) as file:
                    folder, arguments = json.load(file)
                os.chdir(folder)
                run(arguments)
                status = 0
            except SystemExit as stop:
                print(stop.code, file=sys.stderr)
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stdout.flush()
                sys.stderr.flush()
                connection.send(bytes([status]))
                os._exit(0)
        connection.close()
        next(preparing, None)


def delegated(arguments: list[str]) -> int | None:
    """The job's exit status, or None if there is no warm process to run it."""
    if ADDRESS not in os.environ:
        return None
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection,
        tempfile.TemporaryFile("w+") as request,
    ):
        json.dump([os.getcwd(), arguments], request)
        request.seek(0)
        try:
            connection.connect(os.environ[ADDRESS])
            socket.send_fds(connection, [b"."], [request.fileno(), 1, 2])
            status = connection.recv(1)
        except OSError:
            return None
    return status[0] if status else 1  # it was killed, perhaps for want of memory
