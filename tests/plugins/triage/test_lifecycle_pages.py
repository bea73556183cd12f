import pytest

pytestmark = pytest.mark.config("lifecycle", prowbot_yaml="triage: {acme: {every: 1d}}")

TITLE = "<script>alert(1)</script>"


async def test_the_page_follows_an_issue_from_fresh_to_closed(bot, github, repo, erin, stranger):
    issue = await erin.open_issue(repo, TITLE)
    assert "No sweep to show yet" in (await stranger.get("/triage")).text

    await bot.wait(days=1)
    github.calls.clear()
    page = await stranger.get("/triage")
    assert f"{TITLE} Issue acme/widget#1 Fresh Goes stale in 89 d" in page.text
    assert "marked stale after 90 days without activity" in page.text
    assert TITLE not in page.html
    assert {call.route for call in github.calls} <= {"/orgs/{org}/repos"}  # the frame asks which are private

    await bot.wait(days=89)
    bot.replies(issue)
    assert "Stale Goes rotten in 30 d" in (await stranger.get("/triage?stage=stale&repo=acme/widget")).text
    assert "Nothing here" in (await stranger.get("/triage?stage=fresh")).text

    await erin.close(issue)
    await bot.wait(days=1)
    assert "Nothing here" in (await stranger.get("/triage")).text


async def test_a_private_repositorys_backlog_is_not_shown_to_strangers(bot, github, erin, stranger, operator):
    await erin.open_issue(github.create_repo("acme/secret", private=True), "The plan")
    await bot.wait(days=1)

    assert "The plan" in (await operator.get("/triage")).text
    assert "secret" not in (await stranger.get("/triage")).html
    await stranger.get("/triage?repo=acme/secret", 404)
