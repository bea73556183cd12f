import pytest

from tests.plugins.jobs.trigger.example import config, job, runs

pytestmark = pytest.mark.config("trigger skip", **config(job("unit"), job("lint", optional=True)))


async def test_anyone_skips_a_failed_optional_job_and_no_required_one(bot, repo, erin, oscar):
    pull = await erin.open_pull(repo, files={"fail-unit": "", "fail-lint": ""})

    await oscar.comment(pull, "/skip")
    assert pull.statuses == {"unit": "failure", "lint": "success"}
    assert repo.statuses(pull.head_sha)["lint"].description.startswith("Skipped")
    assert "`lint`" not in bot.topic(pull, "tests").body

    await oscar.comment(pull, "/skip")
    assert "nothing to skip" in bot.reply(pull)


@pytest.mark.config(**config(job("lint", optional=True)))
async def test_a_skipped_job_that_was_running_is_stopped_and_stays_green(bot, repo, erin):
    bot.waits_for_jobs = False
    pull = await erin.open_pull(repo, files={"slow-lint": ""})
    bot.waits_for_jobs = True

    await erin.comment(pull, "/skip")

    assert [run.state for run in await runs(bot)] == ["aborted", "success"]
    assert pull.statuses == {"lint": "success"}


@pytest.mark.config(
    **config(
        job("unit", branches=["main"]), job("unit", branches=["release"], optional=True), job("lint", optional=True)
    )
)
async def test_what_this_branch_or_its_protection_requires_is_never_skipped(bot, repo, erin):
    repo.require_contexts("main", "lint")
    pull = await erin.open_pull(repo, files={"fail-unit": "", "fail-lint": ""})

    await erin.comment(pull, "/skip")

    assert "nothing to skip" in bot.reply(pull)
    assert pull.statuses == {"unit": "failure", "lint": "failure"}
