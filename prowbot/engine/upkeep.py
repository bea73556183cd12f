"""Deletes old payloads and cached reads. The ledger and the audit rows are kept."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, Text, cast, delete, exists, func

from prowbot.db.tables import CacheRow, CheckRow, DeadLetterRow, DeliveryRow, TaskRow
from prowbot.engine.forwards import still_to_forward
from prowbot.engine.queue import NewTask, Outcome, Task, Timer
from prowbot.engine.services import Services
from prowbot.engine.work import FORWARDS, UPKEEP
from prowbot.model.stored import Stored, to_json

KEEP = timedelta(days=14)  # GitHub redelivers for at most 7
KEEP_FORWARDS = KEEP - timedelta(days=1)  # those that were given up go before their payloads do
EVERY = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class Prune(Stored):
    pass


def prune_timer(now: datetime) -> Timer:
    return Timer("prune", now + EVERY, NewTask(UPKEEP, "prune", to_json(Prune()), background=True), every=EVERY)


async def prune(services: Services, task: Task) -> Outcome:
    cutoff = services.clock.now() - KEEP
    lapsed = (DeadLetterRow.pool == FORWARDS) & (DeadLetterRow.died_at < services.clock.now() - KEEP_FORWARDS)
    lane = DeliveryRow.repo + func.coalesce("#" + cast(DeliveryRow.number, Text), "")
    unfinished = exists().where(TaskRow.lane == lane) | exists().where(DeadLetterRow.lane == lane)

    def record(connection: Connection) -> None:
        connection.execute(delete(CacheRow).where(CacheRow.read_at < cutoff))
        connection.execute(delete(CheckRow).where(CheckRow.heard_at < cutoff))
        connection.execute(delete(DeadLetterRow).where(lapsed))
        forwarded = DeliveryRow.id.not_in(still_to_forward(connection))
        connection.execute(delete(DeliveryRow).where(DeliveryRow.received_at < cutoff, ~unfinished, forwarded))

    return Outcome(record)
