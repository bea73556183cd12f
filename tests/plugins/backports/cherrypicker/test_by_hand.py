import pytest

pytestmark = pytest.mark.config("cherrypicker")

MARKER = "This is an automated cherry-pick of #1"


async def test_a_backport_by_hand_is_the_pick_of_each_source_in_its_title(bot, repo, pull, table, alice, bob, erin):
    other = await erin.open_pull(repo)
    title = "Automated cherry pick of #1: Fix it (#77) #2: Test it"
    theirs = await bob.open_pull(repo, title=title, base="release-2")
    assert table(pull) == table(other) == {"release-2": "Opened as #3, made by `bob`"}

    await alice.merge(theirs)
    await alice.comment(pull, "/cherry-pick release-2")

    assert bot.reply(pull) == "@alice the pick onto `release-2` was merged as #3."


async def test_a_request_outlives_a_backport_by_hand_that_is_given_up(repo, pull, table, backports, alice, bob):
    await alice.comment(pull, "/cherry-pick release-2")
    theirs = await bob.open_pull(repo, body=MARKER, base="release-2")
    assert table(pull) == {"release-2": "Opened as #2, made by `bob`"}

    await bob.close(theirs)
    await alice.merge(pull)

    assert [pick.assignees for pick in backports()] == [{"alice"}]


async def test_a_chain_goes_on_from_a_conflict_that_was_resolved_by_hand(bot, repo, merged, backports, alice, oscar):
    await alice.comment(merged, "/cherry-pick old release-1")
    assert "conflicts" in bot.reply(merged)

    theirs = await oscar.open_pull(repo, body=MARKER, base="old")
    await alice.merge(theirs)

    assert "Merged as #2, made by `oscar`" in bot.topic(merged, "picks").body
    assert [(pick.base, pick.assignees) for pick in backports()] == [("release-1", {"alice"})]


async def test_a_strangers_marker_stops_no_members_pick(bot, repo, pull, backports, alice, bob, oscar):
    await oscar.open_pull(repo, body=MARKER, base="release-1")
    await bob.comment(pull, "/cherry-pick release-1\n/cherry-pick release-2")
    assert "comment `/cherry-pick cancel release-1` and ask again" in bot.reply(pull)
    await bob.comment(pull, "/cherry-pick cancel release-1\n/cherry-pick release-1")

    await oscar.open_pull(repo, body=MARKER, base="release-2")
    unrelated = await oscar.open_pull(repo, base="release-2")
    await alice.merge(unrelated)
    await oscar.edit(unrelated, body=MARKER)
    await alice.merge(pull)

    assert sorted(pick.base for pick in backports()) == ["release-1", "release-2"]


async def test_a_pick_is_followed_by_its_branch_when_the_marker_is_gone(merged, table, backports, alice, bob):
    await bob.comment(merged, "/cherry-pick release-2")
    [pick] = backports()

    await bob.edit(pick, body="In my own words")
    await alice.merge(pick)

    assert table(merged) == {"release-2": "Merged as #2"}


async def test_a_pick_in_prows_old_fork_is_not_doubled(bot, github, repo, merged, table, bob):
    await bot.stop()
    prow = github.person(github.bot_login)
    repo.fork(prow).create_branch("cherry-pick-1-to-release-2", {"picked.txt": "x"})
    await prow.open_pull(repo, head=f"{prow.login}:cherry-pick-1-to-release-2", base="release-2")
    await bot.start()

    await bob.comment(merged, "/cherry-pick release-2")

    assert table(merged) == {"release-2": "Opened as #2"}
