"""Reads of GitHub on behalf of visitors. Each is shared by all who need it, and none holds a page up for long."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import structlog

from prowbot.model.clock import Clock
from prowbot.model.errors import Refused, Unavailable, Unreadable

log = structlog.get_logger()

PATIENCE_SECONDS = 2.0
AT_ONCE = 8
REST_AFTER_OUTAGE = timedelta(minutes=1)
REST_AFTER_REFUSAL = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class Lookup:
    key: str
    read: Callable[[], Awaitable[object]]  # stores what it finds
    is_urgent: bool  # otherwise the stored copy will still do for this visit


class Lookups:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._running: dict[str, tuple[asyncio.Task[None], float]] = {}  # with the time until which visitors wait
        self._resting: dict[str, datetime] = {}
        self._slots = asyncio.Semaphore(AT_ONCE)

    async def make(self, lookups: Sequence[Lookup]) -> bool:
        """Starts them and waits a little for the urgent ones. Says whether it waited."""
        now, time = self._clock.now(), asyncio.get_running_loop().time()
        self._resting = {key: until for key, until in self._resting.items() if until > now}
        for lookup in lookups:
            if lookup.key not in self._running and lookup.key not in self._resting:
                self._running[lookup.key] = asyncio.create_task(self._read(lookup)), time + PATIENCE_SECONDS

        urgent = dict(self._running[each.key] for each in lookups if each.is_urgent and each.key in self._running)
        if urgent:
            await asyncio.wait(urgent, timeout=max(max(urgent.values()) - time, 0))
        return bool(urgent)

    async def close(self) -> None:
        tasks = [task for task, _ in self._running.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _read(self, lookup: Lookup) -> None:
        try:
            async with self._slots:
                await lookup.read()
        except (Unavailable, Refused, Unreadable) as error:
            log.warning("the dashboard cannot tell who may see what", about=lookup.key, cause=str(error))
            rest = REST_AFTER_OUTAGE if isinstance(error, Unavailable) else REST_AFTER_REFUSAL
            self._resting[lookup.key] = self._clock.now() + rest
        finally:
            del self._running[lookup.key]
