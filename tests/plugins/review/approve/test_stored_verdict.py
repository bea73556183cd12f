import pytest

from prowbot.plugins.review.approve.verdict import VerdictRow
from tests.plugins.review.conversation import newest_first


async def kept_at_merge(bot):
    (kept,) = await bot.rows(VerdictRow)
    assert kept.merged_at is not None
    return kept


def by_file(kept):
    return {path: area.approved_by for area in kept.verdict.coverage.areas for path in area.files}


async def test_the_verdict_at_merge_is_kept_file_by_file(bot, repo, alice, bob, carol, erin):
    pull = await erin.open_pull(repo, {"api/types.py": "v1", "docs/guide.md": "v1"})
    await bob.comment(pull, "/approve")
    review = await carol.review(pull, "approve")

    await alice.merge(pull)
    await alice.dismiss(review)
    await alice.commit(repo, {"api/OWNERS": "approvers: [dave]"})

    kept = await kept_at_merge(bot)
    assert (kept.approved, kept.verdict.head_sha) == (True, pull.head_sha)
    assert by_file(kept) == {"api/types.py": ("bob",), "docs/guide.md": ("carol",)}


@pytest.mark.parametrize("order", ["pull_request push", "push pull_request", "push"])
async def test_a_change_to_owners_is_not_judged_by_itself_once_merged(bot, github, repo, alice, bob, erin, order):
    pull = await erin.open_pull(repo, {"api/OWNERS": "approvers: [dave]"})
    await bob.comment(pull, "/approve")
    with github.holding_webhooks() as held:
        await alice.merge(pull)

    for event in order.split():
        await github.deliver(*(delivery for delivery in held if delivery.event == event))

    assert by_file(await kept_at_merge(bot)) == {"api/OWNERS": ("bob",)}
    assert pull.label_history == [("labeled", "approved")]


async def test_a_merge_that_overtakes_a_push_keeps_the_verdict_on_what_was_merged(bot, github, pull, alice, bob, erin):
    await bob.comment(pull, "/approve")

    async with newest_first(github):
        await erin.push(pull, {"docs/OWNERS": "approvers: [bob]"})
        await alice.merge(pull)

    kept = await kept_at_merge(bot)
    assert (kept.approved, kept.verdict.head_sha) == (False, pull.head_sha)
    assert by_file(kept) == {"api/types.py": ("bob",), "docs/OWNERS": ()}
