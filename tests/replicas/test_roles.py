"""Real processes, on the real clock."""

from datetime import timedelta

import aiohttp

from prowbot.db.tables import TaskRow
from prowbot.model.clock import SystemClock
from tests.harness.databases import rows, until


async def fetch(replica, path, method="GET"):
    async with aiohttp.request(method, f"{replica.url}{path}") as answer:
        return answer.status, await answer.text()


async def test_a_worker_takes_over_from_a_dead_one_what_a_web_replica_received(fleet, github, database, erin):
    fleet.configure("label")
    web = fleet.add("--role", "web", ROLE="worker")
    await fleet.start()
    github.connect(f"{web.url}/hook", idle=None)
    issue = await erin.open_issue(github.create_repo("acme/widget", labels=["kind/bug"]))
    await erin.comment(issue, "/kind nonsense")
    assert [task.claims for task in rows(database, TaskRow)] == [0, 0]

    unanswered = github.pause("POST", "/comments", after_effect=True)
    doomed, survivor = fleet.add(ROLE="worker"), fleet.add("--role", "worker")
    assert await doomed.start()
    await unanswered.reached()
    assert await survivor.start()
    await doomed.kill()
    died_at = SystemClock().now()
    unanswered.release()

    assert max(task.due for task in rows(database, TaskRow) if task.due) < died_at + timedelta(seconds=14)
    await until(lambda: not rows(database, TaskRow))
    assert len(issue.bot_comments) == 1
    paths = ["/healthz", "/readyz", "/metrics", "/", "/hook"]
    assert [(await fetch(survivor, path))[0] for path in paths] == [200, 200, 200, 404, 404]
    assert (await fetch(web, "/"))[0] == 200


async def test_a_worker_needs_the_public_address(fleet):
    fleet.configure("label")
    worker = fleet.add(ROLE="worker", PUBLIC_URL="")

    assert not await worker.start()
    assert worker.log[-1].startswith("error: PROWBOT_PUBLIC_URL")
