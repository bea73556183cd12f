import json
from dataclasses import replace

import pytest

from prowbot.db.tables import AuditRow, DeliveryRow, OutboxRow, ShadowLabelRow
from prowbot.plugins.review.shared.ledger import LedgerEntry
from prowbot.plugins.system.redaction.copies import removed_words, without_arguments
from tests.harness.databases import on_both_databases

HOLD = "do-not-merge/hold"
SECRET = "hunter2"
REASON = f"/hold the password is {SECRET}"
RESYNC = pytest.mark.config("hold label", prowbot_yaml="resync: {every: 10m}")


async def places_with(word, bot, visitor, thread):
    """The pages, tables and comments of ours that have the word."""
    item = f"acme/widget/{thread.number}"
    paths = [f"/pulls/{item}", f"/api/v1/pulls/{item}", "/audit", "/api/v1/audit", "/shadow"]
    paths += [f"/events/{delivery.id}" for delivery in await bot.rows(DeliveryRow)]
    texts = {path: (await visitor.get(path, None)).html for path in paths}
    texts |= {table.__name__: repr(await bot.rows(table)) for table in (AuditRow, LedgerEntry, ShadowLabelRow)}
    texts["comments"] = "".join(comment.body for comment in thread.bot_comments)
    return [place for place, text in texts.items() if word in text]


@on_both_databases
async def test_a_deleted_holds_reason_goes_everywhere_and_the_hold_stays(bot, operator, pull, alice, bob, erin):
    comment = await bob.comment(pull, REASON)
    await alice.comment(pull, "/hold for the release")
    await erin.comment(pull, "/why")
    assert {"/audit", "LedgerEntry", "comments"} <= set(await places_with(SECRET, bot, operator, pull))
    assert SECRET in bot.reply(pull)

    await alice.delete_comment(comment)

    assert await places_with(SECRET, bot, operator, pull) == []
    assert SECRET not in repr(await bot.rows(OutboxRow))
    assert HOLD in pull.labels
    assert [(entry.actor, entry.note) for entry in await bot.rows(LedgerEntry) if entry.kind == "hold"] == [
        ("bob", ""),
        ("alice", "for the release"),
    ]
    assert "/hold [removed]" in [row.subject for row in await bot.rows(AuditRow)]


@pytest.mark.parametrize("line", [f"/kind {SECRET}", f"/lgtm cancel {SECRET} {'x' * 300}", f"/assign @{SECRET}"])
@pytest.mark.config("hold label lgtm assign")
async def test_an_edit_blanks_only_what_it_took_out_even_in_our_reply(bot, operator, pull, bob, line):
    comment = await bob.comment(pull, f"{line}\n/hold for the release")

    await bob.edit_comment(comment, "/hold for the release")

    bot.replies(pull)
    assert await places_with(SECRET, bot, operator, pull) == []
    assert "LedgerEntry" in await places_with("for the release", bot, operator, pull)


@pytest.mark.config("retitle")
async def test_a_title_that_was_changed_back_leaves_the_audit_log(bot, stranger, pull, bob):
    comment = await bob.comment(pull, f"/retitle log in with {SECRET}")
    await bob.edit(pull, title="Log in")

    await bob.delete_comment(comment)

    assert await places_with(SECRET, bot, stranger, pull) == []


async def test_an_admin_sees_a_comment_in_its_payload_until_it_is_deleted(bot, operator, pull, bob):
    comment = await bob.comment(pull, f"the password is {SECRET}")
    assert [place.split("/")[1] for place in await places_with(SECRET, bot, operator, pull)] == ["events"]

    await bob.delete_comment(comment)

    assert await places_with(SECRET, bot, operator, pull) == []


