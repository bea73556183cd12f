"""Compares prowbot's labels in shadow mode with those of the live bot, such as Prow, and keeps prowbot's reasons."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, func, select

from prowbot.db.statements import upsert
from prowbot.db.tables import AuditRow, ItemRow, ShadowLabelRow
from prowbot.engine.outbox.outbox import PlannedWrite
from prowbot.engine.state.audit import AuditEntry, AuditResult
from prowbot.model.effects import SetLabel
from prowbot.model.items import Item
from prowbot.model.markdown import code

NEVER_SET = "nothing of ours sets this label"
INHERITED = "a person set it or we found it there, and nothing of ours removes it"

GRACE = timedelta(minutes=2)  # a difference counts only after this long, so that the slower bot can catch up
STEM = 6  # how many letters of a label to look for in a refused command
UNCOUNTED = "Labels that a person set, or that an item had when first seen, count only once prowbot decides on them."


@dataclass(frozen=True, slots=True)
class Decision:
    """Why prowbot has set or removed a label."""

    reason: str
    is_commanded: bool


def decisions_in(requested_writes: Iterable[PlannedWrite], entries: Sequence[AuditEntry]) -> dict[str, Decision]:
    """Return one event's decisions, by label. A rule that leaves a label as it is has decided too."""
    commands = [code(entry.subject) for entry in entries if entry.outcome is AuditResult.DONE]
    decisions = {}
    for planned in requested_writes:
        if isinstance(label := planned.write, SetLabel):
            if planned.asked_by:
                reason = f"{', '.join(commands) or 'a change'} by {planned.asked_by}"
            else:
                rule = f"a rule of prowbot's {'sets it' if label.present else 'leaves it off'}"
                reason = f"{rule}: {label.because}" if label.because else rule
            decisions[label.name.lower()] = Decision(reason, bool(planned.asked_by))
    return decisions


def save_comparison(
    connection: Connection, item: Item, real: Iterable[str], decisions: dict[str, Decision], now: datetime
) -> None:
    """Store which bot has each label. `item` has prowbot's labels, and `real` has those on GitHub."""
    key = {"repo": item.ref.repo, "number": item.ref.number}
    loaded = {row.label: row._asdict() for row in connection.execute(select(ShadowLabelRow.__table__).filter_by(**key))}
    ours, theirs = {name.lower() for name in item.labels}, {name.lower() for name in real}

    changed = []
    for label in sorted(ours | theirs | loaded.keys()):
        old = loaded.get(label)
        row: dict[str, Any] = (old or {}) | key | {"label": label, "ours": label in ours, "theirs": label in theirs}
        has_changed = not old or old["ours"] != row["ours"]
        if decision := decisions.get(label):
            # A rule's reason does not replace a command's, which starts with a backtick.
            if has_changed or decision.is_commanded or not row["reason"].startswith("`"):
                row |= {"decided": True, "reason": decision.reason}
        elif has_changed:
            reason = INHERITED if row["ours"] else "a person removed it" if old else NEVER_SET
            row |= {"decided": False, "reason": reason}
        if not old or (old["ours"], old["theirs"]) != (row["ours"], row["theirs"]):
            row["since"] = now
        if row != old:
            changed.append(row | {"differs": row["ours"] != row["theirs"]})
    upsert(connection, ShadowLabelRow, changed)


@dataclass(frozen=True, slots=True)
class Tally:
    """How often the two bots agree on one label."""

    label: str
    agreed: int
    disagreed: int
    waiting: int  # the bots differ, but the grace period has not ended
    inherited: int  # the bots agree, but prowbot made no decision about the label

    @property
    def agreement(self) -> str:
        """The share of agreement as a percentage, rounded down so that 100% means all."""
        compared = self.agreed + self.disagreed
        return f"{self.agreed * 1000 // compared / 10:g}%" if compared else "n/a"


@dataclass(frozen=True, slots=True)
class Disagreement:
    """A label that only one of the two bots has on an item."""

    repo: str
    number: int
    is_pull: bool
    title: str
    label: str
    held_by: str  # "prowbot" or "the live bot"
    reason: str  # prowbot's, as Markdown
    since: datetime


def load_tallies(
    connection: Connection, where: ColumnElement[bool], now: datetime, most: int | None = None
) -> list[Tally]:
    """Return a tally for each label, the most disputed first. `most` counts only that many of the latest changes."""
    query = select(ShadowLabelRow.label, ShadowLabelRow.differs, ShadowLabelRow.decided, ShadowLabelRow.since).where(
        where
    )
    rows = (query.order_by(ShadowLabelRow.since.desc()).limit(most) if most else query).subquery()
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


def select_disagreements(where: ColumnElement[bool], now: datetime) -> Select[*tuple[Any, ...]]:
    """Return the query for rows that `explain_disagreement` takes, newest first."""
    of_item = (ItemRow.repo == ShadowLabelRow.repo) & (ItemRow.number == ShadowLabelRow.number)
    query = select(ShadowLabelRow.__table__, ItemRow.title, ItemRow.base_ref).join(ItemRow, of_item)
    query = query.where(ShadowLabelRow.differs == True, ShadowLabelRow.since <= now - GRACE, where)  # noqa: E712, as the index needs it
    return query.order_by(ShadowLabelRow.since.desc(), ShadowLabelRow.repo, ShadowLabelRow.number, ShadowLabelRow.label)


def explain_disagreement(connection: Connection, row: Row[*tuple[Any, ...]]) -> Disagreement:
    """Describe a row, with any refused command that may be its cause.

    A refusal is tied to no label, so it is matched by its time and its words: "approv" for `approved`.
    """
    query = select(AuditRow.subject, AuditRow.actor, AuditRow.detail)
    query = query.filter_by(repo=row.repo, number=row.number, outcome=AuditResult.REFUSED.value)
    query = query.where(AuditRow.at.between(row.since - GRACE, row.since + GRACE))
    stem = row.label.rpartition("/")[2].removeprefix("needs-")[:STEM]
    query = query.where((AuditRow.subject + AuditRow.detail).icontains(stem, autoescape=True))
    reason = row.reason
    if refusal := connection.execute(query.order_by(AuditRow.id.desc()).limit(1)).first():
        refused = f"we refused {code(refusal.subject)} by {refusal.actor}: {refusal.detail}"
        reason = refused if reason == NEVER_SET else f"{reason}; {refused}"
    held_by = "prowbot" if row.ours else "the live bot"
    return Disagreement(row.repo, row.number, bool(row.base_ref), row.title, row.label, held_by, reason, row.since)
