"""Fixtures that visit the dashboard over real HTTP, without a browser."""

import html
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Final, Literal

import aiohttp
import pytest_asyncio

from prowbot.simulator import Person
from prowbot.testing.bot import Bot
from prowbot.web.access.sessions import COOKIE, find_session, start_session

OPERATOR: Final = "operator"  # the admin who signed in with `prowbot admin-link`, and sees everything


@dataclass
class Page:
    """One response of the dashboard."""

    status: int
    headers: Mapping[str, str]
    html: str

    @property
    def text(self) -> str:
        """The page's main content as plain text, on one line."""
        content = self.html.partition("<main")[2].partition(">")[2] or self.html
        return " ".join(html.unescape(re.sub("<[^>]*>", "", content)).split())

    @property
    def json(self) -> Any:
        return json.loads(self.html)


class Visitor:
    """An HTTP client with one person's session. A response with another status than the expected one fails the test."""

    def __init__(self, bot: Bot, client: aiohttp.ClientSession, token: str = "", csrf: str = "") -> None:
        self.token = token
        self.csrf = csrf
        self._bot = bot
        self._client = client

    async def get(self, path: str, status: int | None = 200) -> Page:
        return await self.request("GET", path, status)

    async def post(self, path: str, status: int | None = 303, **form: str) -> Page:
        """Submit a form with the CSRF token, and return once the bot has done what follows from it."""
        page = await self.request("POST", path, status, data={"csrf": self.csrf} | form)
        await self._bot.github.settle()
        return page

    async def request(self, method: str, path: str, status: int | None = None, **options: Any) -> Page:
        cookies = {COOKIE: self.token} if self.token else {}
        url = self._bot.running_app.url + path
        async with self._client.request(method, url, cookies=cookies, allow_redirects=False, **options) as response:
            page = Page(response.status, response.headers, await response.text(errors="replace"))
        assert status in (None, page.status), f"{method} {path} gave {page.status}: {page.text[:300]}"
        return page


MakeVisitor = Callable[..., Awaitable[Visitor]]


@pytest_asyncio.fixture
async def visitor(bot: Bot) -> AsyncIterator[MakeVisitor]:
    """`await visitor()` is a stranger; `visitor(bob)` and `visitor(OPERATOR)` are signed in."""

    async def make_visitor(who: Person | Literal["operator"] | None = None) -> Visitor:
        if who is None:
            return Visitor(bot, client)
        database, now = bot.running_app.services.database, bot.github.clock.now()
        login, id = (who.login, who.account.id) if isinstance(who, Person) else (None, None)
        token = await database.write(partial(start_session, login=login, now=now, account_id=id))
        session = await database.read(partial(find_session, token=token, now=now))
        assert session
        return Visitor(bot, client, token, session.csrf)

    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as client:
        yield make_visitor


@pytest_asyncio.fixture
async def stranger(visitor: MakeVisitor) -> Visitor:
    return await visitor()


@pytest_asyncio.fixture
async def operator(visitor: MakeVisitor) -> Visitor:
    return await visitor(OPERATOR)
