"""The `prowbot` command in a process of its own, forked from one that has done the imports, which take seconds."""

import asyncio
import multiprocessing
import os
import signal
import socket

from prowbot.cli import main

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["prowbot.cli", "prowbot.server", "alembic.command", "github", "psycopg"])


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
        return cls(process, *await asyncio.open_connection(sock=ours))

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
        self._writer.close()
        await asyncio.to_thread(self._process.join)
        return None, said


def _run(arguments, environment, stderr):
    with stderr:
        os.dup2(stderr.fileno(), 2)
    os.environ.clear()
    os.environ.update(environment)
    main(arguments, prog_name="prowbot")
