"""Jobs of a repository whose name changes."""

from prowbot.plugins.jobs.runs.record import Run
from prowbot.runners.output.chunks import OutputRow
from tests.harness.databases import rows, until
from tests.plugins.jobs.runs.jobs import job


async def test_a_running_job_carries_on_through_a_rename(bot, define, gate, repo, erin):
    await define({"local": gate.local}, presubmits=[job("unit", gate.wait(), always_run=True, error_on_eviction=True)])
    bot.waits_for_jobs = False
    pull = await erin.open_pull(repo)
    await until(lambda: any(b"waiting" in row.data for row in rows(bot.app.services.database, OutputRow)))

    await repo.rename("gadget")
    gate.open()
    await bot.app.runner.idle()

    assert pull.statuses == {"unit": "success"}
    assert [(run.repo, run.state) for run in await bot.rows(Run)] == [("acme/gadget", "success")]
