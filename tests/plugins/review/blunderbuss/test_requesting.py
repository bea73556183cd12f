from datetime import timedelta

import pytest

pytestmark = pytest.mark.config("blunderbuss assign")

NEEDS_LGTM = "Not mergeable. Needs approved, lgtm labels."


def options(settings):
    return pytest.mark.config(plugins_yaml=f"blunderbuss: {{{settings}}}")


async def test_reviewers_are_asked_once_and_auto_cc_finds_more_until_nobody_is_left(bot, repo, bob, erin):
    pull = await erin.open_pull(repo, draft=True)
    assert pull.reviewers == {"bob", "carol"}

    await bob.review(pull, "comment", "Fine so far")
    await erin.set_draft(pull, False)
    assert pull.reviewers == {"carol"}

    await erin.comment(pull, "/auto-cc")
    assert pull.reviewers == {"carol", "alice"}

    await erin.comment(pull, "/auto-cc")
    assert bot.reply(pull) == "@erin OWNERS names nobody else to ask. Choose someone with `/cc @LOGIN`."


async def test_the_author_is_never_asked(repo, bob):
    assert (await bob.open_pull(repo)).reviewers == {"carol", "alice"}


@options("request_count: 1, ignore_authors: [Dave]")
async def test_the_description_and_the_config_can_say_otherwise(repo, dave, erin):
    assert (await dave.open_pull(repo)).reviewers == set()
    assert (await erin.open_pull(repo, body="/cc dave")).reviewers == {"dave"}
    assert len((await erin.open_pull(repo, body="/auto-cc")).reviewers) == 1
    assert len((await erin.open_pull(repo, body="```\n/cc dave\n```")).reviewers) == 1


@options("ignore_drafts: true")
async def test_someone_who_was_asked_by_hand_and_has_answered_is_not_asked_again(repo, alice, bob, erin):
    pull = await erin.open_pull(repo, draft=True)
    await alice.request_review(pull, "bob")
    await bob.review(pull, "approve")
    assert pull.reviewers == set()

    await erin.set_draft(pull, False)

    assert pull.reviewers == {"carol"}


@options("request_count: 1")
async def test_whoever_has_fewer_open_requests_is_next(github, repo, erin):
    first, second = await erin.open_pull(repo), await erin.open_pull(repo)
    assert first.reviewers | second.reviewers == {"bob", "carol"}

    [free] = second.reviewers
    await github.person(free).review(second, "approve")
    third = await erin.open_pull(repo)
    assert third.reviewers == {free}

    await erin.close(third)
    assert (await erin.open_pull(repo)).reviewers == {free}


@options("use_status_availability: true")
async def test_busy_people_are_passed_over_while_github_can_tell(github, repo, bob, erin):
    bob.set_busy()
    assert (await erin.open_pull(repo)).reviewers == {"carol", "alice"}

    github.set_rate_limit(10, remaining=0, resets_in=timedelta(hours=1), resource="graphql")

    assert (await erin.open_pull(repo)).reviewers == {"bob", "carol"}


@options("wait_for_status: {}")
async def test_only_the_awaited_status_on_the_head_starts_it(github, pull, alice, erin):
    old_head = pull.head_sha
    await erin.push(pull)
    calls = len(github.calls)
    await alice.set_status(pull, "tide", "pending", NEEDS_LGTM, commit=old_head)
    await alice.set_status(pull, "lint", "pending", NEEDS_LGTM)
    await alice.set_status(pull, "tide", "success", NEEDS_LGTM)
    await alice.set_status(pull, "tide", "pending")
    assert (pull.reviewers, len(github.calls)) == (set(), calls)

    await alice.set_status(pull, "tide", "pending", NEEDS_LGTM)
    assert pull.reviewers == {"bob", "carol"}

    await alice.withdraw_review_request(pull, "bob", "carol")
    await alice.set_status(pull, "tide", "pending", NEEDS_LGTM)
    assert pull.reviewers == set()


@pytest.mark.config(files={"api/OWNERS": "required_reviewers: [oscar, dave]"})
async def test_a_required_reviewer_whom_github_refuses_costs_nobody_else_their_request(pull):
    assert pull.reviewers == {"bob", "carol", "dave"}
