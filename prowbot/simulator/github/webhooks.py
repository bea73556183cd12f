"""Signed webhook delivery. As on GitHub, the bot has ten seconds to answer, and there is no retry."""

import asyncio
import hmac
import json
import secrets
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Protocol
from urllib.parse import urlsplit

import aiohttp

from prowbot.simulator.github.records import Json
from prowbot.simulator.github.shapes import encode

Idle = Callable[[], Awaitable[object]]

LOOPBACK = ("127.0.0.1", "::1", "localhost")
TIMEOUT = aiohttp.ClientTimeout(total=10)
MAX_ROUNDS = 100
MAX_LOGGED = 1000


@dataclass(frozen=True)
class Delivery:
    event: str
    action: str | None
    body: bytes = field(repr=False)
    guid: str = field(default_factory=lambda: str(uuid.uuid4()))

    @property
    def payload(self) -> Json:
        payload: Json = json.loads(self.body)
        return payload


@dataclass(frozen=True)
class Attempt:
    id: int
    delivery: Delivery
    at: datetime
    status: int  # 0 if no answer came


class Dispatcher(Protocol):
    """Decides when each webhook is sent, if ever."""

    def dispatch(self, delivery: Delivery, payload: Json) -> list[Delivery]: ...

    def take_due(self) -> list[Delivery]: ...

    def note_accepted(self, delivery: Delivery) -> None: ...


class Webhooks:
    def __init__(self, now: Callable[[], datetime]) -> None:
        self.attempts: deque[Attempt] = deque(maxlen=MAX_LOGGED)
        self.last_url: str | None = None
        self.shown_on: Literal["org", "repo"] | None = None  # the level at which a token can list the webhook
        self.dispatcher: Dispatcher | None = None  # if None, each webhook is sent at once
        self._now = now
        self.secret = secrets.token_hex(20)
        self.refused: list[tuple[Delivery, int | None]] = []
        self._url: str | None = None
        self._idle: Idle | None = None
        self._pending: deque[Delivery] = deque()
        self._held: list[Delivery] | None = None
        self._posting = asyncio.Lock()
        self._session: aiohttp.ClientSession | None = None

    @property
    def is_holding(self) -> bool:
        return self._held is not None

    def connect(self, url: str, idle: Idle) -> None:
        if urlsplit(url).hostname not in LOOPBACK:
            raise ValueError(f"the simulator sends webhooks to loopback only, not to {url}")
        self._url = self.last_url = url
        self._idle = idle

    def disconnect(self) -> None:
        self._url = None
        self._idle = None
        self._pending.clear()

    async def close(self) -> None:
        self.disconnect()
        if self._session:
            await self._session.close()

    def emit(self, event: str, payload: Json) -> None:
        delivery = Delivery(event, payload.get("action"), encode(payload))
        if self._held is not None:
            self._held.append(delivery)
            return

        for each in self.dispatcher.dispatch(delivery, payload) if self.dispatcher else [delivery]:
            if self._url:
                self._pending.append(each)
            elif self.last_url:
                self.log(each, 0)

    @contextmanager
    def holding(self) -> Iterator[list[Delivery]]:
        outer = self._held
        self._held = []
        try:
            yield self._held
        finally:
            self._held = outer

    async def deliver(self, deliveries: Iterable[Delivery]) -> None:
        if not self._url:
            raise RuntimeError("no bot is connected to deliver to")
        self._pending.extend(deliveries)
        await self.settle()

    async def settle(self) -> None:
        for _ in range(MAX_ROUNDS):
            if self._url and self.dispatcher:
                self._pending.extend(self.dispatcher.take_due())
            async with self._posting:
                while self._url and self._pending:
                    await self._post(self._url, self._pending.popleft())
            if self._idle:
                await self._idle()
            if not self._pending and not self._posting.locked():
                return
        raise RuntimeError(f"after {MAX_ROUNDS} rounds the bot still answers its own webhooks: {list(self._pending)}")

    async def _post(self, url: str, delivery: Delivery) -> None:
        signature = hmac.digest(self.secret.encode(), delivery.body, "sha256").hex()
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "GitHub-Hookshot/simulator",
            "X-GitHub-Event": delivery.event,
            "X-GitHub-Delivery": delivery.guid,
            "X-Hub-Signature-256": f"sha256={signature}",
        }
        self._session = self._session or aiohttp.ClientSession(timeout=TIMEOUT, cookie_jar=aiohttp.DummyCookieJar())
        try:
            async with self._session.post(url, data=delivery.body, headers=headers, allow_redirects=False) as response:
                self.log(delivery, response.status)
                if not 200 <= response.status < 300:
                    self.refused.append((delivery, response.status))
                elif self.dispatcher:
                    self.dispatcher.note_accepted(delivery)
        except (aiohttp.ClientError, TimeoutError):
            self.log(delivery, 0)
            self.refused.append((delivery, None))

    def log(self, delivery: Delivery, status: int) -> None:
        number = self.attempts[-1].id + 1 if self.attempts else 1
        self.attempts.append(Attempt(number, delivery, self._now(), status))
