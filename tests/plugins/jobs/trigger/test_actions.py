import pytest

from tests.plugins.jobs.trigger.example import triggers

pytestmark = pytest.mark.config("trigger", plugins_yaml=triggers(trigger_github_workflows=True))


async def test_retest_reruns_the_failed_workflows_of_the_head_with_no_job_file(bot, repo, pull, erin):
    old = await repo.run_workflow(pull)
    await erin.push(pull)
    failed, passed = await repo.run_workflow(pull), await repo.run_workflow(pull, "Docs", "success")

    await erin.comment(pull, "/retest")
    assert (old.attempts, failed.attempts, passed.attempts) == (1, 2, 1)

    await erin.comment(pull, "/retest")
    assert "nothing to retest" in bot.reply(pull)


async def test_a_rerun_that_github_refuses_is_told(bot, repo, pull, erin):
    await repo.run_workflow(pull)
    await bot.wait(days=31)

    await erin.comment(pull, "/retest")

    assert bot.reply(pull).startswith("@erin I could not rerun the workflow `CI`: ")


@pytest.mark.config(prowbot_yaml="trigger: {acme: {trust_ends_at_push: true}}")
async def test_only_ok_to_test_approves_a_waiting_workflow_and_only_for_its_commit(bot, repo, oscar, bob):
    pull = await oscar.open_pull(repo)
    first = await repo.run_workflow(pull, conclusion="action_required")
    await bob.comment(pull, "/retest")
    assert "`/ok-to-test`" in bot.reply(pull)
    assert not first.approved

    await bob.comment(pull, "/ok-to-test")
    await oscar.push(pull)
    second = await repo.run_workflow(pull, conclusion="action_required")

    assert (first.approved, second.approved, pull.labels) == (True, False, set())


@pytest.mark.config(plugins_yaml="")
async def test_workflows_are_left_alone_without_the_option(bot, repo, pull, erin):
    failed = await repo.run_workflow(pull)

    await erin.comment(pull, "/retest")

    assert "`trigger_github_workflows`" in bot.reply(pull)
    assert failed.attempts == 1
