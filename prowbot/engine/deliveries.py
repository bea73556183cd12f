"""Stores a webhook and queues it, in one transaction, before it is acknowledged."""

import zlib
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import Connection, bindparam, select

from prowbot.db.statements import insert_new
from prowbot.db.tables import DeliveryRow
from prowbot.engine.live import Live
from prowbot.engine.queue import Runner, store
from prowbot.engine.visibility import note_payload
from prowbot.engine.work import EVENTS, Delivered
from prowbot.github.webhooks import VISIBILITY_EVENTS, read_envelope
from prowbot.model.errors import Unreadable

_LOAD = select(DeliveryRow.event, DeliveryRow.body).where(DeliveryRow.id == bindparam("id"))


class Receipt(StrEnum):
    QUEUED = "queued"
    DUPLICATE = "duplicate"
    UNUSED_EVENT = "ignored: no plugin uses this event"
    UNKNOWN_REPO = "ignored: plugins.yaml switches on nothing for this repository"


@dataclass(frozen=True, slots=True)
class Intake:
    live: Live
    runner: Runner

    async def receive(self, delivery: str, event: str, body: bytes) -> Receipt:
        """Raises Unreadable for a body that is not a JSON object, and Unavailable if it cannot be stored."""
        services = self.live.services
        envelope = read_envelope(event, body)
        if envelope is None:
            return Receipt.UNUSED_EVENT
        if not services.config.serves(envelope.repo):
            return Receipt.UNKNOWN_REPO

        now = services.clock.now()
        task = Delivered(delivery, envelope.repo, envelope.number).task()
        row = {
            "id": delivery,
            "event": event,
            "action": envelope.action,
            "repo": envelope.repo,
            "number": envelope.number,
            "received_at": now,
            "body": zlib.compress(body, level=1),
        }

        def keep(connection: Connection) -> Receipt:
            if not insert_new(connection, DeliveryRow, row):
                return Receipt.DUPLICATE
            if "/" in envelope.repo:
                note_payload(connection, envelope.repo, envelope.private, now, is_change=event in VISIBILITY_EVENTS)
            store.enqueue(connection, [task], now)
            return Receipt.QUEUED

        receipt = await services.database.write(keep)
        self.runner.wake(EVENTS)
        return receipt


def load_delivery(connection: Connection, delivery: str) -> tuple[str, bytes]:
    """Its event and its body."""
    row = connection.execute(_LOAD, {"id": delivery}).first()
    if row is None:
        raise Unreadable(f"delivery {delivery} is no longer stored")
    return row.event, zlib.decompress(row.body)
