import pytest

pytestmark = pytest.mark.config("retitle")


async def test_a_member_retitles_and_a_stranger_does_not(bot, issue, dave, oscar):
    await dave.comment(issue, "/retitle Crash in `Spin`, again!")
    await oscar.comment(issue, "/retitle Mine")

    assert "only for members and collaborators" in bot.reply(issue)
    assert issue.title == "Crash in `Spin`, again!"


async def test_a_title_that_will_not_do_is_refused(bot, pull, bob):
    for comment, reply in [
        ("/retitle Fixes: acme/widget#7", "words that close an issue"),
        ("/retitle " + "x" * 257, "at most 256"),
        ("/retitle\nThe next line", "`/retitle TITLE...`"),
    ]:
        await bob.comment(pull, comment)
        assert reply in bot.reply(pull)

    assert pull.title == "Make it better"


async def test_a_merged_pull_request_is_retitled_only_where_that_is_allowed(bot, pull, bob):
    await bob.merge(pull)
    await bob.comment(pull, "/retitle Late")
    assert "this is merged" in bot.reply(pull)

    bot.configure("retitle", "retitle: {allow_closed_issues: true}")
    await bot.restart()
    await bob.comment(pull, "/retitle Later")

    assert pull.title == "Later"
