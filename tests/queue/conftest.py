import asyncio
from collections import defaultdict
from datetime import timedelta

import pytest

from prowbot.queue import Outcome, Pool, QueuedTask, Runner, store


class Hold:
    """A step that keeps its handler busy until it is released."""

    def __init__(self):
        self.outcome = Outcome()
        self._entered = asyncio.Event()
        self._released = asyncio.Event()

    async def __call__(self):
        self._entered.set()
        await self._released.wait()
        return self.outcome

    async def reached(self):
        await asyncio.wait_for(self._entered.wait(), 60)

    def release(self):
        self._released.set()


class Queue:
    """Runners on one database. A task's payload is its name, and "a1" goes in the lane "a"."""

    def __init__(self, database, clock):
        self.database = database
        self.clock = clock
        self.started = []
        self.script = defaultdict(list)  # for each attempt at a task: an error, an Outcome or a Hold
        self.runners = []

    def queued(self, name, background=False, pool="work"):
        return QueuedTask(pool, name[0], name, background)

    async def add(self, names, **options):
        tasks = [self.queued(name, **options) for name in names.split()]
        await self.database.write(lambda connection: store.enqueue(connection, tasks, self.clock.now()))

    def hold(self, name):
        self.script[name].append(hold := Hold())
        return hold

    async def start(self, owner="first", timers=(), size=4, handle=None, give_up=None):
        pools = [Pool(name, size, handle or self._handle, give_up) for name in ("work", "other")]
        runner = Runner(self.database, self.clock, owner, pools)
        self.runners.append(runner)
        await runner.start(timers)
        return runner

    async def wait(self, **duration):
        """Moves the clock, and lets the newest runner do what is due."""
        self.clock.advance(timedelta(**duration))
        await asyncio.wait_for(self.runners[-1].idle(), 60)

    async def _handle(self, task):
        self.started.append(task.payload)
        step = self.script[task.payload].pop(0) if self.script[task.payload] else Outcome()
        if isinstance(step, Exception):
            raise step
        return await step() if isinstance(step, Hold) else step


@pytest.fixture
async def queue(database, clock):
    queue = Queue(database, clock)
    yield queue
    for runner in queue.runners:
        await runner.stop(grace=0)
