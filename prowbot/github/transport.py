"""Carries one request to GitHub through PyGithub, off the event loop. It never retries or waits."""

import asyncio
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from prowbot.github.messages import Answer, Request
from prowbot.model.errors import Refused, Unavailable

if TYPE_CHECKING:
    from github import Github

THREADS = 32
TIMEOUT_SECONDS = 10


class Transport:
    def __init__(self, api_url: str) -> None:
        address = urlsplit(api_url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError("GitHub's API URL must look like https://api.github.com or https://HOST/api/v3")

        self._api_url = api_url.rstrip("/")
        self._host = address.hostname
        self._pool = ThreadPoolExecutor(THREADS, thread_name_prefix="github")
        self._clients: dict[int, Github] = {}
        self._closed = False

        # At debug level PyGithub logs our Authorization header, and the tokens that we mint.
        logging.getLogger("github.Requester").setLevel(logging.INFO)

    async def send(self, request: Request, headers: dict[str, str]) -> Answer:
        if self._closed:
            raise Unavailable("the connection to GitHub has been closed")
        return await asyncio.get_running_loop().run_in_executor(self._pool, self._send, request, headers)

    def close(self) -> None:
        self._closed = True
        self._pool.shutdown(wait=False)
        for client in list(self._clients.values()):
            client.close()

    def _send(self, request: Request, headers: dict[str, str]) -> Answer:
        requester = self._client().requester
        try:
            status, answer_headers, text = requester.requestJson(
                request.method,
                requester.graphql_url if request.is_graphql else request.url,
                headers={"Accept": "application/vnd.github+json", **headers},
                input=request.body,
            )
        except (OSError, ValueError) as error:
            # The error's own text may quote a header, so only its kind is passed on.
            raise Unavailable(f"no answer from GitHub at {self._host} to {request}: {type(error).__name__}") from None
        except RuntimeError as error:
            # PyGithub follows a 301 itself, and raises this for one that loops or leaves the host.
            raise Refused(f"GitHub redirected {request} to a loop or another host; check the API URL", 301) from error
        return Answer(request, status, answer_headers, text.encode(errors="replace"))

    def _client(self) -> "Github":
        """This thread's own client: a shared one can send one thread's request in place of another's."""
        thread = threading.get_ident()
        if thread not in self._clients:
            from github import Github  # takes a second, which start-up should not wait for

            self._clients[thread] = Github(
                base_url=self._api_url,
                user_agent="prowbot",
                timeout=TIMEOUT_SECONDS,
                lazy=True,
                retry=None,
                seconds_between_requests=None,
                seconds_between_writes=None,
            )
        return self._clients[thread]
