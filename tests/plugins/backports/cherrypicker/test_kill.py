"""The real process, on the real clock."""

from prowbot.db.tables import TaskRow
from tests.cli.test_serve import clock, server  # noqa: F401
from tests.harness.databases import rows, until


async def test_a_kill_between_the_push_and_the_opening_yields_one_pick(server, github, database, database_url, bob):  # noqa: F811
    (server.config / "plugins.yaml").write_text("external_plugins:\n  acme: [{name: cherrypicker}]\n")
    server.settings["DATABASE_URL"] = database_url
    repo = github.create_repo("acme/widget")
    repo.add_member(bob)
    repo.create_branch("release-2")
    pull = await bob.open_pull(repo)
    await bob.merge(pull)
    github.connect(f"{await server.start()}/hook", idle=None)
    pushed = github.pause("POST", "git push", after_effect=True)
    await bob.comment(pull, "/cherry-pick release-2")
    await pushed.reached()

    server.process.kill()
    await server.end()
    pushed.release()
    assert "cherry-pick-1-to-release-2" in repo.branches
    assert repo.threads == [pull]
    await server.start()
    await until(lambda: not rows(database, TaskRow))

    _, pick = repo.threads
    [comment] = pull.bot_comments
    assert "Opened as #2" in comment.body
    assert (pick.assignees, repo.files(pick.head_sha)) == ({"bob"}, repo.files())
