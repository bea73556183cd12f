import pytest

pytestmark = pytest.mark.config(
    "help", plugins_yaml="help: {help_guidelines_url: 'https://acme.example/help', help_guidelines_summary: Be clear.}"
)


async def test_help_is_asked_for_once_and_points_to_the_guidelines(bot, issue, oscar):
    await oscar.comment(issue, "/help")
    again = await oscar.comment(issue, "/help")

    assert issue.labels == {"help wanted"}
    assert "(https://acme.example/help)" in bot.topic(issue, "help-wanted").body
    assert "Be clear." in bot.topic(issue, "help-wanted").body
    assert again.reactions == ["+1"]


@pytest.mark.parametrize(("undo", "left"), [("/remove-good-first-issue", {"help wanted"}), ("/remove-help", set())])
async def test_a_good_first_issue_wants_help_too(issue, oscar, undo, left):
    await oscar.comment(issue, "/good-first-issue")
    assert issue.labels == {"good first issue", "help wanted"}
    assert len(issue.bot_comments) == 1

    await oscar.comment(issue, undo)

    assert issue.labels == left
    assert issue.bot_comments == []


async def test_removing_the_label_by_hand_removes_its_notice(issue, bob):
    await bob.comment(issue, "/help")
    await bob.unlabel(issue, "help wanted")

    assert issue.bot_comments == []


async def test_a_pull_request_is_told_where_it_works(bot, pull, oscar):
    await oscar.comment(pull, "/help")

    assert "open issues" in bot.reply(pull)
    assert pull.labels == set()
