"""Which external plugins a webhook goes to, and the task that carries it to one."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection, select, union_all

from prowbot.config import Config
from prowbot.config.enablement import ExternalPlugin
from prowbot.db.tables import DeadLetterRow, TaskRow
from prowbot.engine.events.queued import FORWARDS
from prowbot.engine.shadow.options import is_shadowed
from prowbot.github.webhooks import Envelope
from prowbot.model.items import ItemRef
from prowbot.model.stored import Stored, from_json, to_json
from prowbot.queue import QueuedTask

Headers = Callable[[], Mapping[str, str]]  # worked out only for a webhook that is forwarded


@dataclass(frozen=True, slots=True, kw_only=True)
class ForwardWebhook(Stored, tag="engine.forward_webhook"):
    """It names no endpoint, so that a retry follows a corrected config."""

    delivery: str
    event: str
    repo: str
    number: int | None
    plugin: str
    nth: int  # among the entries of that name
    headers: Mapping[str, str]
    received_at: datetime

    def endpoint(self, config: Config) -> str | None:
        """None if it is no longer wanted."""
        endpoints = [each.endpoint for each in _subscribers(config, self.repo, self.event) if each.name == self.plugin]
        return endpoints[self.nth] if self.nth < len(endpoints) else None

    def queued(self) -> QueuedTask:
        """Its item does not merge while it waits: the plugin may be about to object."""
        place = self.repo if self.number is None else ItemRef(self.repo, self.number)
        return QueuedTask(FORWARDS, f"{place} forward {self.plugin}", to_json(self), tenant=self.repo)

    def queued_without_blocking(self) -> QueuedTask:
        """In a lane where it holds up no merge."""
        return replace(self.queued(), lane=f"forward {self.plugin}")


def forward_tasks(
    config: Config, delivery: str, event: str, envelope: Envelope, headers: Headers, now: datetime
) -> list[QueuedTask]:
    plugins = _subscribers(config, envelope.repo, event)
    signed = headers() if plugins else {}
    return [
        ForwardWebhook(
            delivery=delivery,
            event=event,
            repo=envelope.repo,
            number=envelope.number,
            plugin=name,
            nth=nth,
            headers=signed,
            received_at=now,
        ).queued()
        for name, entries in Counter(plugin.name for plugin in plugins).items()
        for nth in range(entries)
    ]


def still_to_forward(connection: Connection, before: datetime) -> set[str]:
    """The deliveries from before then whose forward is waiting, or can be retried."""
    queries = [select(table.payload).where(table.pool == FORWARDS) for table in (TaskRow, DeadLetterRow)]
    forwards = map(from_json, connection.scalars(union_all(*queries)))
    return {forward.delivery for forward in forwards if forward.received_at < before}


def _subscribers(config: Config, repo: str, event: str) -> list[ExternalPlugin]:
    if is_shadowed(config, repo):
        return []
    return [plugin for plugin in config.external_plugins_for(repo) if not plugin.events or event in plugin.events]
