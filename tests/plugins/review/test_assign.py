import pytest

from prowbot.db.tables import ItemRow, OutboxRow

pytestmark = pytest.mark.config("assign")


async def test_without_a_name_it_is_about_the_writer(issue, oscar):
    await oscar.comment(issue, "/assign")
    assert issue.assignees == {"oscar"}

    await oscar.comment(issue, "/unassign")
    assert issue.assignees == set()


@pytest.mark.parametrize("names", ["@bob @carol", "bob, carol", "@Bob,@CAROL.", "bob  carol bob"])
async def test_names_are_read_as_people_write_them(pull, dave, names):
    await dave.comment(pull, f"/assign {names}\n/cc {names}")

    assert pull.assignees == pull.reviewers == {"bob", "carol"}


async def test_the_last_mention_wins(pull, dave):
    await dave.comment(pull, "/assign bob carol\n/UNassign bob")

    assert pull.assignees == {"carol"}


async def test_someone_whom_github_drops_is_named_and_the_rest_are_assigned(bot, issue, dave, oscar):
    await dave.comment(issue, "/assign oscar bob nobody")

    assert issue.assignees == {"bob"}
    assert bot.reply(issue) == (
        "@dave I could not assign `nobody` or assign `oscar`: GitHub takes up to ten people, "
        "who must have access to the repository or have commented here."
    )


async def test_a_removal_makes_room_for_the_eleventh_person(github, repo, issue, alice):
    logins = [f"user{number}" for number in range(10)]
    for login in logins:
        repo.add_member(github.person(login))
    await alice.assign(issue, *logins)

    await alice.comment(issue, "/assign bob\n/unassign user0")

    assert issue.assignees == {"bob", *logins[1:]}


async def test_what_is_no_login_is_left_out(bot, issue, dave):
    await dave.comment(issue, "/assign bob acme/leads")

    assert issue.assignees == {"bob"}
    assert bot.reply(issue) == "@dave I left out `acme/leads`, because `/assign` takes only logins."


async def test_too_many_names_assign_nobody(bot, issue, dave):
    await dave.comment(issue, "/assign bob " + " ".join(f"user{number}" for number in range(25)))

    assert issue.assignees == set()
    assert bot.reply(issue) == "@dave `/assign` takes at most 25 names, so nothing was done."


async def test_reviews_are_requested_and_withdrawn(repo, pull, bob, dave):
    repo.add_team("leads", [bob])

    await dave.comment(pull, "/cc\n/cc @acme/leads @bob")
    assert pull.reviewers == {"dave", "bob", "acme/leads"}

    await dave.comment(pull, "/uncc\n/uncc @acme/leads")
    assert pull.reviewers == {"bob"}


async def test_a_reviewer_can_be_asked_again_after_reviewing(pull, bob, erin):
    await erin.comment(pull, "/cc bob")
    await bob.review(pull, "comment", "Nearly.")

    comment = await erin.comment(pull, "/cc bob")

    assert pull.reviewers == {"bob"}
    assert comment.reactions == []


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("oscar", "I could not request a review from `oscar`: GitHub takes only people and teams with access to"),
        ("erin", "`erin` wrote this pull request, so GitHub cannot ask them to review it."),
        ("other/leads", "I left out `other/leads`, because `/cc` takes only logins and teams of `acme`."),
    ],
)
async def test_one_bad_reviewer_does_not_cost_the_others(bot, pull, dave, oscar, name, reply):
    await dave.comment(pull, f"/cc {name} bob")

    assert pull.reviewers == {"bob"}
    assert bot.reply(pull).startswith(f"@dave {reply}")


async def test_an_issue_has_no_reviewers(bot, issue, dave):
    await dave.comment(issue, "/cc bob")

    assert bot.reply(issue) == "@dave `/cc` works only on pull requests."


async def test_a_late_command_does_not_undo_what_someone_has_since_done_by_hand(github, pull, alice, bob):
    await alice.assign(pull, "carol")
    await alice.request_review(pull, "carol")
    with github.holding_webhooks() as late:
        await bob.comment(pull, "/assign carol dave\n/cc carol dave\n/unassign bob\n/uncc bob")
    await alice.unassign(pull, "carol")
    await alice.withdraw_review_request(pull, "carol")
    await alice.assign(pull, "bob")
    await alice.request_review(pull, "bob")

    await github.deliver(*late)

    assert pull.assignees == pull.reviewers == {"bob", "dave"}


async def test_a_change_by_hand_wins_even_if_the_earlier_command_is_carried_out_after_it(github, pull, alice, bob):
    with github.holding_webhooks() as late:
        await bob.comment(pull, "/unassign carol\n/uncc carol")
        await alice.assign(pull, "carol")
        await alice.request_review(pull, "carol")

    for delivery in late:
        await github.deliver(delivery)

    assert pull.assignees == pull.reviewers == {"carol"}


@pytest.mark.parametrize(
    ("words", "people"),
    [
        ("@bob # carol is away", {"bob"}),
        ("bob#carol is away", {"bob"}),
        ("@bob // not @carol", {"bob"}),
        ("@bob -- @carol is away", {"bob"}),
        ("@bob\u2014carol is away", {"bob"}),
        ("@bob. Carol is away", {"bob"}),
        ("@bob (as carol is away) @alice (docs)", {"alice", "bob"}),
        ("@bob [carol is away]; alice too", {"bob"}),
        ("# carol is away", {"dave"}),
    ],
)
async def test_the_words_of_a_marked_remark_are_not_logins(pull, dave, words, people):
    await dave.comment(pull, f"/assign {words}\n/cc {words}")

    assert pull.assignees == pull.reviewers == people


@pytest.mark.parametrize(("command", "people"), [("assign", "assignees"), ("cc", "reviewers")])
async def test_a_hundred_unknown_names_cost_a_few_requests(bot, github, pull, oscar, command, people):
    names = [*(f"a{number}" for number in range(99)), "bob"]
    lines = [" ".join(names[start : start + 25]) for start in range(0, 100, 25)]
    before = len(github.calls)

    await oscar.comment(pull, "\n".join(f"/{command} {line}" for line in lines))
    assert getattr(pull, people) == {"bob"}
    assert "`a0`" in bot.reply(pull)

    await oscar.comment(pull, "\n".join(f"/un{command} {line}" for line in lines))
    assert getattr(pull, people) == set()
    assert len(github.calls) - before <= 12  # four of them find out whose choice a stranger undoes


@pytest.mark.parametrize("line", ["/assign cancel @bob", "/assign @carol but not @bob"])
async def test_a_word_that_reverses_the_command_assigns_nobody(bot, issue, alice, line):
    await alice.comment(issue, line)

    assert issue.assignees == set()
    assert "`/unassign` and `/uncc` take people off" in bot.reply(issue)


async def test_what_each_event_reads_does_not_grow_with_the_names_ever_typed(bot, issue, oscar):
    for turn in range(5):
        lines = [" ".join(f"a{turn}-{line}-{number}" for number in range(25)) for line in range(4)]
        await oscar.comment(issue, "\n".join(f"/unassign {line}" for line in lines))

    assert len([row for row in await bot.rows(OutboxRow) if row.channel == "assignee"]) <= 300
    (item,) = await bot.rows(ItemRow)
    assert repr(item).count("assignee:") == 200
