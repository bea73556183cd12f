"""How far the labels that we would have set agree with the live bot's."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, func, select

from prowbot.db.tables import AuditRow, ItemRow
from prowbot.db.tables import ShadowLabelRow as Label
from prowbot.engine.shadow.comparison import UNKNOWN_TO_US
from prowbot.engine.state.audit import Result
from prowbot.model.markdown import code

GRACE = timedelta(minutes=2)  # for either bot to catch up with the other
STEM = 6
UNCOUNTED = "Labels that a person set, or that an item had when first seen, count only once we have decided on them."


@dataclass(frozen=True, slots=True)
class Tally:
    label: str
    agreed: int
    disagreed: int
    waiting: int  # they differ, within the grace period
    inherited: int

    @property
    def agreement(self) -> str:
        """Rounded down, so that 100% means all."""
        compared = self.agreed + self.disagreed
        return f"{self.agreed * 1000 // compared / 10:g}%" if compared else "n/a"


@dataclass(frozen=True, slots=True)
class Disagreement:
    repo: str
    number: int
    is_pull: bool
    title: str
    label: str
    held_by: str  # "prowbot" or "the live bot"
    reason: str  # ours, as Markdown
    since: datetime


def tallies(connection: Connection, where: ColumnElement[bool], now: datetime, most: int | None = None) -> list[Tally]:
    """By label, the most disputed first. `most` counts only that many of the latest changes."""
    query = select(Label.label, Label.differs, Label.decided, Label.since).where(where)
    rows = (query.order_by(Label.since.desc()).limit(most) if most else query).subquery()
    differs, decided, is_due = rows.c.differs, rows.c.decided, rows.c.since <= now - GRACE
    kinds = (~differs & decided, differs & is_due, differs & ~is_due, ~differs & ~decided)
    counts = select(rows.c.label, *(func.count().filter(kind) for kind in kinds)).group_by(rows.c.label)
    return sorted((Tally(*row) for row in connection.execute(counts)), key=lambda each: (-each.disagreed, each.label))


def total(by_label: list[Tally]) -> Tally:
    return Tally(
        "",
        agreed=sum(each.agreed for each in by_label),
        disagreed=sum(each.disagreed for each in by_label),
        waiting=sum(each.waiting for each in by_label),
        inherited=sum(each.inherited for each in by_label),
    )


def disputed(where: ColumnElement[bool], now: datetime) -> Select[*tuple[Any, ...]]:
    """Newest first, for `explained`."""
    of_item = (ItemRow.repo == Label.repo) & (ItemRow.number == Label.number)
    query = select(Label.__table__, ItemRow.title, ItemRow.base_ref).join(ItemRow, of_item)
    query = query.where(Label.differs == True, Label.since <= now - GRACE, where)  # noqa: E712, as the index needs it
    return query.order_by(Label.since.desc(), Label.repo, Label.number, Label.label)


def explained(connection: Connection, row: Row[*tuple[Any, ...]]) -> Disagreement:
    """A refusal is tied to no label, so it is matched by its time and its words: "approv" for `approved`."""
    query = select(AuditRow.subject, AuditRow.actor, AuditRow.detail)
    query = query.filter_by(repo=row.repo, number=row.number, outcome=Result.REFUSED.value)
    query = query.where(AuditRow.at.between(row.since - GRACE, row.since + GRACE))
    stem = row.label.rpartition("/")[2].removeprefix("needs-")[:STEM]
    query = query.where((AuditRow.subject + AuditRow.detail).icontains(stem, autoescape=True))
    reason = row.reason
    if refusal := connection.execute(query.order_by(AuditRow.id.desc()).limit(1)).first():
        refused = f"we refused {code(refusal.subject)} by {refusal.actor}: {refusal.detail}"
        reason = refused if reason == UNKNOWN_TO_US else f"{reason}; {refused}"
    held_by = "prowbot" if row.ours else "the live bot"
    return Disagreement(row.repo, row.number, bool(row.base_ref), row.title, row.label, held_by, reason, row.since)
