"""The `prowbot` command in a process of its own, forked from one that has done the imports, which take seconds."""

import asyncio
import multiprocessing
import os
import signal
import socket
import sys
from subprocess import PIPE

import pytest

from prowbot.cli import main

LINE_BYTES = 1 << 20
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["prowbot.cli", "prowbot.server", "alembic.command", "github", "psycopg", "pytest"])


class Forked:
    """Stands in for an `asyncio.subprocess.Process` whose standard error is a pipe."""

    def __init__(self, process, stderr, writer):
        self.stderr = stderr
        self._process = process
        self._writer = writer

    @classmethod
    async def start(cls, arguments, environment):
        ours, theirs = socket.socketpair()
        with theirs:
            process = FORKS.Process(target=_run, args=(arguments, environment, theirs), daemon=True)
            await asyncio.to_thread(process.start)
        return cls(process, *await asyncio.open_connection(sock=ours, limit=LINE_BYTES))

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self._process.kill()

    async def communicate(self):
        said = await self.stderr.read()
        await self.wait()
        return None, said

    async def wait(self):
        await asyncio.to_thread(self._process.join)
        self._writer.close()


@pytest.fixture
def launch(request):
    """Starts `prowbot` with these arguments and this environment."""
    return _in_new_interpreter if request.node.get_closest_marker("new_interpreter") else Forked.start


async def _in_new_interpreter(arguments, environment):
    command = [sys.executable, "-m", "prowbot", *arguments]
    return await asyncio.create_subprocess_exec(*command, env=environment, stderr=PIPE, limit=LINE_BYTES)


def _run(arguments, environment, stderr):
    with stderr:
        os.dup2(stderr.fileno(), 2)
    os.environ.clear()
    os.environ.update(environment)
    main(arguments, prog_name="prowbot")
