"""A read that is a few seconds behind does not overrule what a webhook has already told."""

from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta

import pytest

from prowbot.plugins.review.shared.ledger import LedgerEntry
from prowbot.simulator.rough import CALM

READY = "/lgtm\n/approve"
TIDE = "tide: {queries: [{repos: [acme/widget], labels: [lgtm, approved]}], blocker_label: stop}"

pytestmark = pytest.mark.config(
    "hold label lgtm approve override", config_yaml=TIDE, prowbot_yaml="merge: {'*': {settle_time: 0s}}"
)


@pytest.fixture
def lagging(github, bot):
    """Within the block, reads of these routes lack what people do. Afterwards the bot gets time to catch up."""

    @asynccontextmanager
    async def lagging(*routes):
        await bot.wait(minutes=6)
        roughness = replace(CALM, lag=1, max_lag=timedelta(minutes=5), lagging_routes=routes, shows_own_writes=False)
        rough = github.roughen(1, roughness)
        yield
        assert any(answer.as_of < answer.mark for answer in rough.answers), "no read has lagged"
        await rough.calm()
        for _ in range(3):
            await bot.wait(seconds=10)

    return lagging


@pytest.fixture
async def waiting(pull, alice):
    """A pull request that waits only for the status `lint`."""
    await alice.set_status(pull, "unit", "success")
    await alice.set_status(pull, "lint", "pending")
    await alice.comment(pull, READY)
    return pull


async def test_a_failure_that_a_reading_lacks_still_blocks_the_merge(bot, lagging, repo, waiting, alice):
    async with lagging("/check-runs"):
        await repo.add_check_run(waiting, "build", "failure")
        await alice.comment(waiting, "/override absent")  # which reads the checks afresh
        await alice.set_status(waiting, "lint", "success")

    assert waiting.state == "open"
    assert "These can be: `build` and `lint`" in bot.reply(waiting)


async def test_a_pass_that_a_reading_lacks_still_counts(bot, lagging, waiting, alice):
    await alice.comment(waiting, "/hold")
    async with lagging("/status"):
        await alice.set_status(waiting, "lint", "success")
        await alice.comment(waiting, "/override absent")

    assert "Every check has passed" in bot.reply(waiting)


async def test_a_blocker_issue_that_the_list_lacks_halts_merges(lagging, repo, waiting, alice, issue):
    async with lagging("/issues"):
        await alice.label(issue, "stop")
        await alice.set_status(waiting, "lint", "success")

    assert waiting.state == "open"


async def test_a_closed_blocker_issue_that_is_still_listed_halts_only_for_a_moment(lagging, pull, alice, issue):
    await alice.label(issue, "stop")
    await alice.comment(pull, READY)

    async with lagging("/issues"):
        await alice.close(issue)

    assert pull.state == "merged"


@pytest.mark.parametrize("by_edit", [False, True])
async def test_a_new_approval_is_not_taken_for_a_deleted_one(lagging, pull, alice, dave, by_edit):
    await dave.comment(pull, "/lgtm")
    remark = await alice.comment(pull, "Let me see.")

    async with lagging("/timeline", "/comments/{id}"):
        await (alice.edit_comment(remark, "/approve") if by_edit else alice.comment(pull, "/approve"))

    assert pull.state == "merged"


@pytest.mark.config("hold assign")
async def test_the_reason_of_a_new_hold_is_not_taken_for_deleted_words(bot, lagging, pull, alice, oscar):
    async with lagging("/timeline", "/comments/{id}"):
        await alice.comment(pull, "/hold until the release")
        await oscar.comment(pull, "/unassign @alice")  # a stranger's command is checked against the timeline

    assert [entry.note for entry in await bot.rows(LedgerEntry) if entry.note] == ["until the release"]


@pytest.mark.config("assign")
async def test_a_stranger_does_not_undo_an_assignment_that_the_timeline_lacks(bot, lagging, issue, alice, oscar):
    async with lagging("/timeline"):
        await alice.assign(issue, "bob")
        await oscar.comment(issue, "/unassign @bob")

    assert issue.assignees == {"bob"}
    assert "would undo a maintainer's decision" in bot.reply(issue)


@pytest.mark.config("cla")
async def test_the_cla_label_follows_a_status_that_was_not_listed_at_first(lagging, pull, alice):
    await alice.set_status(pull, "EasyCLA", "failure")

    async with lagging("/status"):
        await alice.set_status(pull, "EasyCLA", "success")

    assert pull.labels == {"cncf-cla: yes"}


@pytest.mark.config(
    "cherry-pick-approved lgtm approve",
    plugins_yaml="cherry_pick_approved: [{org: acme, repo: widget, approvers: [alice], branchregexp: main}]",
    config_yaml="",
)
async def test_a_failure_that_is_not_listed_yet_keeps_a_pick_from_being_approved(bot, lagging, pull, alice):
    await alice.comment(pull, READY)

    async with lagging("/status"):
        await alice.set_status(pull, "unit", "failure")
        await alice.review(pull, "approve")

    assert "`unit` failed" in bot.reply(pull)


@pytest.mark.config("release-note")
async def test_a_release_note_is_taken_from_a_comment_that_was_not_listed_at_first(lagging, repo, erin, bob):
    pull = await erin.open_pull(repo, body="```release-note\nNONE\n```")

    async with lagging("/comments", "/pulls/{number}"):
        await erin.edit(pull, body="New words\n\n```release-note\nNONE\n```")
        await bob.comment(pull, "/release-note-edit\n```release-note\nFaster\n```")

    assert pull.body == "New words\n\n```release-note\nFaster\n```"


async def test_a_pull_request_first_heard_of_by_a_comment_is_adopted_from_an_older_read(
    github, lagging, repo, erin, bob
):
    with github.holding_webhooks():
        pull = await erin.open_pull(repo, {"api/types.py": "v1"})

    async with lagging("/pulls/{number}"):
        await bob.comment(pull, "/approve")

    assert "approved" in pull.labels
