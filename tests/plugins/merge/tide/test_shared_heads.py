"""A status on a commit passes only if it does for every open pull request with that head."""

import asyncio

import pytest
from sqlalchemy import delete

from prowbot.db.tables import IS_STATUS, ItemRow, OutboxRow
from tests.harness.databases import rows, until
from tests.plugins.jobs.runs.jobs import job
from tests.plugins.merge.tide.conftest import QUERY

READY = "/lgtm\n/approve"


@pytest.fixture
def twin_of(repo, bob):
    """Opens a second pull request for the same branch, into `release`."""
    repo.create_branch("release")

    async def twin_of(pull, by=bob):
        branch = f"{pull.author}:{pull.head_ref}"
        return await by.open_pull(repo, head=branch, base="release", maintainer_can_modify=False)

    return twin_of


def states(repo, sha, context):
    return [status.state for status in repo.status_history(sha) if status.context == context]


async def test_the_status_passes_once_both_are_ready(queue, tide, twin_of, repo, alice, erin):
    await queue(status_only=True)
    first = await erin.open_pull(repo)
    second = await twin_of(first)

    await alice.comment(second, READY)
    assert "success" not in states(repo, first.head_sha, "tide")
    assert tide(second) == ("pending", "#1 has this commit: Not mergeable. Needs approved, lgtm labels.")

    await alice.comment(first, READY)
    assert tide(second) == ("success", "Ready to merge.")


@pytest.mark.parametrize("age", [0, 15])
async def test_closing_and_reopening_the_blocked_one(queue, bot, tide, twin_of, repo, alice, erin, age):
    await queue(status_only=True)
    ready = await erin.open_pull(repo)
    await alice.comment(ready, READY)
    await bot.wait(days=age)
    blocked = await twin_of(ready)
    assert tide(ready)[0] == "pending"

    await alice.close(blocked)
    assert tide(ready) == ("success", "Ready to merge.")

    await alice.close(ready)
    await alice.reopen(blocked)
    assert tide(blocked)[0] == "pending"


async def test_a_push_to_the_shared_commit_and_away_from_it(queue, tide, repo, alice, erin):
    await queue(status_only=True)
    ready, other = await erin.open_pull(repo), await erin.open_pull(repo)
    await alice.comment(ready, READY)

    await erin.force_push(other, ready.head_sha)
    assert tide(ready)[0] == "pending"

    await erin.push(other)
    assert (tide(ready)[0], tide(other)[0]) == ("success", "pending")


async def test_a_job_does_not_pass_for_one_on_which_it_has_not_run(queue, twin_of, repo, alice, bob, oscar):
    await queue(job("unit", always_run=True), job("e2e", always_run=True, branches=["^main$"]), status_only=True)
    tested = await bob.open_pull(repo)

    untested = await twin_of(tested, by=oscar)
    assert (tested.statuses["unit"], tested.statuses["e2e"]) == ("pending", "success")

    await alice.comment(untested, "/ok-to-test")
    assert tested.statuses["unit"] == "success"


async def test_a_job_that_fails_on_one_base_fails_the_commit(queue, twin_of, repo, bob):
    await queue(job("unit", 'test "$PULL_BASE_REF" = release', always_run=True), status_only=True)
    failing = await bob.open_pull(repo)

    passing = await twin_of(failing)
    assert "success" not in states(repo, passing.head_sha, "unit")

    await bob.close(failing)
    assert passing.statuses["unit"] == "success"


async def test_a_slow_pass_does_not_overwrite_a_newcomers_status(queue, database, github, twin_of, repo, alice, erin):
    await queue(status_only=True)
    ready = await erin.open_pull(repo)
    writing = github.pause("POST", "/statuses/{sha}")
    approving = asyncio.create_task(alice.comment(ready, READY))
    await writing.reached()

    opening = asyncio.create_task(twin_of(ready))
    await until(lambda: len(rows(database, ItemRow)) == 2)
    writing.release()
    await asyncio.gather(approving, opening)

    assert ready.statuses["tide"] == "pending"


async def test_a_pull_request_alone_on_its_commit_gets_no_status_twice(queue, repo, erin):
    await queue(status_only=True)
    pull = await erin.open_pull(repo)
    first_head = pull.head_sha

    await erin.push(pull)
    await erin.close(pull)

    assert states(repo, first_head, "tide") == states(repo, pull.head_sha, "tide") == ["pending"]


async def test_the_queue_merges_the_ready_one_and_never_passes_the_other(queue, twin_of, repo, alice, erin):
    await queue()
    unreviewed = await erin.open_pull(repo)
    ready = await twin_of(unreviewed)

    await alice.comment(ready, READY)

    assert (ready.state, unreviewed.state) == ("merged", "open")
    assert "success" not in states(repo, unreviewed.head_sha, "tide")


