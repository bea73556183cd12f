from collections import Counter

from prowbot.plugins.ci.runs import Run
from tests.harness.databases import rows, until
from tests.plugins.ci.jobs import job


async def test_200_queued_jobs_do_not_delay_a_hold(bot, define, gate, repo, erin):
    jobs = [job(f"job-{number}", gate.wait(), always_run=True, skip_report=True) for number in range(202)]
    await define({"local": gate.local}, presubmits=jobs)
    bot.waits_for_jobs = False
    pull = await erin.open_pull(repo)
    await until(lambda: sum(run.state == "running" for run in rows(bot.app.services.database, Run)) == 2)

    await erin.comment(pull, "/hold")

    assert pull.labels == {"do-not-merge/hold"}
    assert Counter(run.state for run in await bot.rows(Run)) == {"running": 2, "queued": 200}


async def test_max_concurrency_gives_each_free_slot_to_the_oldest_run(bot, define, gate, repo, erin):
    def states():
        return [run.state for run in rows(bot.app.services.database, Run)]

    limited = job("e2e", gate.wait("$PULL_NUMBER"), always_run=True, max_concurrency=2)
    await define({"local": gate.local | {"max_parallel": 5}}, presubmits=[limited])
    bot.waits_for_jobs = False
    pulls = [await erin.open_pull(repo) for _ in range(5)]
    await until(lambda: states() == ["running", "running", "queued", "queued", "queued"])

    await erin.close(pulls[2])
    gate.open("2")
    await until(lambda: states() == ["running", "success", "aborted", "running", "queued"])
    gate.open("4")
    await until(lambda: states() == ["running", "success", "aborted", "success", "running"])
