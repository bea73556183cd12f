"""Reads GitHub's log of webhook deliveries, from which missed webhooks are recovered."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urlencode

from pydantic import BaseModel, RootModel

from prowbot.github.messages import Request, Response, dig, path
from prowbot.github.payloads import Time
from prowbot.github.session import PAGE_SIZE, RepoSession, linked_query, read_all

APP_HOOK = "/app/hook"
MAX_PAGES = 50


class DeliveryAttempt(BaseModel):
    """One attempt by GitHub to deliver a webhook."""

    id: int
    guid: str  # the same for each attempt at one delivery
    event: str
    delivered_at: Time
    status_code: int | None = None

    @property
    def was_accepted(self) -> bool:
        return 200 <= (self.status_code or 0) < 300


class _HookConfig(BaseModel):
    url: str = ""


class _Hook(BaseModel):
    id: int
    config: _HookConfig


@dataclass(frozen=True, slots=True)
class HookLog:
    send: Callable[[Request], Awaitable[Response]]
    hook: str  # the webhook's API path

    async def attempts(self, since: datetime) -> list[DeliveryAttempt]:
        """List attempts, oldest first. GitHub's filter for failures may miss timeouts, so it is not used."""
        found: list[DeliveryAttempt] = []
        query: dict[str, str] | None = {"per_page": str(PAGE_SIZE)}
        for _ in range(MAX_PAGES):
            request = Request("GET", f"{self.hook}/deliveries?{urlencode(query or {})}", revalidate=not found)
            response = await self.send(request)
            page = response.read(RootModel[list[DeliveryAttempt]]).root
            found += [attempt for attempt in page if attempt.delivered_at >= since]
            if not (page and page[-1].delivered_at >= since and (query := linked_query(response))):
                break
        return sorted(found, key=lambda attempt: (attempt.delivered_at, attempt.id))

    async def body(self, attempt: DeliveryAttempt) -> bytes | None:
        """Return the payload that was sent, or None if GitHub no longer has it."""
        response = await self.send(Request("GET", f"{self.hook}/deliveries/{attempt.id}", expected=(404,)))
        payload = dig(response.data, "request", "payload")
        return json.dumps(payload).encode() if payload and isinstance(payload, dict) else None


async def hooks_to(session: RepoSession, url: str) -> list[str]:
    """Return the API paths of the webhooks that deliver to `url`, in the session's repository or organisation."""
    hooks = path("orgs", session.owner, "hooks") if session.repo == session.owner else session.path("hooks")
    return [f"{hooks}/{hook.id}" for hook in await read_all(session, _Hook, hooks) if hook.config.url == url]
