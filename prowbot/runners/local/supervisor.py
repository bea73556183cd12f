"""A small program that runs one job and outlives every process of it. It imports nothing of prowbot's.

A byte on standard input asks the job to stop. The end of that input, which our death also brings, kills the job.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def main(command: list[str]) -> int:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # a daemon that detaches itself stays below us

    # When the whole service is stopped, we must go last, and the job's end must not pass for its own failure.
    terminated = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: terminated.set())

    # Our standard output takes the start script's reports, and our standard error is the log.
    job = subprocess.Popen(command, stdin=1, stdout=2, env={"PATH": os.environ["PATH"]}, start_new_session=True)
    threading.Thread(target=_obey, args=[job.pid], daemon=True).start()

    pid, status = os.wait()
    while pid != job.pid:
        pid, status = os.wait()
    job.returncode = os.waitstatus_to_exitcode(status)

    with suppress(ChildProcessError):
        while True:
            _kill(job.pid)
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass

    if terminated.is_set():
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
    return job.returncode if job.returncode >= 0 else 128 - job.returncode


def _obey(job: int) -> None:
    while os.read(0, 1):
        for pid, name in (_descendants() or {job: b""}).items():
            if name != b"bwrap":  # it would take the job down at once
                with suppress(OSError):
                    os.kill(pid, signal.SIGTERM)
    _kill(job)


def _kill(job: int) -> None:
    for pid in (-job, *_descendants()):
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def _descendants() -> dict[int, bytes]:
    """Their ids and names, parents first. Empty on a system without /proc."""
    children = defaultdict(list)
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            head, _, tail = (folder / "stat").read_bytes().rpartition(b")")
            children[int(tail.split()[1])].append((int(folder.name), head.partition(b"(")[2]))

    found = children.pop(os.getpid(), [])
    for pid, _ in found:
        found.extend(children.pop(pid, []))
    return dict(found)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
