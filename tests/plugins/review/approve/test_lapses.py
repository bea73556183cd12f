import pytest

from tests.plugins.review.conversation import ledger, newest_first, notice, review_option

pytestmark = review_option("withdraw_approval_on_change")


async def test_a_push_withdraws_only_the_approval_whose_files_it_changes(bot, repo, bob, carol, erin):
    pull = await erin.open_pull(repo, {"api/types.py": "v1", "docs/guide.md": "v1"})
    await bob.comment(pull, "/approve")
    await carol.review(pull, "approve")

    await erin.push(pull, {"docs/guide.md": "v2"})

    assert pull.labels == set()
    assert await ledger(bot, "approval") == ["+erin authorship", "+bob command", "+carol review", "-carol push"]
    assert "A push withdrew the approval of `carol`, as their files may have changed." in notice(bot, pull)

    await carol.comment(pull, "/approve\n/approve cancel")
    assert "withdrew" not in notice(bot, pull)


async def test_a_clean_rebase_withdraws_nothing(repo, pull, alice, bob, erin):
    await bob.comment(pull, "/approve")
    await alice.commit(repo, {"README.md": "new"})

    await erin.rebase(pull)

    assert pull.labels == {"approved"}


async def test_two_quick_pushes_to_other_files_withdraw_nothing(github, pull, bob, carol, erin):
    await bob.comment(pull, "/approve")

    with github.holding_webhooks() as late:
        await erin.push(pull, {"docs/guide.md": "v1"})
        await erin.push(pull, {"docs/guide.md": "v2"})
    await github.deliver(*late)
    await carol.comment(pull, "/approve")

    assert pull.labels == {"approved"}


async def test_an_approval_typed_before_a_push_is_refused(bot, github, pull, bob, erin):
    async with newest_first(github):
        await bob.comment(pull, "/approve")
        await erin.push(pull)

    assert "comment `/approve` again" in bot.reply(pull)
    assert pull.label_history == []


async def test_a_dismissal_does_not_bring_back_the_approval_of_an_older_diff(pull, alice, bob, erin):
    await bob.comment(pull, "/approve")
    request = await bob.review(pull, "request_changes")
    await erin.push(pull)

    await alice.dismiss(request)

    assert pull.labels == set()


async def test_authors_lose_nothing_by_typing_the_approval_that_they_had(repo, bob):
    pull = await bob.open_pull(repo, {"api/types.py": "v1"})
    await bob.comment(pull, "/approve")

    await bob.push(pull)

    assert pull.labels == {"approved"}


@pytest.mark.config(
    prowbot_yaml="""
    review:
      "*": {withdraw_approval_on_change: true}
      acme/widget: {withdraw_approval_on_change: false}
    """
)
async def test_a_repository_can_opt_out(pull, bob, erin):
    await bob.comment(pull, "/approve")

    await erin.push(pull)

    assert pull.labels == {"approved"}
