"""Keeps, for each label of a shadowed item, who has it and our last reason."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, select

from prowbot.db.statements import upsert
from prowbot.db.tables import ShadowLabelRow
from prowbot.engine.outbox.outbox import Planned
from prowbot.engine.state.audit import AuditEntry, Result
from prowbot.model.effects import SetLabel
from prowbot.model.items import Item
from prowbot.model.markdown import code

UNKNOWN_TO_US = "nothing of ours sets this label"
NOT_OURS = "a person set it or we found it there, and nothing of ours removes it"


@dataclass(frozen=True, slots=True)
class Decision:
    reason: str
    is_commanded: bool


def decisions_in(wishes: Iterable[Planned], notes: Sequence[AuditEntry]) -> dict[str, Decision]:
    """By label. A rule that leaves a label as it is has decided too."""
    commands = [code(note.subject) for note in notes if note.outcome is Result.DONE]
    decisions = {}
    for wish in wishes:
        if isinstance(label := wish.write, SetLabel):
            if wish.asked_by:
                reason = f"{', '.join(commands) or 'a change'} by {wish.asked_by}"
            else:
                rule = f"a rule of ours {'sets it' if label.present else 'leaves it off'}"
                reason = f"{rule}: {label.because}" if label.because else rule
            decisions[label.name.lower()] = Decision(reason, bool(wish.asked_by))
    return decisions


def compare(
    connection: Connection, item: Item, real: Iterable[str], decisions: dict[str, Decision], now: datetime
) -> None:
    """`item` has our own copy of the labels."""
    key = {"repo": item.ref.repo, "number": item.ref.number}
    loaded = {row.label: row._asdict() for row in connection.execute(select(ShadowLabelRow.__table__).filter_by(**key))}
    ours, theirs = {name.lower() for name in item.labels}, {name.lower() for name in real}

    changed = []
    for label in sorted(ours | theirs | loaded.keys()):
        old = loaded.get(label)
        row: dict[str, Any] = (old or {}) | key | {"label": label, "ours": label in ours, "theirs": label in theirs}
        we_moved = not old or old["ours"] != row["ours"]
        if decision := decisions.get(label):
            if we_moved or decision.is_commanded or not row["reason"].startswith("`"):  # a command outlasts its rule
                row |= {"decided": True, "reason": decision.reason}
        elif we_moved:
            reason = NOT_OURS if row["ours"] else "a person removed it" if old else UNKNOWN_TO_US
            row |= {"decided": False, "reason": reason}
        if not old or (old["ours"], old["theirs"]) != (row["ours"], row["theirs"]):
            row["since"] = now
        if row != old:
            changed.append(row | {"differs": row["ours"] != row["theirs"]})
    upsert(connection, ShadowLabelRow, changed)
