"""What each process does for itself again and again. Work that only one replica should do is a timer instead."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import structlog

from prowbot.model.errors import Unavailable

log = structlog.get_logger()


@asynccontextmanager
async def every(seconds: float, chore: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
    async def repeat() -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await chore()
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
