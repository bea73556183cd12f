"""GitHub answers 404 for a while, as it does when the bot has lost its access."""


async def test_a_hold_stands_although_github_denied_the_pull_request(queue, bot, github, repo, erin, alice):
    await queue()
    pull = await erin.open_pull(repo)
    await bot.wait(minutes=6)
    outage = github.fail(404, message="Not Found")
    await alice.comment(pull, "/hold")
    outage.end()

    await alice.comment(pull, "/lgtm\n/approve")
    await bot.wait(minutes=2)

    assert pull.state == "open"
    assert "do-not-merge/hold" in pull.labels
