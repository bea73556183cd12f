"""Claims due tasks, runs their handlers and commits what they return."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import structlog
from sqlalchemy import Connection

from prowbot.db.database import Database
from prowbot.engine.queue import store
from prowbot.engine.queue.tasks import DeadLetter, NewTask, Outcome, Setback, Task, Timer
from prowbot.model.clock import Clock
from prowbot.model.errors import Unavailable

T = TypeVar("T")
log = structlog.get_logger()

POLL_SECONDS = 1.0  # for timers, and for work that another process queued
RENEW_SECONDS = 3.0


@dataclass(frozen=True)
class Pool:
    """A kind of work with a limit of its own, so that slow work cannot crowd out quick work."""

    name: str
    size: int
    handle: Callable[[Task], Awaitable[Outcome]]
    give_up: Callable[[Task, Setback], Awaitable[Outcome]] | None = None  # what else to do with a dead letter
    delayed: Callable[[Task, Setback], Sequence[NewTask]] | None = None  # what to queue when a task has to wait
    is_slow: bool = False  # its tasks can take hours, so stopping does not wait for them


class Runner:
    def __init__(self, database: Database, clock: Clock, owner: str, pools: Iterable[Pool]) -> None:
        self._database = database
        self._clock = clock
        self._owner = owner
        self._pools = {pool.name: pool for pool in pools}
        self._running: dict[str, dict[int, asyncio.Task[None]]] = {name: {} for name in self._pools}
        self._stirred: set[str] = set()  # pools that may have something to claim
        self._alarm = asyncio.Event()
        self._claiming = asyncio.Lock()
        self._is_stopping = False
        self._loops: list[asyncio.Task[None]] = []

    async def start(self, timers: Sequence[Timer] = ()) -> None:
        await self._database.write(lambda connection: store.set_timers(connection, timers))
        await self._release()
        self._loops = [asyncio.create_task(self._dispatch()), asyncio.create_task(self._renew_leases())]

    def wake(self, *pools: str) -> None:
        self._stirred.update(self._pools.keys() & pools)
        self._alarm.set()

    def resize(self, pool: str, size: int) -> None:
        """What is running carries on, even if it is more than `size`."""
        self._pools[pool] = replace(self._pools[pool], size=size)
        self.wake(pool)

    def wake_all(self) -> None:
        self.wake(*self._pools)

    async def idle(self, slow_work: bool = True) -> None:
        """Returns once nothing is running and nothing is due, or nothing but the work of slow pools."""
        pools = {name for name, pool in self._pools.items() if slow_work or not pool.is_slow}
        while True:
            await self._claim(poll=True)
            if not self._workers(pools) and not self._stirred:
                return
            while workers := self._workers(pools):
                await asyncio.wait(workers)

    async def stop(self, grace: float) -> None:
        """Works off what is due for up to `grace` seconds, then hands the rest back to the queue."""
        if not self._loops:
            return
        self._is_stopping = True
        with contextlib.suppress(TimeoutError, Unavailable):
            await asyncio.wait_for(self.idle(slow_work=False), grace)
        leftovers = [*self._loops, *self._workers(self._pools)]
        for leftover in leftovers:
            leftover.cancel()
        await asyncio.gather(*leftovers, return_exceptions=True)
        with contextlib.suppress(Unavailable):
            await self._release()

    def _workers(self, pools: Iterable[str]) -> list[asyncio.Task[None]]:
        return [worker for pool in pools for worker in self._running[pool].values()]

    async def _release(self) -> None:
        await self._database.write(lambda connection: store.release(connection, self._owner, self._clock.now()))

    async def _dispatch(self) -> None:
        next_poll = 0.0
        while True:
            self._alarm.clear()
            if poll := time.monotonic() >= next_poll:
                next_poll = time.monotonic() + POLL_SECONDS
            try:
                await self._claim(poll)
            except Exception as error:
                log.error("cannot take work from the queue", cause=str(error))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(next_poll - time.monotonic()):
                    await self._alarm.wait()

    async def _claim(self, poll: bool) -> None:
        async with self._claiming:
            if poll:
                await self._fire_timers()
                self._stirred.update(self._pools)
            stirred, self._stirred = self._stirred, set()
            busy = {
                name: list(self._running[name])
                for name in stirred
                if not (self._is_stopping and self._pools[name].is_slow)
            }
            room = {name: self._pools[name].size - len(running) for name, running in busy.items()}

            def claim(connection: Connection) -> list[Task]:
                return [
                    task
                    for name, most in room.items()
                    if most > 0
                    for task in store.claim(connection, name, most, self._owner, busy[name], self._clock.now())
                ]

            if any(room.values()):
                for task in await self._database.write(claim):
                    self._running[task.pool][task.id] = asyncio.create_task(self._work(task))

    async def _fire_timers(self) -> None:
        fired = store.TIMERS_AT_ONCE
        while fired == store.TIMERS_AT_ONCE:
            fired = await self._database.write(lambda connection: store.fire_timers(connection, self._clock.now()))

    async def _renew_leases(self) -> None:
        def renew(running: list[int]) -> Callable[[Connection], None]:
            return lambda connection: store.renew(connection, self._owner, running, self._clock.now())

        while True:
            await asyncio.sleep(RENEW_SECONDS)
            if running := [task for pool in self._running.values() for task in pool]:
                try:
                    await self._database.write(renew(running))
                except Exception as error:
                    log.error("cannot renew leases", cause=str(error))

    async def _work(self, task: Task) -> None:
        structlog.contextvars.clear_contextvars()
        structlog.contextvars.bind_contextvars(lane=task.lane)
        try:
            try:
                await self._finish(task, await self._pools[task.pool].handle(task))
            except Exception as error:
                await self._recover(task, error)
        except Exception:
            log.exception("cannot settle a task; it runs again when its lease ends")
        finally:
            del self._running[task.pool][task.id]
            self.wake(task.pool)

    async def _finish(self, task: Task, outcome: Outcome) -> None:
        if await self._commit(lambda connection: store.finish(connection, task, outcome, self._clock.now())):
            self.wake(*(new.pool for new in outcome.possible_tasks))
        else:
            log.warning("another process took this task over; our result is dropped")

    async def _recover(self, task: Task, error: Exception) -> None:
        now = self._clock.now()
        setback = Setback.after(error, attempts=task.claims, failures=task.failures, now=now)
        setback.log()
        if setback.retry_at:
            await self._postpone(task, setback)
            asyncio.get_running_loop().call_later((setback.retry_at - now).total_seconds(), self.wake, task.pool)
            return
        letter = DeadLetter(NewTask(task.pool, task.lane, task.payload), setback.cause)
        if give_up := self._pools[task.pool].give_up:
            try:
                await self._finish(task, replace(await give_up(task, setback), dead_letters=[letter]))
                return
            except Unavailable as outage:
                await self._recover(task, outage)
                return
            except Exception:
                log.exception("cannot tell anyone of a dead letter")
        await self._finish(task, Outcome(dead_letters=[letter]))

    async def _postpone(self, task: Task, setback: Setback) -> None:
        delayed = self._pools[task.pool].delayed
        notices = delayed(task, setback) if delayed else ()

        def postpone(connection: Connection) -> None:
            if store.postpone(connection, task, setback):
                store.enqueue(connection, notices, self._clock.now())

        await self._commit(postpone)
        self.wake(*(notice.pool for notice in notices))

    async def _commit(self, work: Callable[[Connection], T]) -> T:
        """Holds on to a result until the database is back. Fencing makes that safe however long it takes."""
        while True:
            try:
                return await self._database.write(work)
            except Unavailable as error:
                log.error("cannot record a result yet", cause=str(error))
                await asyncio.sleep(POLL_SECONDS)
