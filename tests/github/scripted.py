"""A server that gives set answers, for what a well-behaved simulator never says: a proxy's page, a hostile link."""

import asyncio
import json
from collections import defaultdict
from dataclasses import dataclass, field

from aiohttp import web

REPO = "acme/widgets"
ROOT = f"/repos/{REPO}"
PREFIX = "/api/v3"


@dataclass
class Reply:
    status: int = 200
    body: object = None  # bytes are sent as they are, anything else as JSON
    headers: dict = field(default_factory=dict)
    after: asyncio.Event | None = None
    hangs_up: bool = False


@dataclass
class Call:
    line: str
    headers: dict
    body: object


class Scripted:
    def __init__(self):
        self.url = ""
        self.calls = []
        self._replies = defaultdict(list)

    @property
    def lines(self):
        return [call.line for call in self.calls]

    def on(self, line, *replies):
        """Answer "METHOD /path?query" with each reply in turn, and with the last from then on."""
        self._replies[line] = list(replies)

    async def handle(self, request):
        line = f"{request.method} {request.raw_path.removeprefix(PREFIX)}"
        self.calls.append(Call(line, dict(request.headers), await request.json() if request.body_exists else None))

        replies = self._replies[line] or [Reply(501, {"message": "not in the script"})]
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if reply.after:
            await reply.after.wait()
        if reply.hangs_up:
            request.transport.close()

        body = reply.body if isinstance(reply.body, bytes | None) else json.dumps(reply.body).encode()
        return web.Response(status=reply.status, body=body, headers=reply.headers, content_type="application/json")
