"""Periodic work that every process does for itself. Work that only one replica should do uses a timer instead."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from functools import partial

import structlog
from sqlalchemy import Connection, select, update

from prowbot.db.statements import lock, upsert
from prowbot.db.tables import CacheRow
from prowbot.engine.services import Services
from prowbot.github import Quota
from prowbot.model.errors import Unavailable
from prowbot.model.stored import from_json, to_json
from prowbot.queue import store

log = structlog.get_logger()

_BUDGETS_KEY = "budgets"

Quotas = dict[str, Quota]

CLOCK_CHECK_SECONDS = 1.0
SAVE_EVERY = timedelta(seconds=10)
SMALLEST_STEP = timedelta(seconds=30)  # smaller steps back are ignored; well above SAVE_EVERY plus clock skew
OUTDATED = timedelta(days=2)  # longer than any cached read stays fresh

_CLOCK_KEY = "clock"


@asynccontextmanager
async def every(seconds: float, routine: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
    """Call `routine` at this interval until the block ends."""

    async def repeat() -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await routine()
            except Unavailable:
                continue  # the queue and /readyz report an outage
            except Exception:
                log.exception("a routine has failed, and will be tried again")

    repeating = asyncio.create_task(repeat())
    try:
        yield
    finally:
        repeating.cancel()
        await asyncio.wait([repeating])


class SharedBudgets:
    """Passes GitHub's rate limits between replicas, so that a replica which sends few requests knows them too."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._shared: Quotas = {}

    async def exchange(self) -> None:
        """Store the quotas that this process has seen since the last call, and load those that others have seen."""
        github, database = self._services.github, self._services.database
        current = github.budgets()
        if changed := {name: quota for name, quota in current.items() if quota != self._shared.get(name)}:
            self._shared = await database.write(partial(_save_quotas, changed=changed, now=self._services.clock.now()))
        else:
            self._shared = await database.read(_load_quotas)
        seen_meanwhile = {name: quota for name, quota in github.budgets().items() if quota != current.get(name)}
        github.set_quotas(self._shared | seen_meanwhile)


def _load_quotas(connection: Connection) -> Quotas:
    stored = connection.scalar(select(CacheRow.value).where(CacheRow.key == _BUDGETS_KEY))
    return from_json(stored.decode(), Quotas) if stored else {}


def _save_quotas(connection: Connection, changed: Mapping[str, Quota], now: datetime) -> Quotas:
    lock(connection, [_BUDGETS_KEY])
    quotas = {**_load_quotas(connection), **changed}
    upsert(connection, CacheRow, [{"key": _BUDGETS_KEY, "read_at": now, "value": to_json(quotas, Quotas).encode()}])
    return quotas


class ClockWatch:
    """Notices when the machine's clock is set back, and moves all due times back so that no wait grows longer.

    The last reading is stored in the database, so that a step across a restart is noticed too.
    """

    def __init__(self, services: Services) -> None:
        self._services = services
        self._seen_at = self._saved_at = services.clock.now()
        self._unsaved_step = timedelta(0)

    async def start(self) -> None:
        if saved_at := await self._services.database.read(_load_clock):
            self._seen_at = saved_at
        self._read_clock()
        await self._save()

    async def check(self) -> None:
        self._read_clock()
        if self._unsaved_step or self._seen_at >= self._saved_at + SAVE_EVERY:
            await self._save()

    def _read_clock(self) -> None:
        now = self._services.clock.now()
        step, self._seen_at = self._seen_at - now, now
        if step >= SMALLEST_STEP:
            log.warning("the clock has been set back; retries and timers move with it", seconds=step.total_seconds())
            self._services.github.follow_clock_back(step)
            self._unsaved_step += step

    async def _save(self) -> None:
        await self._services.database.write(partial(_save_clock, step=self._unsaved_step, now=self._seen_at))
        self._saved_at, self._unsaved_step = self._seen_at, timedelta(0)


def _load_clock(connection: Connection) -> datetime | None:
    return connection.scalar(select(CacheRow.read_at).where(CacheRow.key == _CLOCK_KEY))


def _save_clock(connection: Connection, step: timedelta, now: datetime) -> None:
    lock(connection, [_CLOCK_KEY])
    saved_at = _load_clock(connection)
    is_already_adjusted = saved_at is not None and saved_at <= now + SMALLEST_STEP / 2  # another replica noticed first
    if step and not is_already_adjusted:
        store.move_back(connection, step, now)
        # A cache row dated in the future would count as fresh, and no newer read could replace it.
        connection.execute(update(CacheRow).where(CacheRow.read_at > now).values(read_at=now - OUTDATED))
    upsert(connection, CacheRow, [{"key": _CLOCK_KEY, "read_at": now, "value": b""}])
