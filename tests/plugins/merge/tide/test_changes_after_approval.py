"""Here dave is the collaborator whom OWNERS does not name, carol a reviewer and bob the approver."""

import pytest
from sqlalchemy import delete

from prowbot.plugins.review.shared.diffs import ReviewedDiff
from tests.plugins.review.conversation import notice

LINES = "".join(f" line {number}\n" for number in range(20))
TWINS = (" a\n b\n c\n {}\n a\n b\n c\n" + LINES) * 2


@pytest.fixture
async def pull(queue, repo, erin, bob):
    await queue(status_only=True)
    pull = await erin.open_pull(repo, {"api/types.py": LINES + "v1\n", "api/test.py": "test"})
    await bob.comment(pull, "/approve")
    return pull


@pytest.fixture
def is_ready(tide):
    return lambda pull: tide(pull)[0] == "success"


@pytest.mark.parametrize(
    ("files", "reviewer", "command"),
    [
        ({"api/types.py": "rewritten"}, "carol", "/lgtm"),
        ({"api/added.py": "more"}, "carol", "/approve"),
        ({"api/test.py": None}, "bob", "/approve"),
    ],
)
async def test_a_changed_diff_needs_someone_whom_owners_names(
    bot, github, pull, erin, dave, is_ready, files, reviewer, command
):
    await erin.push(pull, files)
    await dave.comment(pull, "/lgtm")

    assert pull.labels == {"lgtm", "approved"}
    assert not is_ready(pull)
    assert f"because `{next(iter(files))}` may have changed since the approval" in notice(bot, pull)

    await github.person(reviewer).comment(pull, command)
    assert is_ready(pull)


async def test_a_change_to_owners_needs_an_approver_once(pull, erin, bob, carol, is_ready):
    await erin.push(pull, {"api/OWNERS": "approvers: [bob, erin]\n"})
    await carol.comment(pull, "/lgtm")
    assert not is_ready(pull)

    await bob.comment(pull, "/approve")
    await erin.push(pull, {"api/types.py": "v2"})
    await carol.comment(pull, "/lgtm")
    assert is_ready(pull)


@pytest.mark.config(files={"api/types.py": LINES})
async def test_a_clean_rebase_needs_nobody_new_even_if_it_shifts_the_lines(repo, pull, alice, erin, dave, is_ready):
    await alice.commit(repo, {"api/types.py": " first\n" + LINES})

    await erin.rebase(pull)
    await dave.comment(pull, "/lgtm")

    assert is_ready(pull)


@pytest.mark.config(files={"api/types.py": TWINS.format("off", "off")})
async def test_the_same_edit_in_another_place_is_a_change(pull, erin, bob, dave, is_ready):
    await erin.push(pull, {"api/types.py": TWINS.format("on", "off")})
    await bob.comment(pull, "/approve")

    await erin.push(pull, {"api/types.py": TWINS.format("off", "on")})
    await dave.comment(pull, "/lgtm")

    assert not is_ready(pull)


async def test_an_author_is_not_their_own_reviewer(bot, repo, pull, bob, carol, dave, is_ready):
    own = await carol.open_pull(repo, {"api/other.py": "v1"})
    await bob.comment(own, "/approve")

    await carol.push(own, {"api/other.py": "v2"})
    await carol.comment(own, "/approve")
    await dave.comment(own, "/lgtm")

    assert not is_ready(own)
    assert bot.reply(own).endswith("Ask `alice` or `bob` to review what has changed since the approval.")


@pytest.mark.parametrize(("pusher", "ready"), [("bob", True), ("carol", False)])
async def test_an_approver_approves_only_their_own_pushes_to_their_pull_request(
    github, queue, repo, bob, dave, is_ready, pusher, ready
):
    await queue(status_only=True)
    pull = await bob.open_pull(repo, {"api/types.py": "v1"})

    await github.person(pusher).push(pull, {"api/types.py": "v2"})
    await dave.comment(pull, "/lgtm")

    assert is_ready(pull) == ready


