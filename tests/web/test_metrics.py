"""What /metrics and the log say of the bot's work."""

import asyncio
import re
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import pytest
import structlog
from prometheus_client.parser import text_string_to_metric_families
from structlog.testing import capture_logs

from prowbot.db.tables import DeliveryRow
from prowbot.engine.plugin.access import OPEN_PULL_REQUESTS, anyone
from prowbot.engine.plugin.declaration import Plugin
from prowbot.engine.plugin.effects import StartTask, WriteTo
from prowbot.engine.tasks.task import ItemTask, WorkerPool
from prowbot.model.effects import SetLabel, SetStatus
from prowbot.model.errors import Unavailable
from tests.harness.databases import on_both_databases

ROOT = Path(__file__).parents[2]
EFFECT = "prowbot_command_effect_seconds"


@dataclass(frozen=True, slots=True)
class MeteredChore(ItemTask, tag="test.metered_chore"):
    pool = WorkerPool("chores", size=1, is_slow=True)


class Chores:
    """A plugin whose command and worker meet the errors that a test lines up."""

    def __init__(self):
        self.command_errors, self.worker_errors = [], []
        self.may_finish = asyncio.Event()
        self.may_finish.set()
        self.plugin = Plugin("chores", "Does chores.")

        @self.plugin.command("/chore", on=OPEN_PULL_REQUESTS, allow=anyone)
        async def chore(ctx):
            """Do a chore."""
            if self.command_errors:
                raise self.command_errors.pop()
            yield SetStatus(ctx.pull.head_sha, "moonshot-job", "pending", "Under way", None)
            yield StartTask(MeteredChore(ctx.item.ref))

        @self.plugin.worker
        async def work(ctx, task: MeteredChore):
            if self.worker_errors:
                raise self.worker_errors.pop()
            await self.may_finish.wait()
            yield WriteTo(task.ref, SetLabel("kind/bug"))


@pytest.fixture
async def chores(bot):
    chores = Chores()
    bot.plugins.append(chores.plugin)
    bot.configure("chores hold")
    await bot.restart()
    return chores


@pytest.fixture
def scrape(client):
    async def scrape():
        """Each value by its metric's name and its labels' values, in the order of the labels' names."""
        _, text = await client.get("/metrics")
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        return {" ".join([each.name, *dict(sorted(each.labels.items())).values()]): each.value for each in samples}

    return scrape


@contextmanager
def logged():
    with capture_logs(processors=[structlog.contextvars.merge_contextvars]) as log:
        yield log


@on_both_databases
async def test_only_work_that_waits_for_a_process_is_due(bot, chores, scrape, github, pull, bob):
    bot.waits_for_jobs = False
    bot.app.runner.resize("chores", 0)
    chores.may_finish.clear()
    outage = github.fail(502, "POST", "/statuses/{sha}")
    await bob.comment(pull, "/chore")
    await bot.wait(seconds=10)

    seen = await scrape()
    assert (seen["prowbot_due_tasks chores"], seen["prowbot_oldest_due_task_seconds chores"]) == (1, 10)
    assert (seen["prowbot_due_tasks statuses"], seen["prowbot_oldest_due_task_seconds statuses"]) == (0, 0)
    assert seen["prowbot_retrying_tasks statuses"] == 1

    bot.app.runner.resize("chores", 1)
    outage.end()
    await bot.wait(seconds=5)

    seen = await scrape()
    assert (seen["prowbot_due_tasks chores"], seen["prowbot_running_tasks chores"]) == (0, 1)
    chores.may_finish.set()
    await bot.app.runner.idle()


@on_both_databases
async def test_a_command_is_timed_once_from_its_receipt_by_whichever_process_writes(bot, scrape, github, pull, bob):
    outage = github.fail(502, "POST", "/labels")
    await bob.comment(pull, "/hold")
    await bot.wait(seconds=30)
    await bot.restart()
    outage.end()
    await bot.wait(seconds=15)

    seen = await scrape()
    assert {name: seen[name] for name in seen if name.startswith(f"{EFFECT}_count")} == {f"{EFFECT}_count label": 1}
    assert seen[f"{EFFECT}_sum label"] == 45


