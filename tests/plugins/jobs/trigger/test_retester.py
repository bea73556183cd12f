import pytest

from tests.plugins.jobs.trigger.example import config, job, ran, triggers

RETEST = "retest: {acme: {}}"
pytestmark = pytest.mark.config("trigger", **config(job("unit"), prowbot_yaml=RETEST))
actions_only = pytest.mark.config(config_yaml="", plugins_yaml=triggers(trigger_github_workflows=True))


@pytest.mark.config(**config(job("unit"), job("lint", optional=True), prowbot_yaml=RETEST))
async def test_a_ready_pull_request_is_retested_three_times_and_then_told_once(bot, repo, erin, alice):
    pull = await erin.open_pull(repo, files={"fail-unit": "", "fail-lint": ""})
    await alice.label(pull, "do-not-merge/hold", "lgtm", "approved")
    assert await ran(bot) == ["unit", "lint"]

    await alice.unlabel(pull, "do-not-merge/hold")
    assert await ran(bot) == ["unit", "lint", "unit", "unit", "unit"]
    assert f"stopped retesting {pull.head_sha[:12]}: after 3 retests, `unit` still failed." in bot.reply(pull)

    await erin.comment(pull, "/retest-required")
    assert (await ran(bot)).count("unit") == 5


@pytest.mark.parametrize("label", ["needs-rebase", "dco-signoff: no"])
async def test_a_label_that_a_plugin_declares_as_blocking_stops_retests(bot, repo, erin, alice, label):
    pull = await erin.open_pull(repo, files={"fail-unit": ""})

    await alice.label(pull, label, "lgtm", "approved")

    assert await ran(bot) == ["unit"]


async def test_a_conflict_stops_it_with_the_true_reason(bot, repo, erin, alice):
    pull = await erin.open_pull(repo, files={"fail-unit": "ours"})
    await alice.commit(repo, {"fail-unit": "theirs"})

    await alice.label(pull, "lgtm", "approved")

    assert "nothing could be rerun. No job ran, because this conflicts" in bot.reply(pull)
    assert await ran(bot) == ["unit"]


@actions_only
@pytest.mark.config(prowbot_yaml="retest: {acme: {max_per_commit: 1}}")
async def test_workflows_are_retested_and_each_head_has_its_own_count(bot, repo, pull, erin, alice):
    await alice.label(pull, "lgtm", "approved")
    first = await repo.run_workflow(pull)
    await first.finish("failure")
    assert "after 1 retest, `CI` still failed" in bot.reply(pull)

    await erin.push(pull)
    second = await repo.run_workflow(pull)
    await second.finish("success")

    assert (first.attempts, second.attempts) == (2, 2)


@actions_only
async def test_a_draft_is_not_retested(repo, erin, alice):
    pull = await erin.open_pull(repo, draft=True)
    await alice.label(pull, "lgtm", "approved")

    assert (await repo.run_workflow(pull)).attempts == 1


@pytest.mark.config(plugins_yaml=triggers(trigger_github_workflows=True, ignore_ok_to_test=True))
async def test_a_failed_workflow_starts_no_job_on_code_that_nobody_has_vouched_for(bot, repo, oscar, alice):
    pull = await oscar.open_pull(repo)
    await alice.label(pull, "lgtm", "approved")
    await oscar.push(pull)

    await repo.run_workflow(pull)

    assert (pull.labels, pull.statuses) == ({"lgtm", "approved"}, {})
