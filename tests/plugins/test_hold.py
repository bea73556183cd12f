import pytest

from tests.plugins.review.conversation import HOLD, ledger, newest_first

pytestmark = pytest.mark.config("hold label")


@pytest.mark.parametrize("lift", ["/hold cancel", "/unhold", "/remove-hold", "/hold cancel it is fixed"])
async def test_anyone_holds_and_anyone_lifts(pull, oscar, erin, lift):
    await oscar.comment(pull, "/hold until the release")
    assert pull.labels == {HOLD}

    await erin.comment(pull, lift)
    assert pull.labels == set()


async def test_a_reason_that_mentions_cancelling_still_holds(pull, bob):
    await bob.comment(pull, "/hold cancellation is broken")

    assert pull.labels == {HOLD}


async def test_an_issue_cannot_be_held(bot, issue, bob):
    await bob.comment(issue, "/hold")

    assert "works only on pull requests" in bot.reply(issue)
    assert issue.labels == set()


async def test_a_hold_outlasts_a_push_and_a_reopening(pull, bob, erin):
    await bob.comment(pull, "/hold")

    await erin.push(pull)
    await erin.close(pull)
    await erin.reopen(pull)

    assert pull.label_history == [("labeled", HOLD)]


async def test_the_label_set_and_removed_by_hand_is_a_hold_and_its_end(bot, pull, bob, carol):
    await bob.label(pull, HOLD)
    await carol.unlabel(pull, HOLD)

    assert pull.labels == set()
    assert await ledger(bot, "hold") == ["+bob label", "-* label"]


@pytest.mark.parametrize(("first", "last", "labels"), [("/hold", "/unhold", set()), ("/unhold", "/hold", {HOLD})])
async def test_the_later_command_wins_whichever_arrives_first(github, pull, bob, first, last, labels):
    async with newest_first(github):
        await bob.comment(pull, first)
        await bob.comment(pull, last)

    assert pull.labels == labels


async def test_a_label_whose_webhook_was_lost_is_a_hold_by_whoever_set_it(bot, github, pull, bob, erin):
    with github.holding_webhooks():
        await bob.label(pull, HOLD)

    await erin.push(pull)

    assert pull.labels == {HOLD}
    assert await ledger(bot, "hold") == ["+bob label"]


async def test_a_late_lift_ends_a_hold_that_we_learnt_of_from_a_later_event(github, pull, bob, erin):
    async with newest_first(github):
        await bob.label(pull, HOLD)
        await bob.comment(pull, "/unhold")
        await erin.push(pull)

    assert pull.labels == set()


async def test_a_hold_lifted_by_hand_ends_even_if_a_later_event_arrives_first(github, pull, bob, erin):
    await bob.comment(pull, "/hold")

    async with newest_first(github):
        await bob.unlabel(pull, HOLD)
        await erin.push(pull)

    assert pull.labels == set()