async def test_a_plugins_retries_count_as_its_errors_and_towards_the_commands_time(bot, chores, scrape, pull, bob):
    chores.command_errors.append(Unavailable("down"))
    chores.worker_errors.append(ZeroDivisionError())
    await bob.comment(pull, "/chore")
    await bot.wait(seconds=20)
    await bot.wait(seconds=20)

    seen = await scrape()
    assert seen["prowbot_plugin_errors_total outage chores"] == seen["prowbot_plugin_errors_total fault chores"] == 1
    assert seen["prowbot_plugin_errors_total fault hold"] == 0
    assert (seen[f"{EFFECT}_count status"], seen[f"{EFFECT}_sum status"]) == (1, 20)
    assert "kind/bug" in pull.labels
    assert f"{EFFECT}_count label" not in seen  # the result of slow work


async def test_requests_are_counted_by_outcome_and_a_budget_is_whole_again_after_its_hour(
    bot, scrape, github, pull, bob
):
    for status in (502, 429):
        outage = github.fail(status, "POST", "/labels")
        await bob.comment(pull, "/hold")
        outage.end()
        await bot.wait(minutes=2)

    seen = await scrape()
    assert seen["prowbot_github_requests_total server_error"] == seen["prowbot_github_requests_total rate_limited"] == 1
    assert seen["prowbot_github_requests_total ok"] > 0
    assert seen["prowbot_github_requests_left token"] < seen["prowbot_github_requests_limit token"]

    github.clock.advance(timedelta(hours=1))
    assert (await scrape())["prowbot_github_requests_left token"] == seen["prowbot_github_requests_limit token"]


async def test_no_metric_names_a_repository_a_person_a_branch_or_a_job(bot, chores, client, github, bob):
    repo = github.create_repo("acme/moonshot", {"README.md": ""}, ["kind/bug"], private=True)
    repo.add_member(bob, "write")
    pull = await bob.open_pull(repo, files={"a": "b"})
    chores.worker_errors.append(Unavailable("acme/moonshot is out of reach"))
    await bob.comment(pull, "/chore\n/hold")

    _, text = await client.get("/metrics")

    assert f'{EFFECT}_count{{write="status"}} 1.0' in text
    assert 'prowbot_retrying_tasks{pool="chores"} 1.0' in text
    assert re.findall(f"acme|moonshot|bob|main|{github.token}", text) == []
    await bot.wait(minutes=1)


@pytest.mark.config(
    "hold lgtm", config_yaml="tide: {queries: [{orgs: [acme]}]}", prowbot_yaml="merge: {acme: {settle_time: 0s}}"
)
async def test_the_longest_wait_in_a_merge_queue_is_measured(bot, scrape, github, repo, erin):
    github.fail(405, "PUT", "/merge", message="Base branch was modified.")  # so that it keeps its place
    pull = await erin.open_pull(repo)

    await bot.wait(seconds=10)
    assert 10 <= (await scrape())["prowbot_oldest_queued_pull_seconds"] < 20

    await erin.close(pull)
    assert (await scrape())["prowbot_oldest_queued_pull_seconds"] == 0


async def test_each_metric_in_the_alerts_and_the_docs_exists(client, pull, bob):
    await bob.comment(pull, "/hold")
    _, text = await client.get("/metrics")
    served = set(re.findall(r"^(?:# TYPE )?(\w+)", text, re.MULTILINE))

    for page in ("deploy/alerts.yml", "docs/operations/deploying.md", "docs/operations/troubleshooting.md"):
        used = set(re.findall(r"\b(?:prowbot|process)_[a-z_]+", (ROOT / page).read_text()))
        assert used
        assert used - served == set()


@on_both_databases
async def test_the_log_names_the_delivery_in_all_that_it_leads_to(bot, chores, pull, bob):
    chores.command_errors.append(Unavailable("down"))
    chores.worker_errors.append(Unavailable("down"))
    with logged() as log:
        await bob.comment(pull, "/chore")
        await bot.wait(seconds=5)
        await bot.wait(seconds=5)

    [delivery] = [row.id for row in await bot.rows(DeliveryRow) if row.event == "issue_comment"]
    assert {(line["lane"], line["event"]) for line in log if line.get("delivery") == delivery} >= {
        ("acme/widget#1", "will retry"),
        ("acme/widget#1", "/chore"),
        (f"acme/widget status:{pull.head_sha}:moonshot-job", "written to GitHub"),
        ("chores acme/widget#1", "will retry"),
        ("acme/widget#1 label", "written to GitHub"),
    }
