"""What the bot saw, decided and wrote on one item, newest first."""

from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from sqlalchemy import Row, select

from prowbot.dashboard import Listing, PageRequest
from prowbot.db.tables import AuditRow, DeliveryRow
from prowbot.model.items import ItemRef


@dataclass(frozen=True, slots=True)
class Moment:
    at: datetime
    delivery: str | None
    saw: str | None  # the webhook, while it is kept
    notes: list[Row[*tuple[Any, ...]]]


async def timeline(request: PageRequest, ref: ItemRef) -> Listing[Moment]:
    query = select(AuditRow, DeliveryRow.event, DeliveryRow.action)
    query = query.outerjoin(DeliveryRow, DeliveryRow.id == AuditRow.delivery)
    query = query.where(AuditRow.repo == ref.repo, AuditRow.number == ref.number).order_by(AuditRow.id.desc())
    page = await request.listing(query, lambda row: row)
    moments = []
    for (at, delivery), rows in groupby(page.rows, key=lambda row: (row.at, row.delivery)):
        notes = list(rows)[::-1]
        saw = f"{notes[0].event} {notes[0].action}".replace("_", " ") if notes[0].event else None
        moments.append(Moment(at, delivery, saw, notes))
    return Listing(moments, page.previous, page.next)
