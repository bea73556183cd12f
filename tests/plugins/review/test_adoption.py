import pytest

from prowbot.plugins.review.shared.ledger import LedgerEntry
from tests.plugins.review.conversation import HOLD, ledger, notice, options, review_option

NOTIFIER = '[APPROVALNOTIFIER] This PR is **APPROVED**\n\n*<a href="{}" title="Approved">bob</a>*'
under_any_account = pytest.mark.parametrize("prow_login", ["ci-robot", "old-robot", "prow[bot]"])


@pytest.fixture
def prow_login(github):
    return github.bot_login


@pytest.fixture
def prow(github, repo, prow_login):
    repo.add_collaborator(github.person(prow_login), "admin")
    return github.person(prow_login)


@pytest.fixture
async def pull(bot, repo, erin):
    """Opened before the bot ran. The bot stays down until `meet`."""
    await bot.stop()
    return await erin.open_pull(repo, {"api/types.py": "v1\n"})


@pytest.fixture
def meet(bot, pull, alice):
    async def start_and_nudge():
        await bot.start()
        await alice.set_draft(pull, True)

    return start_and_nudge


@pytest.fixture
async def reviewed(pull, prow, bob, dave):
    """As Prow leaves a pull request that is ready but held."""
    await dave.comment(pull, "/lgtm\n/hold for the release")
    await prow.label(pull, "lgtm", HOLD)
    approval = await bob.comment(pull, "/approve")
    await prow.comment(pull, NOTIFIER.format(approval.url))
    await prow.label(pull, "approved")
    return approval


@under_any_account
async def test_moving_from_prow_loses_nothing_and_repeats_nothing(bot, github, pull, reviewed, meet, prow_login):
    labelled = pull.label_history

    await meet()

    assert pull.label_history == labelled
    assert pull.assignees == set()
    assert [(row.kind, row.subject, row.cause, row.adopted) for row in await bot.rows(LedgerEntry)] == [
        ("hold", "dave", "command", True),
        ("lgtm", "dave", "command", True),
        ("approval", "erin", "authorship", True),
        ("approval", "bob", "command", True),
    ]
    assert reviewed.url in notice(bot, pull)
    assert len(pull.bot_comments) == 1


@under_any_account
async def test_prows_label_is_no_override(pull, reviewed, meet, bob):
    await meet()

    await bob.comment(pull, "/approve cancel")

    assert "approved" not in pull.labels


async def test_a_push_as_the_first_event_drops_only_lgtm(bot, pull, reviewed, erin):
    await bot.start()

    await erin.push(pull)

    assert pull.labels == {HOLD, "approved"}


async def test_an_lgtm_as_the_first_event_counts_once(bot, pull, reviewed, carol):
    await bot.start()

    await carol.comment(pull, "/lgtm")

    assert pull.labels == {HOLD, "approved", "lgtm"}
    assert await ledger(bot, "lgtm") == ["+dave command", "+carol command"]


async def test_an_lgtm_as_the_first_event_does_not_cover_a_later_push(bot, github, pull, bob, erin):
    await bot.start()
    await bot.wait(hours=1)
    with github.holding_webhooks() as held:
        await bob.comment(pull, "/lgtm")
        await erin.push(pull)

    await github.deliver(held[0])

    assert "was not recorded" in bot.reply(pull)
    assert pull.labels == set()


async def test_a_reopening_as_the_first_event_loses_nothing(bot, pull, reviewed, erin):
    await erin.close(pull)
    await bot.start()

    await erin.reopen(pull)

    assert pull.labels == {HOLD, "approved", "lgtm"}


@pytest.mark.parametrize(
    "setting",
    [
        "default",
        pytest.param("tree", marks=options("lgtm", "store_tree_hash: true")),
        pytest.param("team", marks=options("lgtm", "trusted_team_for_sticky_lgtm: Core")),
    ],
)
async def test_an_lgtm_from_before_a_push_that_nobody_handled_is_dropped(
    repo, pull, reviewed, meet, bob, erin, setting
):
    repo.add_team("core", [bob])
    await erin.push(pull)

    await meet()

    assert pull.labels == {HOLD, "approved"}


@options("lgtm", "trusted_team_for_sticky_lgtm: Core")
async def test_a_trusted_authors_lgtm_is_adopted_across_a_push(repo, pull, reviewed, meet, erin):
    repo.add_team("core", [erin])
    await erin.push(pull)

    await meet()

    assert "lgtm" in pull.labels


@options("lgtm", "store_tree_hash: true")
@pytest.mark.parametrize(("writer", "kept"), [("ci-robot", True), ("erin", False)])
async def test_only_prows_tree_hash_carries_an_lgtm_over_a_squash(
    bot, github, repo, pull, reviewed, erin, writer, kept
):
    tree = repo.record.git.objects.commits[pull.head_sha].tree
    await github.person(writer).comment(pull, f"LGTM label has been added.  <details>Git tree hash: {tree}</details>")
    await bot.start()

    await erin.squash(pull)

    assert ("lgtm" in pull.labels) == kept


async def test_an_lgtm_that_prow_applied_after_a_push_is_dropped(pull, prow, meet, bob, erin):
    await bob.comment(pull, "/lgtm")
    await erin.push(pull)
    await prow.label(pull, "lgtm")

    await meet()

    assert pull.labels == set()


