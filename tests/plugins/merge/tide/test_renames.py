"""The merge queue of a repository whose name changes."""

from prowbot.db.tables import ItemRow
from tests.harness.world import FILES


async def test_a_pull_request_that_awaits_a_check_merges_after_a_rename(queue, repo, erin, alice):
    await queue()
    pull = await erin.open_pull(repo)
    await alice.set_status(pull, "ci", "pending")
    await alice.comment(pull, "/lgtm\n/approve")

    await repo.rename("gadget")
    await alice.set_status(pull, "ci", "success")

    assert pull.state == "merged"


async def test_the_last_look_does_not_merge_a_namesakes_pull_request(bot, github, queue, repo, erin, alice):
    await queue(settle_time="10s")
    pull = await erin.open_pull(repo)
    await alice.comment(pull, "/lgtm\n/approve")
    with github.holding_webhooks():
        await repo.rename("gadget")
        namesake = github.create_repo("acme/widget", FILES)
        first = await erin.open_pull(namesake)

    await bot.wait(seconds=15)
    await bot.wait(minutes=2)

    assert (first.state, first.labels, first.bot_comments) == ("open", set(), [])
    assert {item.repo for item in await bot.rows(ItemRow)} == {"acme/gadget"}
