import json
import re
from functools import partial

import pytest

from prowbot.engine.plugin.effects import Emit
from prowbot.git import Mirror
from prowbot.model.items import ItemRef
from prowbot.model.runs import RunState
from prowbot.plugins.jobs.runs.execution import RunProgressed
from prowbot.queue.store import enqueue
from tests.plugins.jobs.trigger.example import config, job, ran, runs

JOBS = job("unit"), job("lint", optional=True), job("e2e", always_run=False)
pytestmark = pytest.mark.config("trigger", **config(*JOBS))
one_job = pytest.mark.config(**config(job("unit")))
in_repo = pytest.mark.config(**config(job("unit"), in_repo_config={"enabled": {"acme": True}}))


async def test_commands_run_what_they_name_once(bot, pull, erin):
    await erin.comment(pull, "/test ALL\n/test unit, e2e")

    assert sorted(await ran(bot)) == ["e2e", "lint", "lint", "unit", "unit"]
    assert pull.statuses == {"unit": "success", "lint": "success", "e2e": "success"}


@one_job
async def test_a_command_that_starts_nothing_says_why(bot, pull, erin):
    for command, answer in {
        "/test unti": "Did you mean `/test unit`?",
        "/test ?": "- `/test unit` (required, automatic)",
        "/retest": "nothing has failed on this commit",
        "/retest-required": "nothing that is required has failed",
        "/test-manual-required": "no required job that must be started by hand",
    }.items():
        await erin.comment(pull, command)
        assert answer in bot.reply(pull)
    assert await ran(bot) == ["unit"]


@one_job
async def test_a_command_in_a_review_is_said_to_be_under_way(bot, pull, bob):
    await bob.review(pull, "comment", "/test unit")

    assert bot.reply(pull) == "@bob that is under way."
    assert await ran(bot) == ["unit", "unit"]


async def test_retest_runs_what_failed_and_a_pass_on_the_same_commits_is_a_flake(bot, repo, erin, tmp_path):
    pull = await erin.open_pull(repo, files={"needs-unit": str(tmp_path / "fixed"), "fail-lint": ""})
    (tmp_path / "fixed").touch()

    await erin.comment(pull, "/retest-required")
    await erin.comment(pull, "/retest")

    assert [(run.job, run.state, run.flaky) for run in await runs(bot)] == [
        ("unit", "failure", True),
        ("lint", "failure", False),
        ("unit", "success", False),
        ("lint", "failure", False),
    ]


@one_job
async def test_a_draft_runs_jobs_only_when_asked_or_ready(bot, repo, erin):
    pull = await erin.open_pull(repo, draft=True)
    assert "`/test all`" in bot.topic(pull, "trust").body
    assert await ran(bot) == []

    await erin.comment(pull, "/test all")
    await erin.set_draft(pull, False)

    assert (await ran(bot), bot.topic(pull, "trust")) == (["unit", "unit"], None)


@one_job
async def test_a_push_a_new_base_a_draft_and_closing_each_abort_what_runs(bot, github, repo, erin):
    repo.create_branch("release")
    bot.waits_for_jobs = False
    pull = await erin.open_pull(repo, files={"slow-unit": ""})
    first = pull.head_sha

    await erin.push(pull)
    assert (repo.statuses(first)["unit"].state, pull.statuses) == ("failure", {"unit": "pending"})
    await erin.retarget(pull, "release")
    await erin.set_draft(pull, True)
    await erin.set_draft(pull, False)
    bot.waits_for_jobs = True
    await erin.close(pull)

    assert [(run.state, run.reason) for run in await runs(bot)] == [
        ("aborted", "A newer commit was pushed."),
        ("aborted", "The base branch changed."),
        ("aborted", "The pull request became a draft."),
        ("aborted", "The pull request was closed."),
    ]
    assert bot.topic(pull, "tests") is None


@one_job
async def test_a_late_result_of_a_superseded_run_changes_nothing(bot, github, repo, erin):
    bot.waits_for_jobs = False
    pull = await erin.open_pull(repo, files={"slow-unit": ""})
    await erin.comment(pull, "/test unit")
    old, new = await runs(bot)

    late = Emit(ItemRef(old.repo, old.number), RunProgressed(run=old.run, state=RunState.SUCCESS, at=old.created_at))
    await bot.app.services.database.write(partial(enqueue, tasks=[late.queued()], now=github.clock.now()))
    await github.settle()

    assert (await runs(bot))[0].state == "aborted"
    status = repo.statuses(pull.head_sha)["unit"]
    assert status.state == "pending"
    assert status.target_url.endswith(new.run)


@one_job
async def test_a_request_that_a_push_overtakes_is_answered(bot, github, pull, erin):
    outage = github.fail(503, route="git fetch")
    await erin.comment(pull, "/test unit")
    await erin.push(pull)

    outage.end()
    await bot.wait(minutes=5)

    assert "the pull request changed just after you asked" in bot.reply(pull)
    assert (await ran(bot), pull.statuses) == (["unit", "unit"], {"unit": "success"})


@one_job
async def test_a_conflict_is_told_until_it_is_gone(bot, repo, pull, erin, alice):
    await alice.commit(repo, {"api/types.py": "theirs\n"})
    await erin.push(pull)
    await erin.comment(pull, "/test unit")
    assert bot.reply(pull) == "@erin no job ran, because this conflicts with `main` in `api/types.py`. Rebase it."
    await erin.comment(pull, "/test ?")
    assert "`/test unit`" in bot.reply(pull)
    assert "conflicts with `main`" in bot.topic(pull, "checkout").body
    assert pull.statuses == {}

    await erin.push(pull, files={"api/types.py": "theirs\n"})

    assert (bot.topic(pull, "checkout"), pull.statuses) == (None, {"unit": "success"})


@in_repo
async def test_broken_in_repo_config_is_quoted_and_spares_the_central_jobs(bot, repo, erin):
    hostile = "`\n/close\n@alice <!-- prowbot comment:tests -->"
    pull = await erin.open_pull(repo, files={".prow.yaml": json.dumps({"presubmits": [job("own", cluster=hostile)]})})
    heading, _, fault = bot.topic(pull, "checkout").body.splitlines()[:3]
    assert heading.endswith("their config is broken:")
    assert re.fullmatch(r"- (`+) \.prow\.yaml:1: .*/close @alice.* \1", fault)
    assert pull.statuses == {"unit": "success"}

    await erin.push(pull, files={".prow.yaml": json.dumps({"presubmits": [job("own")]})})

    assert (bot.topic(pull, "checkout"), pull.statuses) == (None, {"unit": "success", "own": "success"})


@one_job
async def test_preparing_that_is_given_up_says_so(bot, pull, erin, monkeypatch):
    async def broken(*arguments):
        raise RuntimeError

    monkeypatch.setattr(Mirror, "merge", broken)
    await erin.comment(pull, "/test unit")
    for _ in range(10):
        await bot.wait(hours=1)

    assert bot.reply(pull).startswith("@erin no job could be started: ")
    assert len(await bot.take_dead_letters()) == 1