async def test_an_lgtm_cancelled_while_no_bot_ran_is_dropped(pull, reviewed, meet, dave):
    await dave.comment(pull, "/lgtm cancel")

    await meet()

    assert "lgtm" not in pull.labels


async def test_an_lgtm_whose_comment_was_deleted_is_kept(bot, pull, prow, meet, bob):
    comment = await bob.comment(pull, "/lgtm")
    await prow.label(pull, "lgtm")
    await bob.delete_comment(comment)

    await meet()

    assert await ledger(bot, "lgtm") == ["+ci-robot label"]
    assert pull.labels == {"lgtm"}


@pytest.mark.parametrize("labeller", ["erin", "bob"])
async def test_an_lgtm_set_by_hand_is_asked_for_again_whatever_the_commits_dates(
    bot, github, repo, pull, meet, bob, erin, labeller
):
    repo.add_member(erin, "write")
    await erin.comment(pull, NOTIFIER.format(""))
    await bob.comment(pull, "/lgtm")
    await github.person(labeller).label(pull, "lgtm")

    await meet()

    assert pull.labels == set()
    assert bot.topic(pull, "lgtm").body.startswith("The earlier `lgtm` does not count, because nothing shows")


@options("lgtm", "review_acts_as_lgtm: true")
async def test_a_review_of_the_head_is_proof_for_an_lgtm_set_by_hand(bot, pull, meet, bob, oscar):
    await oscar.review(pull, "approve")
    await bob.review(pull, "approve")
    await bob.label(pull, "lgtm")

    await meet()

    assert await ledger(bot, "lgtm") == ["+bob review"]


@options("lgtm", "review_acts_as_lgtm: true")
async def test_a_review_is_adopted_as_lgtm_and_approval(bot, pull, prow, meet, bob):
    await bob.review(pull, "approve")
    await prow.label(pull, "lgtm")

    await meet()

    assert pull.labels == {"lgtm", "approved"}
    assert await ledger(bot, "lgtm") == ["+bob review"]


async def test_a_hold_that_was_lifted_by_hand_is_not_credited_for_the_next(bot, pull, reviewed, meet, carol):
    await carol.unlabel(pull, HOLD)
    await carol.label(pull, HOLD)

    await meet()

    assert HOLD in pull.labels
    assert await ledger(bot, "hold") == ["+carol label"]


@pytest.mark.parametrize("cancel", ["/approve cancel", "/remove-approve", "/approve cancel for now"])
async def test_an_approval_that_was_withdrawn_stays_withdrawn(pull, reviewed, meet, bob, cancel):
    await bob.comment(pull, cancel)

    await meet()

    assert "approved" not in pull.labels


async def test_a_dismissed_review_is_not_adopted(pull, meet, alice, bob):
    await alice.dismiss(await bob.review(pull, "approve"))

    await meet()

    assert pull.labels == set()


@options("approve", "lgtm_acts_as_approve: true, issue_required: true")
async def test_a_waiver_and_an_lgtm_that_approves_are_adopted(pull, meet, bob):
    await bob.comment(pull, "/lgtm no-issue")
    await bob.comment(pull, "/lgtm")

    await meet()

    assert "approved" in pull.labels


@pytest.mark.parametrize(
    ("witness", "link", "labels"),
    [("ci-robot", "{}", {"approved"}), ("ci-robot", "{}0", set()), ("erin", "{}", set()), ("oscar", "{}", set())],
)
async def test_an_edited_approval_counts_only_if_prow_counted_it(github, pull, meet, bob, witness, link, labels):
    comment = await bob.comment(pull, "Looking.")
    await bob.edit_comment(comment, "/approve")
    await github.person(witness).comment(pull, NOTIFIER.format(link.format(comment.url)))

    await meet()

    assert pull.labels == labels


async def test_an_override_is_asked_for_again_as_nothing_shows_its_commit(bot, pull, meet, carol):
    await carol.label(pull, "approved")

    await meet()
    assert pull.labels == set()
    assert "`carol` set earlier does not count" in bot.topic(pull, "override").body

    await carol.label(pull, "approved")
    assert (pull.labels, bot.topic(pull, "override")) == ({"approved"}, None)


async def test_a_push_as_the_first_event_ends_an_override(bot, pull, carol, erin):
    await carol.label(pull, "approved")
    await bot.start()

    await erin.push(pull)

    assert pull.labels == set()


@review_option("withdraw_approval_on_change")
async def test_an_approval_that_may_be_of_an_earlier_head_is_withdrawn_where_changes_withdraw(pull, reviewed, meet):
    await meet()

    assert "approved" not in pull.labels


@pytest.mark.config(prowbot_yaml="review: {acme: {withdraw_approval_on_change: true, keep_lgtm_on_same_diff: true}}")
async def test_what_was_adopted_outlasts_a_clean_rebase_like_anything_else(repo, pull, reviewed, meet, alice, erin):
    await alice.review(pull, "approve")
    await meet()
    await alice.commit(repo, {"README.md": "new"})

    await erin.rebase(pull)

    assert pull.labels == {HOLD, "approved", "lgtm"}


async def test_an_edit_as_the_first_event_adopts(bot, repo, erin, bob):
    await bot.stop()
    pull = await erin.open_pull(repo, {"api/types.py": "v1"})
    await bob.comment(pull, "/approve")
    await bot.start()

    await erin.edit(pull, title="A better title")

    assert pull.labels == {"approved"}
