"""Stores a webhook and queues it, in one transaction, before it is acknowledged."""

import zlib
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import Connection, bindparam, select

from prowbot.db.prepared import Prepared
from prowbot.db.statements import insert_new
from prowbot.db.tables import DeliveryRow
from prowbot.engine.forwards import Headers, forwards_of
from prowbot.engine.live import Live
from prowbot.engine.queue import Runner, store
from prowbot.engine.services import Services
from prowbot.engine.visibility import ask_private, note_payload
from prowbot.engine.work import Delivered
from prowbot.github.webhooks import VISIBILITY_EVENTS, read_any_envelope, read_envelope, read_payload
from prowbot.model.errors import Unreadable

_deliveries = DeliveryRow.__table__
_LOAD = Prepared(select(*_deliveries.c["event", "body"]).where(_deliveries.c.id == bindparam("id")))


class Receipt(StrEnum):
    QUEUED = "queued"
    DUPLICATE = "duplicate"
    UNUSED_EVENT = "ignored: no plugin uses this event"
    UNKNOWN_REPO = "ignored: plugins.yaml switches on nothing for this repository"


@dataclass(frozen=True, slots=True)
class Intake:
    live: Live
    runner: Runner

    async def receive(self, delivery: str, event: str, body: bytes, headers: Headers = dict) -> Receipt:
        """Raises Unreadable for a body that is not a JSON object, and Unavailable if it cannot be stored."""
        return await take_in(self.live.services, delivery, event, body, headers, self.runner)


async def take_in(
    services: Services, delivery: str, event: str, body: bytes, headers: Headers, runner: Runner | None = None
) -> Receipt:
    """Without a runner, its work waits for the next poll."""
    config, now = services.config, services.clock.now()
    payload = read_payload(body)
    used = read_envelope(event, payload)
    ours = used if used and config.serves(used.repo) else None
    tasks = [Delivered(delivery, ours.repo, ours.number).task()] if ours else []
    theirs = read_any_envelope(event, payload) if config.external_plugins else None
    if theirs:
        tasks += forwards_of(config, delivery, event, theirs, headers, now)
    envelope = ours or theirs
    if not (envelope and tasks):
        return Receipt.UNKNOWN_REPO if used else Receipt.UNUSED_EVENT

    row = {
        "id": delivery,
        "event": event,
        "action": envelope.action,
        "repo": envelope.repo,
        "number": envelope.number,
        "received_at": now,
    }

    def keep(connection: Connection) -> Receipt:
        known_as_private = ask_private(connection, envelope.repo)
        if not insert_new(connection, DeliveryRow, row | {"body": zlib.compress(body, level=1)}):
            return Receipt.DUPLICATE
        is_change = event in VISIBILITY_EVENTS
        if "/" in envelope.repo and (is_change or known_as_private() is not envelope.private):
            note_payload(connection, envelope.repo, envelope.private, now, is_change)
        store.enqueue(connection, tasks, now, delivery=delivery)
        return Receipt.QUEUED

    receipt = await (runner.accept(keep, tasks) if runner else services.database.write(keep))
    if ours and receipt is Receipt.QUEUED:
        services.arrivals.hold(delivery, event, payload, len(body))
    return receipt


def load_delivery(connection: Connection, delivery: str) -> tuple[str, bytes]:
    """Its event and its body."""
    for event, body in _LOAD.rows(connection, {"id": delivery}):
        return event, zlib.decompress(body)
    raise Unreadable(f"delivery {delivery} is no longer stored")
