import pytest

from tests.plugins.review.conversation import ledger, newest_first, notice, options

issue_required = options("approve", "issue_required: true")


@pytest.mark.parametrize("cancel", ["/approve cancel", "/remove-approve"])
async def test_an_approval_outlasts_a_push_and_only_its_giver_cancels_it(bot, pull, alice, bob, erin, cancel):
    await bob.comment(pull, "/approve 👍")
    await erin.push(pull)
    await alice.comment(pull, cancel)
    assert "you have no approval to withdraw" in bot.reply(pull)
    assert pull.labels == {"approved"}

    await bob.comment(pull, cancel)
    assert pull.labels == set()


async def test_a_push_into_another_area_needs_its_approver(pull, bob, carol, erin):
    await bob.comment(pull, "/approve")

    await erin.push(pull, {"docs/guide.md": "new"})
    assert pull.labels == set()

    await carol.comment(pull, "/approve")
    assert pull.labels == {"approved"}


async def test_an_approval_is_judged_on_the_files_of_a_push_whose_webhook_was_lost(github, pull, bob, erin):
    with github.holding_webhooks():
        await erin.push(pull, {"docs/guide.md": "new"})

    await bob.comment(pull, "/approve")

    assert pull.label_history == []


async def test_a_late_approval_does_not_undo_its_cancel(github, pull, bob):
    async with newest_first(github):
        await bob.comment(pull, "/approve")
        await bob.comment(pull, "/approve cancel")

    assert pull.label_history == []


async def test_other_words_neither_approve_nor_withdraw(bot, pull, bob):
    await bob.comment(pull, "/approve not yet")
    assert "did nothing" in bot.reply(pull)
    assert pull.labels == set()

    await bob.comment(pull, "/approve")
    await bob.comment(pull, "/approve the cancellation fix")
    assert "did nothing" in bot.reply(pull)
    assert pull.labels == {"approved"}


async def test_someone_who_owns_none_of_the_files_is_told_who_does(bot, pull, carol):
    await carol.comment(pull, "/approve")

    assert bot.reply(pull) == "@carol your approval covers none of the changed files. Ask `bob`, who can approve them."
    assert pull.labels == set()


async def test_a_moved_file_needs_the_approvers_of_both_paths(repo, bob, carol, erin):
    pull = await erin.open_pull(repo, {"api/types.py": None, "docs/types.py": "v0\n"})
    assert [change.status for change in pull.record.as_pull.changes] == ["renamed"]

    await carol.comment(pull, "/approve")
    assert pull.labels == set()

    await bob.comment(pull, "/approve")
    assert pull.labels == {"approved"}


@pytest.mark.config(files={"a/OWNERS": "filters: {'\\.go$': {approvers: [dave]}}", "a/b/OWNERS": "approvers: [bob]"})
async def test_every_file_is_judged_by_itself(repo, bob, dave, erin):
    pull = await erin.open_pull(repo, {"a/main.go": "x", "a/b/notes.txt": "y"})

    await dave.comment(pull, "/approve")
    assert pull.labels == set()

    await bob.comment(pull, "/approve")
    assert pull.labels == {"approved"}


async def test_a_file_list_that_github_cut_short_blocks_approval_while_git_is_down(bot, github, repo, alice, erin):
    outage = github.fail(503, route="git fetch")
    pull = await erin.open_pull(repo, {f"api/{number}.txt": "x" for number in range(3001)})

    await alice.comment(pull, "/approve")

    assert pull.labels == set()
    assert "GitHub lists only some of the changed files" in notice(bot, pull)

    outage.end()
    await bot.wait(minutes=1)
    assert pull.labels == {"approved"}


async def test_a_change_of_base_is_judged_by_the_new_bases_owners(repo, pull, alice, bob, carol, erin):
    repo.create_branch("release")
    await alice.commit(repo, {"api/OWNERS": "approvers: [carol]"}, "release")
    await bob.comment(pull, "/approve")

    await erin.retarget(pull, "release")
    assert pull.labels == set()

    await carol.comment(pull, "/approve")
    assert pull.labels == {"approved"}


async def test_authors_approve_their_own_files_until_they_cancel(repo, bob):
    pull = await bob.open_pull(repo, {"api/types.py": "v1"})
    assert pull.labels == {"approved"}

    await bob.comment(pull, "/approve cancel")
    await bob.push(pull)
    assert pull.labels == set()


@options("approve", "require_self_approval: true")
async def test_with_require_self_approval_authors_have_to_say_it(repo, bob):
    pull = await bob.open_pull(repo, {"api/types.py": "v1"})
    assert pull.labels == set()

    await bob.comment(pull, "/approve")
    assert pull.labels == {"approved"}


async def test_lgtm_is_no_approval_by_default(pull, bob):
    await bob.review(pull, "request_changes", "/lgtm")

    assert "approved" not in pull.labels


@options("approve", "lgtm_acts_as_approve: true")
async def test_lgtm_can_act_as_approve(pull, bob, erin):
    await bob.comment(pull, "/lgtm")
    await erin.push(pull)
    assert pull.labels == {"approved"}

    await bob.comment(pull, "/lgtm cancel")
    assert pull.labels == set()