@pytest.mark.parametrize("way_out", ["clears", "closes"])
async def test_where_github_requires_the_status_the_merge_waits(queue, bot, twin_of, repo, alice, erin, way_out):
    await queue()
    repo.require_contexts("release", "tide")
    unreviewed = await erin.open_pull(repo)
    ready = await twin_of(unreviewed)

    await alice.comment(ready, f"{READY}\n/why")
    assert "also the head of #1, for which `tide` must pass too" in bot.reply(ready)
    assert "success" not in states(repo, ready.head_sha, "tide")

    await (alice.comment(unreviewed, READY) if way_out == "clears" else alice.close(unreviewed))
    assert ready.state == "merged"


async def test_anothers_failure_of_our_own_check_does_not_stop_the_queue(queue, repo, alice, bob):
    await queue(plugins="dco")
    repo.create_branch("stack", {"unsigned.txt": "x"})
    signed = await bob.open_pull(repo, base="stack", title="Add it\n\nSigned-off-by: Bob <bob@example.com>")
    await bob.open_pull(repo, head=f"bob:{signed.head_ref}")
    assert signed.statuses["dco"] == "failure"

    await alice.comment(signed, READY)

    assert signed.state == "merged"


async def test_a_held_back_job_that_github_requires_is_explained(queue, bot, twin_of, repo, alice, bob, oscar):
    await queue(job("unit", always_run=True))
    repo.require_contexts("main", "unit")
    ready = await bob.open_pull(repo)
    untested = await twin_of(ready, by=oscar)

    await alice.comment(ready, f"{READY}\n/why")
    assert "also the head of #2, for which `unit` must pass too" in bot.reply(ready)

    await alice.close(untested)
    assert ready.state == "merged"


@pytest.mark.parametrize("reopened", ["itself", "another"])
async def test_an_override_that_has_ended_is_not_sent_again(queue, twin_of, repo, alice, erin, oscar, reopened):
    await queue(plugins="override")
    pull = await erin.open_pull(repo)
    await alice.set_status(pull, "scan", "failure")
    await alice.comment(pull, "/override scan")
    await alice.set_status(pull, "scan", "failure")

    if reopened == "itself":
        await erin.close(pull)
        await erin.reopen(pull)
    else:
        await oscar.close(await twin_of(pull, by=oscar))
    await alice.comment(pull, READY)

    assert (pull.state, pull.statuses["scan"]) == ("open", "failure")


async def test_an_override_returns_once_the_other_has_closed(queue, twin_of, repo, alice, erin, oscar):
    await queue(plugins="override")
    pull = await erin.open_pull(repo)
    await alice.set_status(pull, "scan", "failure")
    await alice.comment(pull, "/override scan")

    other = await twin_of(pull, by=oscar)
    assert pull.statuses["scan"] == "pending"
    await alice.close(other)

    assert pull.statuses["scan"] == "success"


async def test_the_last_of_three_decides(queue, tide, twin_of, repo, alice, erin, oscar):
    await queue(status_only=True, tide={"queries": [QUERY | {"excludedBranches": ["release"]}]})
    ready, third = await erin.open_pull(repo), await oscar.open_pull(repo)
    await alice.comment(ready, READY)
    second = await twin_of(ready, by=oscar)
    await oscar.force_push(third, ready.head_sha)
    assert tide(ready) == ("pending", "#2 has this commit: Not mergeable. Needs approved, lgtm labels.")

    await alice.close(third)
    assert tide(ready) == ("pending", "#3 has this commit: Not mergeable. Nothing is merged into release.")

    await alice.close(second)
    assert tide(ready) == ("success", "Ready to merge.")


async def test_lost_webhooks_are_made_up_for(queue, bot, github, tide, twin_of, repo, alice, erin):
    await queue(status_only=True, prowbot_yaml="resync: {every: 10m}")
    ready = await erin.open_pull(repo)
    await alice.comment(ready, READY)

    with github.holding_webhooks():
        blocked = await twin_of(ready)
    await bot.wait(minutes=11)
    assert tide(ready)[0] == "pending"

    with github.holding_webhooks():
        await alice.close(blocked)
    await bot.wait(minutes=11)
    assert tide(ready)[0] == "success"


async def test_a_result_that_is_no_longer_stored_is_given_again(queue, bot, tide, twin_of, repo, alice, erin):
    await queue(status_only=True)
    ready = await erin.open_pull(repo)
    await alice.comment(ready, READY)
    await bot.app.services.database.write(lambda db: db.execute(delete(OutboxRow).where(IS_STATUS)))

    await alice.close(await twin_of(ready))

    assert tide(ready) == ("success", "Ready to merge.")
