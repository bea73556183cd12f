import pytest

from tests.plugins.review.conversation import HOLD, ledger, newest_first, review_option

pytestmark = pytest.mark.config("hold label")


@pytest.mark.parametrize("lift", ["/hold cancel", "/unhold", "/remove-hold", "/hold cancel it is fixed"])
async def test_anyone_holds_and_any_member_lifts(pull, oscar, erin, lift):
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


async def test_a_stranger_lifts_only_their_own_hold_even_as_the_author(bot, repo, bob, oscar):
    pull = await oscar.open_pull(repo)
    await bob.comment(pull, "/hold")

    await oscar.edit(pull, body="/hold\n/hold cancel")
    assert bot.reply(pull) == "@oscar the hold of `bob` stays. Only they or a member or collaborator can lift it."
    assert pull.labels == {HOLD}

    await bob.comment(pull, "/unhold")
    await oscar.comment(pull, "/hold")
    await oscar.comment(pull, "/unhold")
    assert pull.labels == set()


@review_option("anyone_lifts_holds")
async def test_a_repository_can_let_strangers_lift_any_hold(pull, bob, oscar):
    await bob.comment(pull, "/hold")
    await oscar.comment(pull, "/unhold")

    assert pull.labels == set()


async def test_lifting_ones_own_hold_asks_for_no_rights(github, pull, bob):
    await bob.comment(pull, "/hold")
    before = len(github.calls)

    await bob.comment(pull, "/unhold")

    assert len(github.calls) - before == 1


@pytest.mark.parametrize(("lifter", "labels"), [("erin", set()), ("oscar", {HOLD})])
async def test_a_lift_that_overtakes_someone_elses_hold_counts_only_from_a_member(github, pull, bob, lifter, labels):
    async with newest_first(github):
        await bob.comment(pull, "/hold")
        await github.person(lifter).comment(pull, "/unhold")

    assert pull.labels == labels


async def test_a_stranger_cannot_make_a_missed_label_their_own(bot, github, pull, bob, oscar):
    with github.holding_webhooks():
        await bob.label(pull, HOLD)

    await oscar.comment(pull, "/hold\n/unhold")

    assert "the hold of `bob` stays" in bot.reply(pull)
    assert pull.labels == {HOLD}


@pytest.mark.parametrize("by_command", [False, True])
async def test_a_stranger_cannot_make_an_adopted_hold_their_own(bot, github, repo, bob, oscar, by_command):
    with github.holding_webhooks():
        pull = await oscar.open_pull(repo)
        await oscar.comment(pull, "/hold")
        if by_command:
            await bob.comment(pull, "/hold")
        await (github.person(github.bot_login) if by_command else bob).label(pull, HOLD)
        await oscar.comment(pull, "/unhold\n/hold")

    await oscar.comment(pull, "/unhold")

    assert "the hold of `bob` stays" in bot.reply(pull)
    assert pull.labels == {HOLD}