async def test_a_review_approves_and_a_request_for_changes_withdraws_only_ones_own(pull, alice, bob):
    await bob.review(pull, "approve")
    await alice.review(pull, "request_changes")
    assert pull.labels == {"approved"}

    await bob.review(pull, "request_changes")
    assert pull.labels == set()


async def test_a_dismissed_review_never_happened(pull, alice, bob):
    await alice.dismiss(await bob.review(pull, "approve"))
    assert pull.labels == set()

    await bob.comment(pull, "/approve")
    await alice.dismiss(await bob.review(pull, "request_changes"))
    assert pull.labels == {"approved"}


async def test_a_dismissal_counts_though_it_arrives_before_its_review(github, pull, alice, bob):
    async with newest_first(github):
        await alice.dismiss(await bob.review(pull, "approve"))

    assert pull.label_history == []


async def test_a_request_for_changes_counts_though_the_closing_overtakes_it(github, pull, bob, erin):
    await bob.comment(pull, "/approve")

    async with newest_first(github):
        await bob.review(pull, "request_changes")
        await erin.close(pull)
    await erin.reopen(pull)

    assert pull.labels == set()


@options("approve", "ignore_review_state: true")
async def test_review_states_can_be_ignored(pull, bob):
    await bob.review(pull, "approve")
    assert pull.labels == set()

    await bob.review(pull, "request_changes", "/approve")
    assert pull.labels == {"approved"}


@issue_required
@pytest.mark.parametrize(
    ("body", "labels"),
    [
        ("Fixes #7", {"approved"}),
        ("See https://github.com/acme/other/issues/7", {"approved"}),
        ("See https://github.com/not-acme/other/issues/7", set()),
    ],
)
async def test_a_required_issue_is_named_in_the_description(pull, bob, erin, body, labels):
    await bob.comment(pull, "/approve")
    assert pull.labels == set()

    await erin.edit(pull, body=body)
    assert pull.labels == labels


@issue_required
async def test_only_an_approver_waives_the_issue_and_only_until_they_cancel(bot, pull, bob, carol):
    await bob.comment(pull, "/approve")
    await carol.comment(pull, "/approve no-issue")
    assert "covers none" in bot.reply(pull)
    assert pull.labels == set()

    await bob.comment(pull, "/approve no-issue")
    await bob.comment(pull, "/approve")
    assert pull.labels == {"approved"}

    await bob.comment(pull, "/approve cancel\n/approve")
    assert pull.labels == set()


@issue_required
async def test_a_waiver_counts_though_a_plain_approval_overtakes_it(github, pull, bob):
    async with newest_first(github):
        await bob.comment(pull, "/approve no-issue")
        await bob.comment(pull, "/approve")

    assert pull.labels == {"approved"}


@issue_required
async def test_a_late_cancel_ends_a_waiver(github, pull, bob):
    await bob.comment(pull, "/approve no-issue")

    async with newest_first(github):
        await bob.comment(pull, "/approve cancel")
        await bob.comment(pull, "/approve")

    assert pull.labels == set()


async def test_the_label_set_by_a_writer_overrides_until_the_next_push(bot, pull, carol, erin):
    await carol.label(pull, "approved")
    await erin.edit(pull, title="A better title")
    assert pull.labels == {"approved"}

    await erin.push(pull)
    assert pull.labels == set()
    assert await ledger(bot, "override") == ["+carol label", "-carol push"]


async def test_the_label_set_with_triage_access_is_refused(bot, repo, pull, dave):
    repo.add_member(dave, "triage")

    await dave.label(pull, "approved")

    assert "only for people with write access" in bot.reply(pull)
    assert pull.labels == set()


async def test_the_label_set_by_another_bot_is_removed(github, repo, pull):
    robot = github.person("merger[bot]")
    repo.add_collaborator(robot)

    await robot.label(pull, "approved")

    assert pull.labels == set()


async def test_an_override_that_a_push_overtook_is_refused(bot, github, pull, carol, erin):
    async with newest_first(github):
        await carol.label(pull, "approved")
        await erin.push(pull)

    assert "set `approved` again" in bot.reply(pull)
    assert pull.labels == set()


async def test_cancelling_ends_ones_own_override(pull, carol):
    await carol.label(pull, "approved")

    await carol.comment(pull, "/approve cancel")

    assert pull.labels == set()


async def test_an_override_removed_by_hand_stays_off_though_the_webhook_is_lost(github, pull, carol, erin):
    await carol.label(pull, "approved")
    with github.holding_webhooks():
        await carol.unlabel(pull, "approved")

    await erin.edit(pull, title="A better title")

    assert pull.labels == set()


async def test_an_earned_label_that_is_removed_by_hand_comes_back(pull, bob, carol):
    await bob.comment(pull, "/approve")

    await carol.unlabel(pull, "approved")

    assert pull.labels == {"approved"}


@pytest.mark.config("approve")
@options("approve", "lgtm_acts_as_approve: true")
async def test_lgtm_acts_as_approve_without_the_lgtm_plugin(pull, bob):
    await bob.comment(pull, "/lgtm")
    assert pull.labels == {"approved"}

    await bob.comment(pull, "/lgtm cancel")
    assert pull.labels == set()


@pytest.mark.config("approve")
async def test_otherwise_lgtm_is_another_bots_command(pull, bob):
    comment = await bob.comment(pull, "/lgtm")

    assert (pull.labels, comment.reactions) == (set(), [])
