import pytest

from tests.plugins.review.conversation import ledger, options, review_option

pytestmark = pytest.mark.config("lgtm")
stores_tree = options("lgtm", "store_tree_hash: true")
sticky = options("lgtm", "trusted_team_for_sticky_lgtm: Core Team")
same_diff = review_option("keep_lgtm_on_same_diff")


async def test_by_default_even_a_squash_removes_lgtm(pull, bob, erin):
    await bob.comment(pull, "/lgtm")

    await erin.squash(pull)

    assert pull.labels == set()


@stores_tree
async def test_the_same_tree_keeps_it_and_another_asks_the_assignees_again(bot, pull, bob, erin):
    await bob.comment(pull, "/lgtm")
    assert bot.topic(pull, "lgtm").body.startswith("LGTM label has been added.  <details>Git tree hash: ")

    await erin.squash(pull)
    assert (pull.labels, pull.reviewers) == ({"lgtm"}, set())

    await erin.push(pull)
    assert (pull.labels, pull.reviewers) == (set(), {"bob"})
    assert await ledger(bot, "lgtm") == ["+bob command", "+bob same_tree", "-bob push"]


@stores_tree
async def test_cancelling_removes_the_tree_comment_and_no_squash_brings_it_back(pull, bob, erin):
    await bob.comment(pull, "/lgtm")

    await erin.comment(pull, "/lgtm cancel")
    await erin.squash(pull)

    assert (pull.labels, pull.bot_comments, pull.reviewers) == (set(), [], {"bob"})


@stores_tree
async def test_a_late_cancel_ends_an_lgtm_that_was_carried_over_a_push(github, pull, bob, erin):
    await bob.comment(pull, "/lgtm")
    with github.holding_webhooks() as late:
        await bob.comment(pull, "/lgtm cancel")
    await erin.squash(pull)

    await github.deliver(*late)

    assert pull.labels == set()


@sticky
@pytest.mark.parametrize(("member", "labels"), [("erin", {"lgtm"}), ("bob", set())])
async def test_it_sticks_only_if_the_author_is_in_the_trusted_team(github, repo, pull, bob, erin, member, labels):
    repo.add_team("core", [github.person(member)], name="Core Team")
    await bob.comment(pull, "/lgtm")

    await erin.push(pull)

    assert pull.labels == labels


@sticky
async def test_not_even_a_trusted_author_keeps_it_on_another_base(repo, pull, bob, erin):
    repo.add_team("core", [erin], name="Core Team")
    repo.create_branch("release")
    await bob.comment(pull, "/lgtm")

    await erin.retarget(pull, "release")

    assert pull.labels == set()


@same_diff
async def test_a_clean_rebase_keeps_it_and_one_more_space_does_not(bot, repo, pull, alice, bob, erin):
    await bob.comment(pull, "/lgtm")
    await alice.commit(repo, {"README.md": "new\n"})

    await erin.rebase(pull)
    assert pull.labels == {"lgtm"}

    await erin.push(pull, {"api/types.py": "v1 \n"})
    assert await ledger(bot, "lgtm") == ["+bob command", "+bob same_diff", "-bob push"]
    assert pull.labels == set()


@same_diff
async def test_a_changed_binary_file_is_not_the_same_diff(repo, bob, erin):
    pull = await erin.open_pull(repo, {"logo.png": b"\0one"})
    await bob.comment(pull, "/lgtm")

    await erin.push(pull, {"logo.png": b"\0two"})

    assert pull.labels == set()


@same_diff
@pytest.mark.config(files={"api/types.py": "head\n" + "line\n" * 20 + "v0\n"})
async def test_two_clean_rebases_keep_it_though_the_first_webhook_is_late(github, repo, alice, bob, erin):
    pull = await erin.open_pull(repo, {"api/types.py": "head\n" + "line\n" * 20 + "v1\n"})
    await bob.comment(pull, "/lgtm")

    with github.holding_webhooks() as late:
        for head in ("one\n", "two\n"):
            await alice.commit(repo, {"api/types.py": head + "line\n" * 20 + "v0\n"})
            await erin.rebase(pull)
    await github.deliver(*late)

    assert pull.label_history == [("labeled", "lgtm")]
