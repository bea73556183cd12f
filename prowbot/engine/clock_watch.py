"""Notices when the machine's clock is set back, and moves all waits back with it so that none grows longer."""

from datetime import datetime, timedelta
from functools import partial

import structlog
from sqlalchemy import Connection, select, update

from prowbot.db.statements import lock, upsert
from prowbot.db.tables import CacheRow
from prowbot.engine.services import Services
from prowbot.queue import store

log = structlog.get_logger()

CHECK_SECONDS = 1.0
SAVE_EVERY = timedelta(seconds=10)
SMALLEST_STEP = timedelta(seconds=30)  # well above SAVE_EVERY plus the difference between two replicas' clocks
OUTDATED = timedelta(days=2)  # longer than any cached read stays fresh

_KEY = "clock"


class ClockWatch:
    """Compares the time with its last reading, which it also stores in order to notice a step across a restart."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._seen_at = self._saved_at = services.clock.now()
        self._unsaved_step = timedelta(0)

    async def start(self) -> None:
        if saved_at := await self._services.database.read(_load):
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
        await self._services.database.write(partial(_save, step=self._unsaved_step, now=self._seen_at))
        self._saved_at, self._unsaved_step = self._seen_at, timedelta(0)


def _load(connection: Connection) -> datetime | None:
    return connection.scalar(select(CacheRow.read_at).where(CacheRow.key == _KEY))


def _save(connection: Connection, step: timedelta, now: datetime) -> None:
    lock(connection, [_KEY])
    saved_at = _load(connection)
    is_moved = saved_at is not None and saved_at <= now + SMALLEST_STEP / 2  # by a replica that noticed it first
    if step and not is_moved:
        store.move_back(connection, step, now)
        # A copy from the future would count as fresh, and no newer read could replace it.
        connection.execute(update(CacheRow).where(CacheRow.read_at > now).values(read_at=now - OUTDATED))
    upsert(connection, CacheRow, [{"key": _KEY, "read_at": now, "value": b""}])
