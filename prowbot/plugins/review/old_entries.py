"""Finds the accounts behind ledger entries that were stored with a login alone, from the pull request's history."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from prowbot.api import Context, TextKind, facts
from prowbot.model.items import History
from prowbot.plugins.review.entries import Cause, Entry, Kind

LABELS = {Kind.HOLD: "do-not-merge/hold", Kind.LGTM: "lgtm", Kind.APPROVAL: "lgtm", Kind.OVERRIDE: "approved"}
SAME_MOMENT = timedelta(seconds=2)  # between a label's event in the timeline and the time in its webhook

Found = dict[int, tuple[int, str]]  # an account's id and login, by the id of an entry


async def with_account_ids(ctx: Context, entries: Sequence[Entry]) -> list[Entry]:
    """Fill in the missing ids. A grant that nothing ties to an account is left out, but such a hold stays."""
    old = [entry for entry in entries if entry.subject and entry.subject_id is None]
    key = f"ledger accounts {ctx.item.ref} {old[-1].id}"
    found = await ctx.cache.fixed(key, Found, partial(_find, ctx, old))
    ctx.accounts.add_unknown(dict(found.values()))

    completed = []
    for entry in entries:
        if not entry.subject or entry.subject_id is not None:
            completed.append(entry)
        elif entry.id in found:
            id = found[entry.id][0]
            completed.append(replace(entry, subject_id=id, actor_id=id if entry.actor == entry.subject else None))
        elif entry.kind is Kind.HOLD or not entry.granted:
            completed.append(replace(entry, subject=f"{entry.subject.partition('#')[0]}#unknown"))
    return completed


async def _find(ctx: Context, entries: Sequence[Entry]) -> Found:
    history = await facts.history(ctx)
    author = ctx.item if ctx.item.author_id else await ctx.github.items.pull(ctx.item.ref.number)
    if author.author_id:
        ctx.accounts.record({author.author_id: author.author})
    writers = {(text.kind, text.id): text.author_id for text in history.texts}

    ids: dict[int, int | None] = {}
    for entry in entries:
        if entry.cause is Cause.AUTHORSHIP or entry.text_kind is TextKind.DESCRIPTION:
            ids[entry.id] = author.author_id
        elif entry.text_kind:
            ids[entry.id] = writers.get((entry.text_kind, entry.text_id))
        else:
            ids[entry.id] = _labeller(ctx, history, entry)

    # A hold or a withdrawal that has no comment to go by takes the account of the nearest entry with the same login.
    for entry in entries:
        if ids[entry.id] is None and (entry.kind is Kind.HOLD or not entry.granted):
            others = [other for other in entries if other.subject == entry.subject and ids[other.id]]
            nearest = min(others, key=lambda other: (other.id > entry.id, abs(other.id - entry.id)), default=entry)
            ids[entry.id] = ids[nearest.id]
    return {entry: (id, ctx.accounts.logins[id]) for entry, id in ids.items() if id}


def _labeller(ctx: Context, history: History, entry: Entry) -> int | None:
    """Return the account that added the entry's label. The history shows everyone under today's login."""
    additions = [
        change for change in history.label_changes if change.added and change.label.lower() == LABELS[entry.kind]
    ]
    # Where the webhook was lost, the entry is dated later than the label.
    recorded_by = max(entry.at, entry.recorded_at) + SAME_MOMENT
    if any(change.actor == entry.subject and change.at <= recorded_by for change in additions):
        return ctx.accounts.id_of(entry.subject)

    # Whoever added it may have another login now.
    people = {change.actor for change in additions if abs(change.at - entry.at) <= SAME_MOMENT}
    people = {login for login in people if not ctx.is_bot(login)}
    return ctx.accounts.id_of(people.pop()) if entry.granted and len(people) == 1 else None
