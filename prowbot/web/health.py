"""`/healthz` says that the process is alive, and `/readyz` that its database can store a webhook."""

import asyncio
import math
import time

import structlog
from aiohttp import web
from sqlalchemy import exc, select

from prowbot.db.database import Database
from prowbot.db.maintenance import PROBE_BYTES, probe_transactions
from prowbot.db.tables import TaskRow
from prowbot.model.clock import Clock
from prowbot.model.errors import Unavailable

log = structlog.get_logger()

CHECK_SECONDS = 10.0  # between background checks, which log a failure even if no probe is running
WRITE_SECONDS = 1.0  # between test writes, because anyone can ask for /readyz


async def alive(request: web.Request) -> web.Response:
    return web.Response(text="ok")


class Health:
    """Checks that the database takes writes, and logs when that changes."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self._is_failing = False
        self._written_at = -math.inf
        self._checking: asyncio.Task[bool] | None = None

    async def ready(self, request: web.Request) -> web.Response:
        if not await self.is_ready():
            raise web.HTTPServiceUnavailable(text="the database cannot store webhooks; the log says why")
        return web.Response(text="ok")

    async def is_ready(self) -> bool:
        """Check the database, or wait for the check that is under way."""
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._check())
        return await asyncio.shield(self._checking)

    def note_failure(self, cause: Exception) -> None:
        """Count the database as failing until a large test write succeeds."""
        if not self._is_failing:
            log.error("not ready: the database cannot store webhooks", cause=str(cause).partition("\n")[0])
            self._written_at = -math.inf
        self._is_failing = True

    async def _check(self) -> bool:
        was_failing = self._is_failing
        try:
            self._database.check_files()
            await self._database.read(lambda connection: connection.scalar(select(TaskRow.id).limit(1)))
            if time.monotonic() < self._written_at + WRITE_SECONDS:
                return not self._is_failing

            self._written_at = time.monotonic()
            for transaction in probe_transactions(self._clock.now(), PROBE_BYTES if was_failing else 1):
                await self._database.write(transaction, indexed=True)
        except (Unavailable, exc.DBAPIError) as error:
            self.note_failure(error)
            return False

        if was_failing:
            log.info("ready again: the database takes writes")
            self._is_failing = False
        return not self._is_failing
