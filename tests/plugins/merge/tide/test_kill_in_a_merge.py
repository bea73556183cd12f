"""The real process, on the real clock."""

from prowbot.db.tables import AuditRow, TaskRow
from prowbot.plugins.merge.tide.state import HistoryEntry
from tests.cli.test_serve import clock, server  # noqa: F401
from tests.harness.databases import rows, until


async def test_a_kill_during_a_merge_leaves_it_merged_and_recorded_once(server, github, database, database_url, bob):  # noqa: F811
    (server.config / "config.yaml").write_text("tide: {queries: [{orgs: [acme]}]}")
    (server.config / "prowbot.yaml").write_text("merge: {'*': {settle_time: 0s}}")
    server.settings["DATABASE_URL"] = database_url
    repo = github.create_repo("acme/widget")
    repo.add_member(bob)
    github.connect(f"{await server.start()}/hook", idle=None)
    merged = github.pause("PUT", "/merge", after_effect=True)
    pull = await bob.open_pull(repo)
    await merged.reached()

    server.process.kill()
    await server.end()
    merged.release()
    await server.start()
    await until(lambda: not rows(database, TaskRow))

    assert (pull.state, [call.method for call in github.calls].count("PUT")) == ("merged", 1)
    assert [row.subject for row in rows(database, AuditRow)].count("merged") == 1
    assert [entry.deed for entry in rows(database, HistoryEntry)] == ["merged"]
