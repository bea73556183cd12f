"""Carries one request to GitHub, as PyGithub words it. It never retries, waits or follows a redirect."""

import asyncio
import logging
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlsplit

import aiohttp
from yarl import URL

from prowbot.github.messages import Request, Response
from prowbot.github.wire import Outgoing, Route, Wire
from prowbot.model.errors import Unavailable

if TYPE_CHECKING:
    from github.Requester import Requester

TIMEOUT_SECONDS = 10

# Without a version, GitHub answers in whichever is its default at the time (api-versions.md in github/docs).
API_VERSION = "2022-11-28"
HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": API_VERSION}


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

    async def send(self, request: Request, headers: dict[str, str]) -> Response:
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

    async def _send(self, request: Request, headers: dict[str, str]) -> Response:
        requester, wire = await self._open()
        incoming = await wire.carry(_worded(requester, request, headers))
        location = self._below_api(incoming.headers.get("location"))
        return Response(request, incoming.status, incoming.headers, incoming.body, location)

    def _below_api(self, location: str | None) -> str | None:
        """Return a Location header as a path below the API's root, or None if it leads anywhere else."""
        if not location:
            return None
        root = URL(self._api_url)
        target, prefix = root.join(URL(location)), root.raw_path.rstrip("/")
        is_ours = (target.scheme, target.host, target.port) == (root.scheme, root.host, root.port)
        return target.raw_path.removeprefix(prefix) if is_ours and target.raw_path.startswith(f"{prefix}/") else None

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


def _worded(requester: "Requester", request: Request, headers: dict[str, str]) -> Outgoing:
    """Return the request as PyGithub would send it."""
    url = requester.graphql_url if request.is_graphql else request.url
    try:
        requester.requestJson(
            request.method, url, headers=HEADERS | headers, input=request.body, cnx=cast(Any, _Interceptor())
        )
    except _Unsent as unsent:
        return unsent.outgoing
    raise AssertionError("PyGithub did not use the connection that it was given")


class _Unsent(Exception):
    def __init__(self, outgoing: Outgoing) -> None:
        self.outgoing = outgoing


class _Interceptor:
    """A connection for PyGithub, which cannot await. It raises the request in place of sending it."""

    def request(self, method: str, target: str, body: str | None, headers: dict[str, str], stream: bool) -> None:
        raise _Unsent(Outgoing(method, target, body, headers))
