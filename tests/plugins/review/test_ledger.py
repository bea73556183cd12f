from datetime import UTC, datetime
from itertools import combinations, product
from types import SimpleNamespace

import pytest

from prowbot.model.events import EventOrder
from prowbot.model.items import TextKind
from prowbot.plugins.review.shared import ledger
from prowbot.plugins.review.shared.ledger import LedgerEntry
from tests.plugins.review.conversation import HOLD


async def test_each_row_says_who_when_on_which_head_where_and_why(bot, pull, bob, carol, erin):
    first = pull.head_sha
    comment = await bob.comment(pull, "/hold for the release\n/lgtm")
    await erin.push(pull)
    pushed_at = pull.record.updated_at
    review = await bob.review(pull, "approve")
    lift = await carol.comment(pull, "/unhold")

    rows = await bot.rows(LedgerEntry)

    assert [(row.kind, row.granted, row.subject, row.actor, row.cause) for row in rows] == [
        ("approval", True, "erin", "erin", "authorship"),
        ("hold", True, "bob", "bob", "command"),
        ("lgtm", True, "bob", "bob", "command"),
        ("lgtm", False, "bob", "erin", "push"),
        ("approval", True, "bob", "bob", "review"),
        ("hold", False, None, "carol", "command"),
    ]
    assert [(row.at, row.head_sha, row.text_id, row.url) for row in rows] == [
        (pull.record.created_at, first, 0, pull.url),
        (comment.record.created_at, first, comment.id, comment.url),
        (comment.record.created_at, first, comment.id, comment.url),
        (pushed_at, pull.head_sha, 0, None),
        (review.record.created_at, pull.head_sha, review.id, review.url),
        (lift.record.created_at, pull.head_sha, lift.id, lift.url),
    ]
    assert rows[1].note == "for the release"


@pytest.mark.parametrize("change", ["edit", "delete"])
async def test_editing_or_deleting_a_comment_ends_only_its_approval(pull, bob, change):
    comment = await bob.comment(pull, "/hold\n/lgtm\n/approve")

    await (bob.edit_comment(comment, "Never mind.") if change == "edit" else bob.delete_comment(comment))

    assert pull.labels == {HOLD, "lgtm"}


async def test_nobody_can_edit_an_approval_into_an_approvers_comment(bot, pull, bob, carol):
    comment = await bob.comment(pull, "Looking.")

    await carol.edit_comment(comment, "/lgtm\n/approve")

    assert "do not run" in bot.reply(pull)
    assert pull.labels == set()


async def test_a_redelivery_adds_no_row_and_undoes_no_cancel(bot, github, pull, bob):
    with github.holding_webhooks() as held:
        await bob.comment(pull, "/lgtm\n/approve")
    await github.deliver(*held)
    await bob.comment(pull, "/lgtm cancel\n/approve cancel")
    rows = await bot.rows(LedgerEntry)

    await github.deliver(*held)

    assert await bot.rows(LedgerEntry) == rows
    assert pull.labels == set()


def test_entries_of_one_second_go_by_id_where_they_compare_and_otherwise_by_arrival():
    at = datetime(2026, 1, 1, tzinfo=UTC)
    stamps = [EventOrder(at), EventOrder(at, TextKind.DESCRIPTION), EventOrder(at, TextKind.REVIEW, 2)]
    stamps += [EventOrder(at, TextKind.COMMENT, id) for id in (1, 3)]

    for arrived in product(stamps, repeat=4):
        ordered = ledger.in_order(SimpleNamespace(stamp=stamp, arrival=n) for n, stamp in enumerate(arrived))

        for first, second in combinations(ordered, 2):
            assert not second.stamp.precedes(first.stamp)
            if first.arrival > second.arrival:
                assert any(first.stamp.precedes(stamp) for stamp in arrived[: second.arrival + 1])


async def test_a_flood_of_commands_is_not_read_again_and_hides_nobody_elses(bot, pull, bob, oscar, monkeypatch):
    await bob.comment(pull, "/hold\n/approve")
    for turn in range(4):
        await oscar.comment(pull, "\n".join(f"/hold {turn} {n}\n/approve cancel" for n in range(25)))
        assert "no approval to withdraw" in bot.reply(pull)
    await oscar.comment(pull, "/hold")
    sorted_at_once, in_order = [], ledger.in_order
    monkeypatch.setattr(ledger, "in_order", lambda entries: sorted_at_once.append(len(entries)) or in_order(entries))

    await oscar.comment(pull, "/hold")

    assert max(sorted_at_once) < 50 < 200 < len(await bot.rows(LedgerEntry))
    assert pull.labels == {HOLD, "approved"}
    await bob.comment(pull, "/unhold")
    assert pull.labels == {"approved"}


async def test_a_long_ledger_does_not_bring_back_a_cancelled_approval(bot, pull, bob, monkeypatch):
    monkeypatch.setattr(ledger, "LONG_LEDGER", 2)
    monkeypatch.setattr(ledger, "ROWS_PER_PERSON", 2)
    await bob.comment(pull, "/approve\n/hold")
    await bob.comment(pull, "/approve cancel")

    for _ in range(2):  # their rows push the cancel out of those that are replayed
        await bob.delete_comment(await bob.comment(pull, "/approve"))

    assert pull.labels == {HOLD}
