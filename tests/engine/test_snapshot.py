from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from prowbot.engine.state.snapshot import Snapshot, events_between
from prowbot.model.events import Closed, Merged, Pushed, ReadyForReview, Retargeted
from prowbot.model.items import Item, ItemRef, Pull, State
from prowbot.model.webhooks import Action, ItemWebhook


def at(second):
    return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=second)


def item(second, head="a", base="main", draft=False, labels="", state=State.OPEN, title="Title"):
    """Without a head, it is as a comment's payload shows it."""
    pull = Pull(head_sha=head, head_ref="topic", head_repo=None, base_ref=base, draft=draft) if head else None
    return Item(
        ref=ItemRef("acme/widget", 1),
        is_pull=True,
        author="erin",
        title=title,
        body="",
        state=state,
        url="",
        created_at=at(0),
        updated_at=at(second),
        labels=frozenset(labels.split()),
        pull=pull,
    )


def webhook(action, shown, **details):
    return ItemWebhook(action=action, actor="bob", item=shown, **details)


def snapshot(start, *notices):
    result = Snapshot(item=start, pull_as_of=start.updated_at, moved_at=at(0))
    for each in notices:
        result = result.with_webhook(each, own=False)
    return result


@pytest.mark.parametrize("action", [action for action in Action if action is not Action.PUSHED])
def test_an_older_payload_changes_nothing(action):
    older = item(4, head="b", base="old", draft=True, labels="x", state=State.CLOSED, title="Old")

    assert snapshot(item(5), webhook(action, older, label="x")) == snapshot(item(5))


def test_payloads_end_the_same_in_any_order():
    notices = [
        webhook(Action.LABELED, item(1, labels="x"), label="x"),
        webhook(Action.PUSHED, item(2, head="b", labels="x"), previous_head="a"),
        webhook(Action.CLOSED, item(3, head="b", labels="x", state=State.CLOSED)),
        webhook(Action.REOPENED, item(4, head="b", labels="x")),
        webhook(Action.TEXT_POSTED, item(5, head=None, labels="x y")),
    ]

    assert {snapshot(item(0), *order).item for order in permutations(notices)} == {item(5, head="b", labels="x y")}


@pytest.mark.parametrize(
    ("action", "details", "expected"),
    [
        (Action.TEXT_POSTED, {}, item(5)),
        (Action.LABELED, {"label": "x"}, item(5, labels="x")),
        (Action.CLOSED, {}, item(5, state=State.CLOSED)),
        (Action.EDITED, {}, item(5, title="New")),
        (Action.EDITED, {"previous_base": "main"}, item(5, title="New", base="next")),
        (Action.DRAFT_CHANGED, {}, item(5, draft=True)),
        (Action.PUSHED, {"previous_head": "a"}, item(5, head="b")),
        (Action.PUSHED, {"previous_head": "z"}, item(5)),
    ],
)
def test_a_payload_of_the_same_second_changes_only_what_it_is_about(action, details, expected):
    shown = item(5, head="b", base="next", draft=True, labels="x y", state=State.CLOSED, title="New")

    assert snapshot(item(5), webhook(action, shown, **details)).item == expected


def test_a_merge_is_final():
    merged = snapshot(item(5, state=State.MERGED))

    assert merged.with_webhook(webhook(Action.REOPENED, item(6)), own=False).item.state is State.MERGED
    assert merged.refreshed(item(5)).item.state is State.MERGED


def test_a_read_that_lags_behind_a_payload_does_not_move_the_state_back():
    closed = snapshot(item(1), webhook(Action.TEXT_POSTED, item(5, head=None, state=State.CLOSED)))

    assert closed.refreshed(item(4)).item.state is State.CLOSED


@pytest.mark.parametrize(
    ("shown", "events"),
    [
        (item(1, draft=True, labels="x"), []),
        (item(1, draft=True, head="b"), [Pushed("a")]),
        (item(1, draft=True, base="next"), [Retargeted("main")]),
        (item(1, state=State.CLOSED), [ReadyForReview(), Closed()]),
        (item(1, draft=True, state=State.MERGED), [Merged()]),
    ],
)
def test_any_payload_or_read_reveals_what_was_missed(shown, events):
    before = snapshot(item(0, draft=True))

    assert events_between(before, before.with_webhook(webhook(Action.TEXT_POSTED, shown), own=False)) == events
    assert events_between(before, before.refreshed(shown)) == events


def test_a_head_that_went_away_and_came_back_counts_as_pushed():
    back = snapshot(item(0), webhook(Action.PUSHED, item(2), previous_head="b"))

    after = back.with_webhook(webhook(Action.PUSHED, item(1, head="b"), previous_head="a"), own=False)

    assert after.item.pull.head_sha == "a"
    assert events_between(back, after) == [Pushed("a")]
