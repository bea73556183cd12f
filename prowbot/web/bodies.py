"""Limits the memory that request bodies take, since anyone can send one without the webhook secret."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import StreamReader, web
from aiohttp.typedefs import Handler

MAX_BODY = 25 << 20  # GitHub sends nothing larger
MAX_TOTAL = 64 << 20
MAX_SECONDS = 30  # GitHub gives up after ten


@dataclass(eq=False, slots=True)
class _Upload:
    body: bytearray
    deadline: asyncio.Timeout
    started: float = field(default_factory=time.monotonic)


class Uploads:
    """Reads webhook bodies, and limits the bytes of all those that are still arriving.

    Over the limit, the body with the greatest product of size and age is dropped. Refusing new requests instead would
    let a few slow senders block GitHub's webhooks.
    """

    def __init__(self) -> None:
        self._arriving: set[_Upload] = set()
        self._total = 0

    @asynccontextmanager
    async def read(self, request: web.Request) -> AsyncIterator[bytearray]:
        """Yield the whole body, and free it afterwards even if a traceback still refers to it."""
        body = bytearray()
        try:
            try:
                await self._fill(body, request.content)
            except (web.RequestPayloadError, ConnectionError):
                raise web.HTTPBadRequest(text="the body is cut short or wrongly encoded") from None
            except TimeoutError:
                raise web.HTTPRequestTimeout(text="the body came too slowly; redeliver it") from None
            yield body
        finally:
            body.clear()

    async def _fill(self, body: bytearray, stream: StreamReader) -> None:
        if stream.is_eof():  # the usual case: the whole body arrived with the headers
            body += stream.read_nowait()
            return

        async with asyncio.timeout(MAX_SECONDS) as deadline:
            upload = _Upload(body, deadline)
            self._arriving.add(upload)
            try:
                while not stream.at_eof():
                    self._add(upload, await stream.readany())
            finally:
                self._forget(upload)

    def _add(self, upload: _Upload, chunk: bytes) -> None:
        if upload in self._arriving:
            upload.body += chunk
            self._total += len(chunk)
        if len(upload.body) > MAX_BODY:
            raise web.HTTPRequestEntityTooLarge(MAX_BODY, len(upload.body))
        while self._total > MAX_TOTAL:
            self._drop_costliest()
        if upload not in self._arriving:
            raise TimeoutError

    def _drop_costliest(self) -> None:
        now = time.monotonic()
        costliest = max(self._arriving, key=lambda upload: len(upload.body) * (now - upload.started))
        self._forget(costliest)
        costliest.body.clear()
        if not costliest.deadline.expired():
            costliest.deadline.reschedule(0)

    def _forget(self, upload: _Upload) -> None:
        if upload in self._arriving:
            self._arriving.remove(upload)
            self._total -= len(upload.body)


@web.middleware
async def free_unread_body(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Discard what a handler left unread, which aiohttp would keep for as long as the connection stays open.

    A refusal is returned rather than raised, because aiohttp keeps a raised one in a reference cycle with its request.
    """
    try:
        return await handler(request)
    except web.HTTPError as refusal:
        return web.Response(status=refusal.status, body=refusal.body, headers=refusal.headers)
    finally:
        if not request.content.exception():
            request.content.read_nowait()
