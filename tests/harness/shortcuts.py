"""Spares tests the work that a real bot does once in its life, against a power cut, or to stay responsive."""

import asyncio
import random
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from sqlalchemy import event

from prowbot.db.sqlite import Sqlite


class SharedStatements(dict):
    """SQLAlchemy begins each key with the engine's own dialect, so no engine would find what another has compiled."""

    def get(self, key):
        return super().get(key[1:])

    def __setitem__(self, key, compiled):
        super().__setitem__(key[1:], compiled)


STATEMENTS = SharedStatements()


@contextmanager
def quick_databases():
    """Only in this process. A real `prowbot serve` waits for the disk."""
    open_sqlite = Sqlite.__init__

    def open_quick(database, url):
        open_sqlite(database, url)
        database.engine.update_execution_options(compiled_cache=STATEMENTS)
        event.listen(database.engine, "connect", lambda driver, _: driver.execute("PRAGMA synchronous=OFF"))

    with patch.object(Sqlite, "__init__", open_quick):
        yield


class ThreadlessLoop(asyncio.SelectorEventLoop):
    """Runs what is meant for a thread on the loop itself, which saves many context switches.

    Other tasks get a random number of turns before and after the call, so concurrent work still ends in any order.
    A call that waits for the loop, such as a blocking request to the simulator, would hang.
    """

    def __init__(self):
        super().__init__()
        self._dice = random.Random(0)

    def run_in_executor(self, executor, function, *arguments):
        return self.create_task(self._call(function, arguments))

    async def _call(self, function, arguments):
        await self._let_others_run()
        result = function(*arguments)
        await self._let_others_run()
        return result

    async def _let_others_run(self):
        for _ in range(self._dice.choice([0, 0, 0, 0, 1, 1, 2, 8])):
            await asyncio.sleep(0)


@pytest.fixture
def late_start():
    """For a fixture that will configure the bot and start it. Until then it is not running."""


@pytest.fixture
def starts_bot(request):
    return "late_start" not in request.fixturenames or bool({"pull", "issue", "visitor"} & {*request.fixturenames})


@pytest.fixture(autouse=True)
def quick_sqlite():
    with quick_databases():
        yield
