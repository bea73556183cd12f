"""Carries one request to GitHub, as PyGithub words and redirects it. It never retries or waits."""

import asyncio
import logging
from collections.abc import Sequence
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlsplit

import aiohttp

from prowbot.github.messages import Answer, Request
from prowbot.github.wire import Incoming, Outgoing, Route, Wire
from prowbot.model.errors import Refused, Unavailable

if TYPE_CHECKING:
    from github.Requester import Requester

TIMEOUT_SECONDS = 10
REDIRECTS = 5


class Transport:
    def __init__(self, api_url: str) -> None:
        address = urlsplit(api_url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError("GitHub's API URL must look like https://api.github.com or https://HOST/api/v3")

        self._api_url = api_url.rstrip("/")
        self._host = address.hostname
        self._opening = asyncio.Lock()
        self._opened: tuple[Requester, Wire] | None = None
        self._closed = False

        # At debug level PyGithub logs our Authorization header.
        logging.getLogger("github.Requester").setLevel(logging.INFO)

    async def send(self, request: Request, headers: dict[str, str]) -> Answer:
        try:
            return await self._send(request, headers)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # The error's own text may quote a header, so only its kind is passed on.
            raise Unavailable(f"no answer from GitHub at {self._host} to {request}: {type(error).__name__}") from None

    async def close(self) -> None:
        async with self._opening:
            self._closed = True
        if self._opened:
            await self._opened[1].close()

    async def _send(self, request: Request, headers: dict[str, str]) -> Answer:
        received: list[Incoming] = []
        while len(received) <= REDIRECTS:
            requester, wire = await self._open()
            try:
                status, answer_headers, _ = requester.requestJson(
                    request.method,
                    requester.graphql_url if request.is_graphql else request.url,
                    headers={"Accept": "application/vnd.github+json", **headers},
                    input=request.body,
                    cnx=cast(Any, _Replay(received)),
                )
            except _Unsent as unsent:
                outgoing = unsent.outgoing
            except RuntimeError:  # for a 301 that loops or leaves the host
                break
            else:
                return Answer(request, status, answer_headers, received[-1].body)

            received.append(await wire.carry(outgoing))
            if request.method == "GET" and received[-1].status == HTTPStatus.ACCEPTED:  # PyGithub would sleep
                raise Unavailable(f"GitHub is still working out its answer to {request}")
        raise Refused(f"GitHub redirected {request} to a loop or another host; check the API URL", 301)

    async def _open(self) -> tuple["Requester", Wire]:
        async with self._opening:
            if self._closed:
                raise Unavailable("the connection to GitHub has been closed")
            if self._opened is None:
                requester, route = await asyncio.to_thread(_prepare, self._api_url)
                self._opened = requester, Wire(route, TIMEOUT_SECONDS)
            return self._opened


def _prepare(api_url: str) -> tuple["Requester", Route]:
    from github import Github  # takes a second, which start-up should not wait for

    client = Github(base_url=api_url, user_agent="prowbot", seconds_between_requests=None, seconds_between_writes=None)
    return client.requester, Route.to(api_url)


class _Unsent(Exception):
    def __init__(self, outgoing: Outgoing) -> None:
        self.outgoing = outgoing


class _Replay:
    """A connection for PyGithub, which cannot await. It gives the responses so far, and raises the next request."""

    def __init__(self, received: Sequence[Incoming]) -> None:
        self._left = list(received)

    def request(self, method: str, target: str, body: str | None, headers: dict[str, str], stream: bool) -> None:
        if not self._left:
            raise _Unsent(Outgoing(method, target, body, headers))

    def getresponse(self) -> Incoming:
        return self._left.pop(0)
