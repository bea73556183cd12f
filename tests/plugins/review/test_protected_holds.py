import pytest

from tests.plugins.review.conversation import HOLD, newest_first, review_option

pytestmark = [pytest.mark.config("hold"), review_option("protect_holds")]


async def test_people_lift_only_their_own_holds_and_an_approver_lifts_all(bot, pull, bob, carol, dave, erin):
    await dave.comment(pull, "/hold")
    await erin.comment(pull, "/hold")

    await erin.comment(pull, "/unhold")
    assert bot.reply(pull) == (
        "@erin the hold of `dave` stays. Only they or an approver of the changed files can lift it."
    )

    await carol.unlabel(pull, HOLD)  # she approves other files
    assert "the hold of `dave` stays" in bot.reply(pull)
    assert pull.labels == {HOLD}

    await dave.comment(pull, "/unhold")
    assert pull.labels == set()

    await dave.comment(pull, "/hold")
    await bob.comment(pull, "/unhold")
    assert pull.labels == set()


@pytest.mark.parametrize(("lifter", "labels"), [("bob", set()), ("erin", {HOLD})])
async def test_a_lift_that_arrives_before_the_hold_counts_only_from_an_approver(github, pull, dave, lifter, labels):
    async with newest_first(github):
        await dave.comment(pull, "/hold")
        await github.person(lifter).comment(pull, "/unhold")

    assert pull.labels == labels


async def test_a_hold_whose_webhook_was_lost_is_protected_too(bot, github, pull, carol, erin):
    with github.holding_webhooks():
        await carol.label(pull, HOLD)

    await erin.comment(pull, "/unhold")

    assert "the hold of `carol` stays" in bot.reply(pull)
    assert pull.label_history == [("labeled", HOLD)]


async def test_an_adopted_hold_stays_its_holders_after_someone_elses_lift(github, repo, carol, dave, erin):
    with github.holding_webhooks():
        pull = await erin.open_pull(repo)
        await dave.comment(pull, "/hold")
        await github.person(github.bot_login).label(pull, HOLD)
        await erin.comment(pull, "/unhold")

    await dave.comment(pull, "/unhold")

    assert pull.labels == set()


@pytest.mark.config(files={"OWNERS": None, "api/OWNERS": None})
async def test_without_owners_write_access_stands_in(bot, pull, carol, dave, erin):
    await dave.comment(pull, "/hold")
    await erin.comment(pull, "/unhold")
    assert "stays" in bot.reply(pull)

    await carol.comment(pull, "/unhold")

    assert pull.labels == set()


async def test_write_access_lifts_no_hold_while_the_files_are_unknown(bot, github, repo, erin, dave, carol):
    github.lag.slow_diffs = True
    pull = await erin.open_pull(repo, {"api/new.py": "1"})
    await dave.comment(pull, "/hold")

    await carol.comment(pull, "/unhold")

    assert "the hold of `dave` stays" in bot.reply(pull)
