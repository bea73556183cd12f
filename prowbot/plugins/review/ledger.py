"""Every grant and withdrawal of a hold, an lgtm or an approval. Rows are only ever added."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from prowbot.db.base import Serial
from prowbot.db.records import Record
from prowbot.engine.context import Context
from prowbot.model.events import Origin, Stamp
from prowbot.model.items import TextKind


class Kind(StrEnum):
    HOLD = "hold"
    LGTM = "lgtm"
    APPROVAL = "approval"
    OVERRIDE = "override"  # `approved`, set by hand


class Cause(StrEnum):
    COMMAND = "command"
    REVIEW = "review"
    DISMISSAL = "dismissal"
    LABEL = "label"
    AUTHORSHIP = "authorship"
    PUSH = "push"
    NEW_BASE = "new_base"
    LOST_ACCESS = "lost_access"
    SAME_TREE = "same_tree"  # this and the next two carry an lgtm over a push
    SAME_DIFF = "same_diff"
    TRUSTED_AUTHOR = "trusted_author"


class Entry(Record, kw_only=True):
    __tablename__ = "ledger"
    __table_args__ = (Index("ledger_by_item", "repo", "number"),)

    id: Mapped[Serial] = mapped_column(default=None)
    kind: Mapped[Kind]
    granted: Mapped[bool]
    subject: Mapped[str | None]  # whose grant it is; a withdrawal with none ends everyone's
    actor: Mapped[str | None]
    cause: Mapped[Cause]
    adopted: Mapped[bool] = mapped_column(default=False)  # read from the history, not seen as it happened
    at: Mapped[datetime]  # by GitHub's clock
    recorded_at: Mapped[datetime]
    text_kind: Mapped[TextKind | None]
    text_id: Mapped[int]
    by_edit: Mapped[bool]
    url: Mapped[str | None]
    head_sha: Mapped[str | None]  # None for an adopted approval that may be of an earlier commit
    revision: Mapped[int]
    note: Mapped[str] = mapped_column(default="")
    waives_issue: Mapped[bool] = mapped_column(default=False)
    fingerprint: Mapped[str | None] = mapped_column(default=None)  # of the diff that was granted for

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.at) if self.by_edit else Stamp(self.at, self.text_kind, self.text_id)


def grant(ctx: Context, kind: Kind, cause: Cause, origin: Origin | None = None, **details: Any) -> Entry:
    origin = origin or ctx.origin
    return _entry(ctx, origin, kind=kind, cause=cause, granted=True, subject=origin.actor or "", **details)


def withdrawal(
    ctx: Context, kind: Kind, cause: Cause, subject: str | None, origin: Origin | None = None, **details: Any
) -> Entry:
    return _entry(ctx, origin or ctx.origin, kind=kind, cause=cause, granted=False, subject=subject, **details)


def lapse(ctx: Context, ended: Entry, cause: Cause) -> Entry:
    """Ends a grant because the pull request or its giver has moved on, whichever of the two GitHub dates later."""
    origin = Origin(actor=ctx.origin.actor, stamp=Stamp(max(ctx.origin.stamp.at, ended.at)))
    return withdrawal(ctx, ended.kind, cause, ended.subject, origin)


def _entry(ctx: Context, origin: Origin, **details: Any) -> Entry:
    circumstances: dict[str, Any] = {
        "actor": origin.actor,
        "at": origin.stamp.at,
        "recorded_at": ctx.now,
        "text_kind": origin.text_kind,
        "text_id": origin.text_id,
        "by_edit": origin.text_kind is not None and origin.stamp.kind is None,
        "url": origin.url,
        "head_sha": ctx.pull.head_sha,
        "revision": ctx.revision,
    }
    return Entry(**circumstances | details)


async def standing(ctx: Context, kind: Kind, *also: Entry) -> dict[str, Entry]:
    """The grants in force, by whose they are. `also` counts entries that the handler has yielded just now."""
    return in_force(entry for entry in (*await ctx.records(Entry), *also) if entry.kind is kind)


def in_force(entries: Iterable[Entry]) -> dict[str, Entry]:
    """Replays entries in GitHub's order, given them in order of arrival. A dismissed review never happened."""
    entries = list(entries)
    dismissed = {entry.text_id for entry in entries if entry.cause is Cause.DISMISSAL}
    grants: dict[str, Entry] = {}
    for entry in in_order(entries):
        if entry.cause in (Cause.REVIEW, Cause.DISMISSAL) and entry.text_id in dismissed:
            continue
        if entry.subject is None:
            grants.clear()
        elif entry.granted:
            earlier = grants.get(entry.subject)  # a plain approval keeps the waiver of the one before it
            grants[entry.subject] = replace(entry, waives_issue=True) if earlier and earlier.waives_issue else entry
        else:
            grants.pop(entry.subject, None)
    return grants


def in_order(entries: Iterable[Entry]) -> list[Entry]:
    ordered: list[Entry] = []
    for entry in sorted(entries, key=lambda entry: entry.at):
        # Within a second only some pairs compare, which a sort cannot handle.
        place = len(ordered)
        for earlier in range(len(ordered) - 1, -1, -1):
            if ordered[earlier].at != entry.at:
                break
            if entry.stamp.precedes(ordered[earlier].stamp):
                place = earlier
        ordered.insert(place, entry)
    return ordered
