import pytest

from prowbot.plugins.backports.cherry_pick_unapproved import APPROVED, TOPIC, UNAPPROVED, WITHDRAWAL_TOPIC
from tests.plugins.review.conversation import review_option

pytestmark = pytest.mark.config(
    "hold lgtm approve cherry-pick-unapproved cherry-pick-approved",
    plugins_yaml="""
    cherry_pick_unapproved: {branchregexp: "", comment: Ask a release manager.}
    cherry_pick_approved: [{org: acme, repo: widget, approvers: [Alice]}]
    """,
)


@pytest.fixture
async def pick(repo, erin):
    repo.create_branch("release-1")
    repo.create_branch("release-2")
    return await erin.open_pull(repo, {"api/types.py": "v1\n"}, base="release-1")


async def test_a_pick_is_blocked_while_it_lacks_the_label(bot, pick, bob):
    assert bot.topic(pick, TOPIC).body.startswith("Ask a release manager.")
    await bob.unlabel(pick, UNAPPROVED)
    assert pick.labels == {UNAPPROVED}

    await bob.label(pick, APPROVED)
    assert pick.labels == {APPROVED}
    assert bot.topic(pick, TOPIC) is None

    await bob.unlabel(pick, APPROVED)
    assert pick.labels == {UNAPPROVED}


async def test_an_approval_is_for_one_branch(bot, pick, bob, erin):
    await bob.label(pick, APPROVED)

    await erin.retarget(pick, "release-2")
    assert pick.labels == {UNAPPROVED}

    await erin.retarget(pick, "main")
    assert pick.labels == set()
    assert bot.topic(pick, TOPIC) is None


async def test_a_managers_review_approves_and_may_itself_bring_the_other_labels(pick, alice):
    await alice.review(pick, "approve", "/lgtm")

    assert pick.labels == {"lgtm", "approved", APPROVED}


async def test_other_reviews_and_other_branches_do_not_count(pick, pull, alice, bob):
    await bob.review(pick, "approve", "/lgtm")
    await alice.review(pick, "comment", "Hm")
    await alice.review(pull, "approve", "/lgtm")

    assert pick.labels == {"lgtm", "approved", UNAPPROVED}
    assert pull.labels == {"lgtm", "approved"}


async def test_a_manager_is_told_every_obstacle(bot, pick, alice, bob):
    await bob.comment(pick, "/hold")
    await bob.set_status(pick, "unit", "failure")

    await alice.review(pick, "approve")

    assert bot.reply(pick).startswith(
        "@alice the cherry-pick is not approved, because it lacks `lgtm`, it has `do-not-merge/hold` and `unit` failed."
    )
    assert APPROVED not in pick.labels


@pytest.mark.config(
    "cherry-pick-approved",
    plugins_yaml="""
    cherry_pick_approved:
      - {org: acme, repo: widget, approvers: [alice], allow_missing_lgtm_label: yes, allow_missing_approved_label: yes}
    """,
)
async def test_only_a_review_of_the_head_counts_and_only_for_that_base(bot, pick, alice, erin):
    seen = pick.head_sha
    await erin.push(pick)
    await alice.review(pick, "approve", commit=seen)
    assert "changed since you looked" in bot.reply(pick)

    await alice.review(pick, "approve")
    assert pick.labels == {APPROVED}

    await erin.retarget(pick, "release-2")
    assert pick.labels == set()


@pytest.mark.parametrize(
    "blocking",
    [
        pytest.param({UNAPPROVED}, marks=pytest.mark.config("cherry-pick-unapproved")),
        pytest.param(set(), marks=pytest.mark.config("cherry-pick-approved")),
    ],
)
async def test_an_approval_outlasts_a_clean_rebase_but_no_change(bot, repo, pick, alice, erin, blocking):
    await alice.label(pick, APPROVED)
    await alice.commit(repo, {"README.md": "new"}, "release-1")
    await erin.rebase(pick)
    assert pick.labels == {APPROVED}

    await erin.push(pick, {"feature.py": "more"})
    assert pick.labels == blocking
    assert "may have changed the diff" in bot.topic(pick, WITHDRAWAL_TOPIC).body

    await alice.label(pick, APPROVED)
    assert (pick.labels, bot.topic(pick, WITHDRAWAL_TOPIC)) == ({APPROVED}, None)


@review_option("approvals_cover_later_changes")
async def test_a_repository_can_keep_the_approval_through_changes(pick, alice, erin):
    await alice.label(pick, APPROVED)

    await erin.push(pick, {"feature.py": "more"})

    assert pick.labels == {APPROVED}


@pytest.mark.parametrize("reviewed", [False, True])
async def test_an_approval_is_adopted_only_with_proof_of_its_commit(bot, repo, alice, erin, reviewed):
    repo.create_branch("release-1")
    await bot.stop()
    pick = await erin.open_pull(repo, {"api/types.py": "v1\n"}, base="release-1")
    if reviewed:
        await alice.review(pick, "approve")
    await alice.label(pick, APPROVED)
    await bot.start()

    await erin.edit(pick, title="A better title")

    assert (APPROVED in pick.labels) == reviewed
