"""Picks the items for which GitHub's lists of recent changes differ from the bot's records."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from prowbot.api import Item, State, Text, TextKind, command_lines
from prowbot.engine.commands.extraction import load_handled, unhandled_lines
from prowbot.engine.outbox import outbox
from prowbot.engine.state.item_state import ItemState, load_state
from prowbot.plugins.review.shared.ledger import has_given_approval
from prowbot.plugins.system.redaction.copies import anchor_of, quoted_lines, removed_words
from prowbot.plugins.system.resync.items import ResyncItem

TOUCH_DELAY = timedelta(seconds=1)  # a comment can set its item's `updated_at` this much later than its own
MAX_LINES = 20  # an item with more unhandled command lines is compared without parsing them first


@dataclass(frozen=True, slots=True)
class RecentChanges:
    """The items and comments of a repository that have changed since a time."""

    since: datetime
    items: Sequence[Item]
    comments: Sequence[tuple[int, Text]]


def find_differences(connection: Connection, changes: RecentChanges, bots: Collection[str]) -> list[ResyncItem]:
    """Return a task for each item that differs from its stored state, or that may have a missed command."""
    texts = defaultdict(list)
    for number, text in changes.comments:
        texts[number].append(text)

    tasks = []
    for item in changes.items:
        own = texts[item.ref.number]
        posted = [text for text in own if text.author not in bots and text.updated_at >= changes.since]
        lines = [line for text in posted for line in _unhandled_lines(connection, item, text)]
        is_new = item.created_at >= changes.since
        if state := load_state(connection, item.ref):
            differs = _differs(connection, state, item) or _is_unexplained(item, own, state)
            differs = differs or any(_may_have_lost_something(connection, item, text) for text in posted)
            differs = differs or (is_new and bool(state.snapshot.missed_opening))
        else:
            differs = is_new or (item.is_pull and item.state is State.OPEN and _is_unexplained(item, own, None))
        task = ResyncItem(item.ref, changes.since, item.is_pull, is_new)
        needs_probe = bool(state) and item.is_pull and item.state is State.OPEN
        if differs or len(lines) > MAX_LINES:
            tasks.append(task)
        elif lines or needs_probe:
            tasks.append(replace(task, only_for=tuple(lines), needs_probe=needs_probe))
    return tasks


def _unhandled_lines(connection: Connection, item: Item, text: Text) -> list[str]:
    return list(unhandled_lines(text, load_handled(connection, item.ref, text))) if command_lines(text.body) else []


def _may_have_lost_something(connection: Connection, item: Item, text: Text) -> bool:
    """Say whether an edit may have removed an approval, or has removed words that the bot has copied."""
    if text.updated_at == text.created_at:
        return False
    if has_given_approval(connection, item.ref, text):
        return True
    anchor = anchor_of(text.url)
    return any(removed_words(line, text.body) for line in quoted_lines(connection, item.ref, anchor).get(anchor, ()))


def _differs(connection: Connection, state: ItemState, listed: Item) -> bool:
    stored = outbox.expected_item(state.snapshot, outbox.request_last_writes(connection, listed.ref)())
    has_moved = bool(listed.pull) and _head_base_and_draft(stored) != _head_base_and_draft(listed)
    if listed.updated_at < stored.updated_at:
        return has_moved  # a comment's webhook updates the time, but does not give the head
    labels = state.real_labels.names if state.real_labels else stored.labels
    return (
        (stored.state, stored.title, stored.body) != (listed.state, listed.title, listed.body)
        or {label.lower() for label in labels} != {label.lower() for label in listed.labels}
        or has_moved
    )


def _head_base_and_draft(item: Item) -> tuple[str, str, bool] | None:
    return (item.pull.head_sha, item.pull.base_ref, item.pull.draft) if item.pull else None


def _is_unexplained(item: Item, texts: Sequence[Text], state: ItemState | None) -> bool:
    """Say whether an item was updated after all known changes, which is the only trace that a review leaves."""
    explained = [text.updated_at + TOUCH_DELAY for text in texts if text.kind is TextKind.COMMENT]
    if state:
        explained.append(state.snapshot.item.updated_at)
    return all(item.updated_at > time for time in explained)