@RESYNC
async def test_reasons_that_are_still_in_their_texts_stay(bot, repo, erin, bob):
    pull = await erin.open_pull(repo, body="/hold for\u00a0the \u201cİzmir\u201d\u200b *release*")
    await bob.review(pull, "comment", "/hold in a review")
    bot.reply(pull)
    await bob.comment_on_code(pull, "/hold on the code")
    comment = await bob.comment(pull, f"/HOLD a<!-- b -->c, @erin {'long ' * 500}\r\nthanks")
    reasons = [entry.note for entry in await bot.rows(LedgerEntry)]

    await bob.edit_comment(comment, comment.body.replace("thanks", "thank you"))
    await erin.edit(pull, body=f"{pull.body}\n\nMore words.")
    with bot.github.holding_webhooks():  # so that the resync reads the history
        await bob.comment(pull, "/kind bug")
    await bot.wait(minutes=10)

    assert len(list(filter(None, reasons))) == 4
    assert [entry.note for entry in await bot.rows(LedgerEntry)] == reasons


async def test_reviews_and_code_comments_count(bot, github, operator, pull, bob):
    with github.holding_webhooks() as held:
        review = await bob.review(pull, "comment", REASON)
    await github.deliver(*held)
    await bob.delete_comment(await bob.comment_on_code(pull, REASON))

    review.record.body = ""
    edit = held[0].payload | {"action": "edited", "changes": {"body": {"from": REASON}}}
    edit["review"]["body"] = None
    await github.deliver(replace(held[0], action="edited", body=json.dumps(edit).encode(), guid="edit"))

    assert await places_with(SECRET, bot, operator, pull) == []
    assert HOLD in pull.labels


@pytest.mark.parametrize("is_heard", [True, False])
async def test_an_edit_of_the_description_counts(bot, github, operator, repo, erin, bob, is_heard):
    pull = await erin.open_pull(repo, body=REASON)
    await bot.wait(seconds=5)

    with github.holding_webhooks() as held:
        await erin.edit(pull, body="Nothing to see.")
    await (github.deliver(*held) if is_heard else bob.comment(pull, "a remark"))

    assert await places_with(SECRET, bot, operator, pull) == []


@RESYNC
@pytest.mark.parametrize("is_deleted", [True, False])
async def test_the_resync_makes_up_for_a_lost_webhook(bot, github, operator, pull, bob, is_deleted):
    comment = await bob.comment(pull, REASON)
    await bot.wait(minutes=10)

    with github.holding_webhooks():
        await (bob.delete_comment(comment) if is_deleted else bob.edit_comment(comment, "never mind"))
    await bot.wait(minutes=10)

    assert await places_with(SECRET, bot, operator, pull) == []
    assert HOLD in pull.labels


async def test_a_deletion_that_overtakes_its_comment_counts(bot, github, operator, pull, bob):
    with github.holding_webhooks() as held:
        await bob.delete_comment(await bob.comment(pull, REASON))

    for webhook in reversed(held):
        await github.deliver(webhook)
    await bot.wait(minutes=2)

    assert await places_with(SECRET, bot, operator, pull) == []


async def test_an_adopted_holds_reason_goes_too(bot, github, operator, repo, erin, bob):
    with github.holding_webhooks():
        pull = await erin.open_pull(repo)
        comment = await bob.comment(pull, REASON)
        await bob.label(pull, HOLD)
    await bob.comment(pull, "/kind bug")
    assert "LedgerEntry" in await places_with(SECRET, bot, operator, pull)

    await bob.delete_comment(comment)

    assert await places_with(SECRET, bot, operator, pull) == []


@pytest.mark.config("hold", prowbot_yaml="shadow: {'*': true}")
async def test_it_works_in_shadow_mode(bot, operator, pull, bob):
    await bob.delete_comment(await bob.comment(pull, REASON))

    assert await places_with(SECRET, bot, operator, pull) == []


async def test_deleting_a_hold_or_a_remark_costs_no_request(github, pull, bob):
    comments = [await bob.comment(pull, text) for text in (REASON, "a remark")]
    github.calls.clear()

    for comment in comments:
        await bob.delete_comment(comment)

    assert github.calls == []


@pytest.mark.parametrize(
    ("line", "kept"),
    [("/hold cancel it is fine", "/hold cancel [removed]"), ("atlantis plan -- -var a=b", "atlantis plan [removed]")],
)
def test_a_blanked_command_keeps_its_verb_and_has_nothing_more_to_lose(line, kept):
    assert without_arguments(line) == kept
    assert removed_words(kept, "") == set()
