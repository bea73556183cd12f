"""The gate obeys what holds a merge back in a text whose edit was missed, and nothing that lets it go on."""

from types import SimpleNamespace

import pytest
from sqlalchemy import delete

from prowbot.db.tables import CommandRow
from prowbot.engine.commands.extraction import version_identity

HOLD = "do-not-merge/hold"


@pytest.fixture
async def waiting(queue, repo, erin, alice, bob):
    """A pull request that lacks only its check."""
    await queue(plugins="lifecycle")
    pull = await erin.open_pull(repo, files={"api/types.py": "v1"})
    await alice.set_status(pull, "ci", "pending")
    await bob.comment(pull, "/lgtm\n/approve")
    return pull


@pytest.mark.parametrize(
    ("command", "state", "labels"),
    [
        ("/hold", "open", {"lgtm", "approved", HOLD}),
        ("/approve cancel", "open", {"lgtm"}),
        ("/lgtm cancel", "open", {"approved"}),
        ("/close", "closed", {"lgtm", "approved"}),
    ],
)
async def test_a_command_that_a_missed_edit_added_stops_the_merge(waiting, github, alice, bob, command, state, labels):
    comment = await bob.comment(waiting, "/kind bug")
    with github.holding_webhooks() as late:
        await bob.edit_comment(comment, f"/kind bug\n{command}\n/area api")

    await alice.set_status(waiting, "ci", "success")

    assert (waiting.state, waiting.labels) == (state, labels | {"kind/bug"})
    await github.deliver(*late)
    assert "area/api" in waiting.labels


async def test_a_missed_hold_counts_although_only_its_edit_was_heard(waiting, github, alice, bob):
    with github.holding_webhooks():
        comment = await bob.comment(waiting, "/hold\nuntil the relase")
    await bob.edit_comment(comment, "/hold\nuntil the release")

    await alice.set_status(waiting, "ci", "success")
    assert (waiting.state, HOLD in waiting.labels) == ("open", True)

    await bob.comment(waiting, "/hold cancel")
    assert waiting.state == "merged"


async def test_a_hold_that_a_missed_edit_put_in_the_description_counts(waiting, github, alice, erin):
    with github.holding_webhooks():
        await erin.edit(waiting, body="/hold")
    await erin.comment(waiting, "This webhook shows the new description.")

    await alice.set_status(waiting, "ci", "success")

    assert (waiting.state, HOLD in waiting.labels) == ("open", True)


async def test_a_hold_that_was_refused_as_someone_elses_edit_stays_refused(waiting, bot, alice, bob):
    await bob.edit(waiting, body="/hold")
    assert "do not run" in bot.reply(waiting)

    await alice.set_status(waiting, "ci", "success")

    assert waiting.state == "merged"


async def test_an_edit_does_not_revive_a_hold_from_before_the_bot(queue, github, repo, erin, alice, bob):
    await queue()
    with github.holding_webhooks():
        pull = await erin.open_pull(repo, body="/hold")
        old = await bob.comment(pull, "/hold\nfor the relase")
    await alice.comment(pull, "/approve")
    await bob.edit_comment(old, "/hold\nfor the release")

    await alice.comment(pull, "/lgtm")

    assert pull.state == "merged"


@pytest.mark.parametrize("is_shown_by_a_webhook", [True, False])
async def test_a_missed_edit_to_an_adopted_description_counts(
    queue, github, repo, erin, alice, bob, is_shown_by_a_webhook
):
    await queue(plugins="lifecycle")
    with github.holding_webhooks():
        pull = await erin.open_pull(repo, body="/close")
    await alice.set_status(pull, "ci", "pending")
    await alice.comment(pull, "/approve\n/lgtm")
    with github.holding_webhooks():
        await erin.edit(pull, body="/close\n/hold")
    if is_shown_by_a_webhook:
        await erin.edit(pull, body="/close\n/hold\nThis edit is heard.")

    await alice.set_status(pull, "ci", "success")

    assert (pull.state, HOLD in pull.labels) == ("open", True)


async def test_a_missed_edit_to_a_review_grants_nothing(waiting, alice, bob):
    review = await bob.review(waiting, "comment", "One more thing.")
    review.record.body = "/kind bug"  # GitHub gives an edited review no new time

    await alice.set_status(waiting, "ci", "success")

    assert (waiting.state, waiting.labels) == ("merged", {"lgtm", "approved"})


async def test_a_refusal_that_an_earlier_release_recorded_does_not_stall_the_merge(waiting, bot, alice, bob):
    body = "/hold\n" * 51
    await bob.comment(waiting, body)
    assert "50" in bot.reply(waiting)
    version = version_identity(SimpleNamespace(body=body))  # that release did not record it
    await bot.app.services.database.write(lambda db: db.execute(delete(CommandRow).filter_by(identity=version)))

    await alice.set_status(waiting, "ci", "success")

    assert waiting.state == "merged"
