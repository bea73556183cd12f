import pytest

pytestmark = pytest.mark.config("issue-management")


async def test_each_linked_issue_gets_a_closing_keyword_of_its_own_once(repo, issue, erin, dave):
    pull = await erin.open_pull(repo, body="Adds a type.\r\n<!-- Fixes #1 -->\r\n")

    await dave.comment(pull, f"/link-issue 1, other/repo#7\n/link-issue {issue.url}")
    assert pull.body == "Adds a type.\r\n<!-- Fixes #1 -->\n\nFixes #1\nFixes other/repo#7"

    await dave.comment(pull, "/unlink-issue #1 Other/Repo#7")
    assert pull.body == "Adds a type.\r\n<!-- Fixes #1 -->"


async def test_a_link_is_not_put_into_an_open_code_block(repo, issue, erin):
    pull = await erin.open_pull(repo, body="```\nlog")

    await erin.comment(pull, "/link-issue 1")

    assert pull.body == "Fixes #1\n\n```\nlog"


async def test_unlinking_keeps_the_authors_sentence(bot, repo, erin):
    pull = await erin.open_pull(repo, body="This closes #4 and fixes #45.")

    await erin.comment(pull, "/unlink-issue 4 9")

    assert pull.body == "This closes issue #4 and fixes #45."
    assert "no closing keyword for `#9`" in bot.reply(pull)


async def test_only_members_link_and_only_issues(bot, pull, dave, oscar):
    for person, issues, why in [
        (oscar, "1", "only for members"),
        (dave, f"{pull.number}", "is not an issue in this repository"),
        (dave, "99", "is not an issue in this repository"),
        (dave, "a/b#1 @bob", "`@bob` names no issue"),
    ]:
        await person.comment(pull, f"/link-issue {issues}")
        assert why in bot.reply(pull)
    assert "Fixes" not in pull.body


async def test_only_a_root_approver_pins_and_unpins(bot, issue, alice, bob):
    await bob.comment(issue, "/pin-issue")
    assert "only for the approvers in the root OWNERS file" in bot.reply(issue)
    assert not issue.is_pinned

    await alice.comment(issue, "/pin-issue")
    assert issue.is_pinned

    await alice.comment(issue, "/unpin-issue")
    assert not issue.is_pinned


@pytest.mark.config(
    plugins_yaml="owners: {filenames: {acme: {owners: KEEPERS, owners_aliases: TEAMS}}}",
    files={"KEEPERS": "approvers: [leads]", "TEAMS": "aliases: {leads: [bob, oscar]}"},
)
async def test_pinning_follows_the_owners_options_and_needs_a_collaborator(bot, issue, alice, bob, oscar):
    for person in (alice, oscar):
        await person.comment(issue, "/pin-issue")
        assert "only for" in bot.reply(issue)

    await bob.comment(issue, "/pin-issue")
    assert issue.is_pinned


async def test_a_fourth_pin_gets_githubs_reason(bot, repo, alice):
    issues = [await alice.open_issue(repo, body="/pin-issue") for _ in range(4)]

    assert [issue.is_pinned for issue in issues] == [True, True, True, False]
    assert "Maximum 3 pinned issues" in bot.reply(issues[-1])


async def test_pinning_a_pinned_issue_is_only_acknowledged(issue, alice):
    await alice.comment(issue, "/pin-issue")

    again = await alice.comment(issue, "/pin-issue")

    assert (again.reactions, issue.bot_comments) == (["+1"], [])


@pytest.mark.config(prowbot_yaml="shadow: {acme: true}")
async def test_shadow_mode_writes_nothing(github, issue, pull, alice):
    await alice.comment(issue, "/pin-issue")
    await alice.comment(pull, f"/link-issue {issue.number}")

    assert [call for call in github.calls if call.is_write] == []


async def test_a_link_that_arrives_after_a_later_edit_is_not_dropped_in_silence(github, bot, pull, erin):
    with github.holding_webhooks() as held:
        await erin.comment(pull, "/link-issue other/repo#1")
    await erin.comment(pull, "/link-issue other/repo#2")

    await github.deliver(*held)

    assert "the description changed before `/link-issue` reached the bot" in bot.reply(pull)


@pytest.mark.parametrize(("late", "newer"), [("/pin-issue", "/unpin-issue"), ("/unpin-issue", "/pin-issue")])
async def test_the_later_of_pin_and_unpin_wins_whichever_arrives_first(github, issue, alice, late, newer):
    with github.holding_webhooks() as held:
        await alice.comment(issue, late)
    await alice.comment(issue, newer)

    await github.deliver(*held)

    assert issue.is_pinned == (newer == "/pin-issue")


async def test_gh_12_is_another_way_to_write_an_issue(repo, erin):
    pull = await erin.open_pull(repo, body="This closes gh-4.\nFixes GH-12\nFixes #5\nFixes GH-123")

    await erin.comment(pull, "/unlink-issue 4 #12 GH-5")

    assert pull.body == "This closes issue gh-4.\nFixes GH-123"
