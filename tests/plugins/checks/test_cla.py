import asyncio

import pytest

from prowbot.plugins.checks.cla import NO, YES

pytestmark = pytest.mark.config("cla hold")


async def test_the_label_follows_the_status(pull, alice):
    for context, state, labels in [
        ("other", "success", set()),
        ("EasyCLA", "error", {NO}),
        ("EasyCLA", "success", {YES}),
        ("EasyCLA", "pending", {YES}),
        ("EasyCLA", "failure", {NO}),
    ]:
        await alice.set_status(pull, context, state)
        assert pull.labels == labels


async def test_yes_does_not_outlive_a_push(pull, alice, erin):
    earlier = pull.head_sha
    await alice.set_status(pull, "EasyCLA", "success")

    await erin.push(pull)
    await alice.set_status(pull, "EasyCLA", "success", commit=earlier)

    assert pull.labels == set()


async def test_a_status_may_overtake_the_opening_or_the_push(github, repo, alice, erin):
    with github.holding_webhooks() as held:
        pull = await erin.open_pull(repo)
        await alice.set_status(pull, "EasyCLA", "success")
    for delivery in reversed(held):
        await github.deliver(delivery)
    assert pull.labels == {YES}

    with github.holding_webhooks() as held:
        await erin.push(pull)
        await alice.set_status(pull, "EasyCLA", "success")
    for delivery in reversed(held):
        await github.deliver(delivery)

    assert pull.label_history == [("labeled", YES)]


async def test_a_status_that_is_set_while_the_push_is_being_decided_is_found(github, pull, alice, erin):
    with github.holding_webhooks() as held:
        await erin.push(pull)
    read = github.pause("GET", "/status", after_effect=True)
    deciding = asyncio.create_task(github.deliver(*held))
    await read.reached()

    with github.holding_webhooks():  # it would find no pull request with that head
        await alice.set_status(pull, "EasyCLA", "success")
    read.release()
    await deciding

    assert pull.labels == {YES}


async def test_statuses_that_arrive_swapped_leave_the_latest(github, pull, alice):
    with github.holding_webhooks() as held:
        await alice.set_status(pull, "EasyCLA", "success")
        await alice.set_status(pull, "EasyCLA", "failure")
    for delivery in reversed(held):
        await github.deliver(delivery)

    assert pull.label_history == [("labeled", NO)]


async def test_check_cla_finds_a_lost_status_or_says_that_there_is_none(github, bot, pull, alice, oscar):
    await oscar.comment(pull, "/check-cla")
    assert "no result" in bot.reply(pull)

    with github.holding_webhooks():
        await alice.set_status(pull, "EasyCLA", "success")
    await oscar.comment(pull, "/check-cla")

    assert pull.labels == {YES}


async def test_an_inherited_yes_stays_unless_commits_came_after_it(github, repo, alice, erin):
    with github.holding_webhooks():
        current, outdated = await erin.open_pull(repo), await erin.open_pull(repo)
        await alice.label(current, YES)
        await alice.label(outdated, YES)
        await erin.push(outdated)

    await alice.comment(current, "/hold")
    await alice.comment(outdated, "/hold")

    assert YES in current.labels
    assert YES not in outdated.labels


async def test_a_hold_reads_nothing(github, pull, alice):
    github.calls.clear()

    await alice.comment(pull, "/hold")

    assert [call for call in github.calls if not call.is_write] == []
