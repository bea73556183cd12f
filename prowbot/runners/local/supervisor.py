"""A small program that runs one job and exits only after all its processes have. It imports nothing from prowbot.

A byte on standard input asks the job to stop. Closing that input, as happens when prowbot dies, kills the job. It
avoids `subprocess`, `pathlib` and the like, whose imports would double its start-up time, which delays every job.
"""

# ruff: noqa: PTH112, PTH123, PTH208

import _thread
import ctypes
import os
import signal
import sys

PR_SET_CHILD_SUBREAPER = 36
NOT_STARTED = 127


def main(lock: int, command: list[str]) -> int:
    """Run the command and return its exit code. The descriptor `lock` stays open here, and is closed in the job."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # adopt daemons that detach themselves

    # Delay SIGTERM until the job has ended, then die by it, so that stopping the service is not seen as a job failure.
    terminations = []
    signal.signal(signal.SIGTERM, lambda number, _: terminations.append(number))

    job = _start(command, lock)
    _thread.start_new_thread(_watch_stdin, (job,))

    pid, status = os.wait()
    while pid != job:
        pid, status = os.wait()
    _kill_remaining(job)

    if terminations:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _start(command: list[str], lock: int) -> int:
    """Fork and execute the command, and return its process id. Some builds of `posix_spawn` cannot start a session."""
    started, starting = os.pipe()
    if job := os.fork():
        os.close(starting)
        os.read(started, 1)
        return job

    try:
        os.setsid()
        os.close(lock)
        os.dup2(1, 0)  # the job's stdin is the supervisor's stdout, where the start script reports its steps
        os.dup2(2, 1)  # the job's stdout is the supervisor's stderr, which is the log
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvpe(command[0], command, {"PATH": os.environ["PATH"]})
    except OSError as error:
        os.write(2, os.fsencode(f"{command[0]}: {error.strerror}\n"))
    finally:
        os._exit(NOT_STARTED)


def _watch_stdin(job: int) -> None:
    while os.read(0, 1):
        for pid, name in (_descendants() or {job: b""}).items():
            if name != b"bwrap":  # ending bubblewrap would kill the job at once
                _send(pid, signal.SIGTERM)
    _kill(job)


def _kill_remaining(job: int) -> None:
    _send(-job, signal.SIGKILL)
    try:
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                _kill(job)
                os.wait()
    except ChildProcessError:
        return


def _kill(job: int) -> None:
    for pid in (-job, *_descendants()):
        _send(pid, signal.SIGKILL)


def _send(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except OSError:
        return


def _descendants() -> dict[int, bytes]:
    """Return the names of all descendant processes by id, parents first. The result is empty without /proc."""
    children: dict[int, list[tuple[int, bytes]]] = {}
    for entry in filter(str.isdecimal, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        try:
            with open(f"/proc/{entry}/stat", "rb") as stat:
                head, _, tail = stat.read().rpartition(b")")
            children.setdefault(int(tail.split()[1]), []).append((int(entry), head.partition(b"(")[2]))
        except (OSError, IndexError):
            continue

    found = children.pop(os.getpid(), [])
    for pid, _ in found:
        found.extend(children.pop(pid, []))
    return dict(found)


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2:]))
