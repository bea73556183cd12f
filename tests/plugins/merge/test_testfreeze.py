import pytest

pytestmark = pytest.mark.config("testfreeze")

FROZEN = """
tide:
  queries:
    - {repos: [acme/widget], labels: [lgtm], excludedBranches: [main, release-1.9]}
    - {repos: [acme/widget], labels: [lgtm], includedBranches: [main, release-1.9], milestone: v1.10}
    - {repos: [acme/widget], labels: [skip-review], author: robot}
"""


@pytest.mark.config(config_yaml=FROZEN)
async def test_a_milestone_in_the_merge_queries_is_a_code_freeze_of_the_default_branch(bot, repo, pull, erin):
    body = bot.topic(pull, "freeze").body
    assert "`main` is in **code freeze**: only pull requests with the milestone `v1.10` merge" in body
    assert "test freeze" not in body

    repo.create_branch("release-1.9")
    await erin.retarget(pull, "release-1.9")
    assert pull.bot_comments == []


@pytest.mark.config(config_yaml=FROZEN)
async def test_the_test_freeze_lasts_from_the_release_branch_to_its_first_release(bot, repo, alice, erin):
    repo.create_branch("release-1.10")
    await alice.tag(repo, "v1.10.0-rc.0")
    pull = await erin.open_pull(repo)
    assert "**test freeze**: `release-1.10` exists" in bot.topic(pull, "freeze").body

    await alice.tag(repo, "v1.10.0")
    await erin.close(pull)
    await erin.reopen(pull)

    [comment] = pull.bot_comments
    assert "test freeze" not in comment.body


@pytest.mark.config(config_yaml=FROZEN + "    - {repos: [acme/widget], labels: [lgtm]}")
async def test_there_is_no_freeze_while_a_query_needs_no_milestone(repo, erin):
    repo.create_branch("release-1.10")

    assert (await erin.open_pull(repo)).bot_comments == []