async def test_an_approval_that_a_push_overtook_does_not_cover_it(github, pull, erin, bob, dave, is_ready):
    with github.holding_webhooks() as late:
        await bob.comment(pull, "/approve")
        await erin.push(pull, {"api/types.py": "v2"})
    await github.deliver(*late)

    await dave.comment(pull, "/lgtm")

    assert not is_ready(pull)


async def test_an_approval_whose_diff_was_never_kept_covers_no_push(bot, pull, erin, dave, is_ready):
    await bot.app.services.database.write(lambda connection: connection.execute(delete(ReviewedDiff)))

    await erin.squash(pull)
    await dave.comment(pull, "/lgtm")

    assert not is_ready(pull)


@pytest.mark.parametrize("is_review", [False, True])
async def test_an_adopted_approval_covers_the_diff_only_if_it_names_its_commit(
    github, queue, repo, erin, bob, dave, is_ready, is_review
):
    await queue(status_only=True)
    with github.holding_webhooks():
        pull = await erin.open_pull(repo, {"api/types.py": "v1"})
        await (bob.review(pull, "approve") if is_review else bob.comment(pull, "/approve"))

    await dave.comment(pull, "/lgtm")

    assert (pull.labels, is_ready(pull)) == ({"lgtm", "approved"}, is_review)


async def test_a_repository_can_let_approvals_cover_later_changes(queue, pull, erin, dave, is_ready):
    await queue(status_only=True, prowbot_yaml="review: {acme: {approvals_cover_later_changes: true}}")

    await erin.push(pull, {"api/types.py": "rewritten"})
    await dave.comment(pull, "/lgtm")

    assert is_ready(pull)


@pytest.mark.parametrize("change", ["edit", "delete"])
async def test_the_final_check_sees_an_approval_that_was_retracted_unheard(github, queue, repo, erin, bob, change):
    await queue()
    pull = await erin.open_pull(repo, {"api/types.py": "v1"})
    comments = [await bob.comment(pull, "/approve") for _ in range(2)]
    with github.holding_webhooks():
        for comment in comments:
            await (bob.edit_comment(comment, "No.") if change == "edit" else bob.delete_comment(comment))

    await bob.comment(pull, "/lgtm")

    assert (pull.state, pull.labels) == ("open", {"lgtm"})


@pytest.mark.config(files={"ci/OWNERS": "approvers: [alice]\noptions: {auto_approve_unowned_subfolders: true}\n"})
async def test_a_later_file_in_an_exempt_folder_needs_an_approver_only_if_it_names_owners(
    pull, erin, alice, carol, dave, is_ready
):
    await erin.push(pull, {"ci/new/job.yaml": "job"})
    await dave.comment(pull, "/lgtm")
    assert is_ready(pull)

    await erin.push(pull, {"ci/new/OWNERS": "approvers: [erin]\n"})
    await carol.comment(pull, "/lgtm")
    assert not is_ready(pull)

    await alice.comment(pull, "/approve")
    assert is_ready(pull)


@pytest.mark.parametrize("path", ["OWNERS", "OWNERS_ALIASES", "api/new/OWNERS"])
async def test_an_author_cannot_approve_by_adding_themselves(bot, pull, erin, carol, alice, is_ready, path):
    await alice.comment(pull, "/approve")
    await erin.push(
        pull, {path: "aliases: {a: [erin]}" if "ALIASES" in path else "approvers: [erin]\nreviewers: [carol]"}
    )
    await erin.comment(pull, "/approve")
    assert "Ask `alice`" in bot.reply(pull)

    await carol.comment(pull, "/lgtm")
    assert not is_ready(pull)


@pytest.mark.config(files={"OWNERS": "approvers: [alice]\n"})
async def test_without_reviewers_a_later_change_needs_an_approver(bot, pull, erin, bob, carol, is_ready):
    await erin.push(pull, {"api/types.py": "rewritten"})
    await carol.comment(pull, "/lgtm")
    assert not is_ready(pull)
    assert "`alice` or `bob`" in notice(bot, pull)

    await bob.comment(pull, "/lgtm")
    assert is_ready(pull)
