from prowbot.testing.world import FILES, LABELS

PLUGINS_YAML = """
plugins:
  acme: {plugins: [label, hold, lgtm, approve]}
  umbrella: {plugins: [label, hold, lgtm, approve]}
"""


async def test_pull_requests_live_their_lives_in_two_organisations(bot, github, erin, bob):
    app = github.register_app("gatekeeper")
    del bot.settings["github_token"]
    bot.settings |= {"github_app_id": app.id, "github_private_key": app.private_key}
    (bot.config_dir / "plugins.yaml").write_text(PLUGINS_YAML)
    await bot.restart()

    for name in ("acme/widget", "umbrella/widget"):
        repo = github.create_repo(name, FILES, LABELS)
        repo.add_member(bob)
        pull = await erin.open_pull(repo, files={"api/types.py": "v1"}, body="/kind bug\n/hold")
        await bob.comment(pull, "/lgtm\n/approve\n/kind zzz")
        assert pull.labels == {"kind/bug", "do-not-merge/hold", "lgtm", "approved"}
        assert "no label `kind/zzz`" in bot.reply(pull)

        await bot.wait(hours=2)  # the installation's token runs out
        await erin.push(pull)
        await erin.comment(pull, "/hold cancel")

        assert pull.labels == {"kind/bug", "approved"}
        assert {comment.author for comment in pull.bot_comments} == {"gatekeeper[bot]"}
        assert "**APPROVED**" in bot.topic(pull, "approval").body

    assert {token.org.login for token in app.tokens.values()} == {"acme", "umbrella"}
