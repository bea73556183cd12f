"""Every grant and withdrawal of a hold, an lgtm or an approval. Rows are only ever added."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import Connection, bindparam, exists, select, union_all

from prowbot.api import Context, ItemRef, Origin, Text, TextKind, fact
from prowbot.db.records import as_records, load_records
from prowbot.model.accounts import Accounts
from prowbot.model.events import EventOrder
from prowbot.plugins.review.entries import Cause, Entry, Kind
from prowbot.plugins.review.old_entries import with_account_ids

LONG_LEDGER = 100  # rows of one pull request
ROWS_PER_PERSON = 20  # of each kind, that are replayed from a long ledger


def grant(ctx: Context, kind: Kind, cause: Cause, origin: Origin | None = None, **details: Any) -> Entry:
    origin = origin or ctx.origin
    giver = ctx.accounts.login_of(origin.actor or "", origin.actor_id)
    return _entry(ctx, origin, kind=kind, cause=cause, granted=True, subject=giver, **details)


def withdrawal(
    ctx: Context, kind: Kind, cause: Cause, subject: str | None, origin: Origin | None = None, **details: Any
) -> Entry:
    return _entry(ctx, origin or ctx.origin, kind=kind, cause=cause, granted=False, subject=subject, **details)


def lapse(ctx: Context, ended: Entry, cause: Cause) -> Entry:
    """Ends a grant because the pull request or its giver has moved on, whichever of the two GitHub dates later."""
    stamp = EventOrder(max(ctx.origin.stamp.at, ended.at))
    origin = Origin(actor=ctx.origin.actor, actor_id=ctx.origin.actor_id, stamp=stamp)
    return withdrawal(ctx, ended.kind, cause, ended.subject, origin, subject_id=ended.subject_id)


def _entry(ctx: Context, origin: Origin, **details: Any) -> Entry:
    circumstances: dict[str, Any] = {
        "actor": origin.actor,
        "actor_id": origin.actor_id or ctx.accounts.id_of(origin.actor),
        "subject_id": ctx.accounts.id_of(details["subject"]),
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
    return in_force(await entries_of(ctx, *also, kind=kind))


async def entries_of(ctx: Context, *also: Entry, kind: Kind | None = None) -> list[Entry]:
    """The pull request's entries that can still matter, in order of arrival, with those that this event has saved.

    Each names people by the logins that their accounts have now.
    """
    saved = (record for record in ctx.scope.plan.records if isinstance(record, Entry))
    entries = (*await _stored_entries(ctx), *saved, *also)
    return [_with_present_logins(ctx.accounts, entry) for entry in entries if not kind or entry.kind is kind]


async def approvals_before_a_rename(ctx: Context) -> list[Entry]:
    """Return the approvals of people who have another login now, each with the login under which it was given."""
    approvals = (entry for entry in await _stored_entries(ctx) if entry.base_sha and entry.subject)
    return [
        entry for entry in approvals if ctx.accounts.login_of(entry.subject or "", entry.subject_id) != entry.subject
    ]


def _with_present_logins(accounts: Accounts, entry: Entry) -> Entry:
    subject = entry.subject and accounts.login_of(entry.subject, entry.subject_id)
    actor = entry.actor and accounts.login_of(entry.actor, entry.actor_id)
    return entry if (subject, actor) == (entry.subject, entry.actor) else replace(entry, subject=subject, actor=actor)


@fact
async def _stored_entries(ctx: Context) -> list[Entry]:
    """Anyone can add rows without end, so for a long ledger we remember which ones matter and skip the others."""
    key = ("ledger", ctx.item.ref)
    if ids := ctx.cache.derived.get(key):
        entries = await ctx.query(partial(_load_since, ref=ctx.item.ref, ids=ids))
    else:
        entries = await ctx.query(partial(load_records, model=Entry, ref=ctx.item.ref), indexed=True)
    if any(entry.subject and entry.subject_id is None for entry in entries):
        entries = await with_account_ids(ctx, entries)
    if ids or len(entries) > LONG_LEDGER:
        entries = _latest_of_each_person(entries)
        ctx.cache.derived[key] = [entry.id for entry in entries]
    return entries


def has_given_approval(connection: Connection, ref: ItemRef, text: Text) -> bool:
    """Whether an approval was recorded from this text."""
    rows = select(Entry.id).filter_by(repo=ref.repo, number=ref.number, text_kind=text.kind, text_id=text.id)
    return bool(connection.scalar(select(exists(rows.filter_by(kind=Kind.APPROVAL, granted=True)))))


def _load_since(connection: Connection, ref: ItemRef, ids: list[int]) -> list[Entry]:
    """Load the rows with these ids, which are in rising order, and all the rows that were added after them."""
    rows = select(Entry.__table__).filter_by(repo=ref.repo, number=ref.number)
    listed = rows.where(Entry.id.in_(bindparam("ids", ids, literal_execute=True)))
    return as_records(Entry, connection.execute(union_all(listed, rows.where(Entry.id > ids[-1])).order_by("id")).all())


def _latest_of_each_person(entries: Sequence[Entry]) -> list[Entry]:
    """Keep each person's latest entries of each kind. The last decides, unless it is dismissed or retracted.

    Only a person's oldest entries go, so no hold is lost and no withdrawn grant comes back.
    """
    by_person = defaultdict(list)
    for entry in in_order(entries):
        by_person[entry.kind, entry.subject and (entry.subject_id or entry.subject)].append(entry.id)
    latest = {id for ids in by_person.values() for id in ids[-ROWS_PER_PERSON:]}
    return [entry for entry in entries if entry.id in latest]


def in_force(entries: Iterable[Entry]) -> dict[str, Entry]:
    """Replays entries in GitHub's order, given them in order of arrival.

    A dismissed review never happened, and neither did a granting command that was retracted.
    """
    entries = in_order(entries)
    retracted = {(entry.text_kind, entry.text_id): entry.at for entry in entries if entry.cause is Cause.RETRACTION}
    dismissed = {entry.text_id for entry in entries if entry.cause is Cause.DISMISSAL}
    grants: dict[str, Entry] = {}
    for entry in entries:
        if entry.cause in (Cause.REVIEW, Cause.DISMISSAL) and entry.text_id in dismissed:
            continue
        retracted_at = retracted.get((entry.text_kind, entry.text_id))
        is_retracted = entry.granted and entry.cause is Cause.COMMAND and retracted_at and entry.at <= retracted_at
        if is_retracted or entry.cause is Cause.RETRACTION:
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
    """Sort entries, given in order of arrival, by `Stamp.precedes`.

    Within a second only some pairs compare. An entry therefore takes the place of the first to arrive of those that
    it precedes, and otherwise keeps its own.
    """
    entries = list(entries)
    stamps = [entry.stamp for entry in entries]
    places = list(range(len(entries)))
    first_to_arrive: dict[tuple[datetime, TextKind], int] = {}
    for arrival in sorted(places, key=lambda arrival: (stamps[arrival].id, arrival), reverse=True):
        at, kind = stamps[arrival].at, stamps[arrival].kind
        if kind:
            preceded = list(TextKind) if kind is TextKind.DESCRIPTION else [kind]
            place = min(arrival, *(first_to_arrive.get((at, other), arrival) for other in preceded))
            places[arrival] = first_to_arrive[at, kind] = place

    keys = [(stamp.at, place, stamp.id) for stamp, place in zip(stamps, places, strict=True)]
    return [entries[arrival] for arrival in sorted(range(len(entries)), key=keys.__getitem__)]
