"""What an override lets merge, and what it never does."""

import json

import pytest

from tests.plugins.jobs.runs.jobs import job
from tests.plugins.jobs.trigger.example import ran, runs, triggers
from tests.plugins.merge.tide.test_what_is_required import BROKEN, IN_REPO, READY, UNIT, contexts, workflow

PROTECTION = "branch-protection: {orgs: {acme: {protect: true, required_status_checks: {contexts: [cla]}}}}"


async def test_a_failed_workflow_stops_counting_once_all_its_failed_jobs_are_overridden(queue, tide, repo, erin, alice):
    await queue(plugins="override")
    pull = await erin.open_pull(repo)
    await workflow(repo, pull, "CI", build="success", lint="failure", docs="failure")
    await workflow(repo, pull, "Broken")
    await alice.comment(pull, f"{READY}\n/override lint")
    assert tide(pull) == ("pending", "Not mergeable. docs failed.")

    await alice.comment(pull, "/override docs")
    assert tide(pull) == ("pending", "Not mergeable. The workflow Broken failed.")

    await alice.comment(pull, "/override Broken")
    assert (pull.state, set(pull.statuses)) == ("merged", {"tide"})


@pytest.mark.parametrize(("command", "state"), [("/override", "open"), ("/override-sticky", "merged")])
async def test_only_a_sticky_override_covers_a_later_failure(queue, repo, erin, alice, command, state):
    await queue(plugins="override")
    pull = await erin.open_pull(repo)
    await workflow(repo, pull, "CI", lint="failure")
    await alice.comment(pull, f"{command} CI")
    await repo.run_workflow(pull, "CI", "failure")

    await alice.comment(pull, READY)

    assert pull.state == state


async def test_a_required_check_that_never_reported_is_overridden_whatever_requires_it(queue, repo, erin, alice):
    options = contexts(required_contexts=["scan"], from_branch_protection=True)
    gate = job("gate", "false", optional=True, run_before_merge=True)
    await queue(gate, plugins="override", tide=options, config_yaml=PROTECTION)
    repo.require_contexts("main", "jenkins")
    repo.require_by_ruleset("main", "audit")
    pull = await erin.open_pull(repo)

    await alice.comment(pull, f"{READY}\n/override scan cla jenkins audit gate")

    assert pull.state == "merged"


async def test_a_job_from_the_repositorys_config_is_overridden_before_it_has_started(queue, bot, repo, erin, alice):
    await alice.commit(repo, {".prow.yaml": json.dumps({"presubmits": [job("gate", "false", run_before_merge=True)]})})
    await queue(plugins="override", config_yaml=IN_REPO)
    pull = await erin.open_pull(repo)
    await alice.comment(pull, "/override gate")
    assert "no unmet check so far" in bot.reply(pull)

    await alice.comment(pull, READY)

    assert pull.state == "merged"


@pytest.mark.parametrize("name", ["tide", "Tide"])
async def test_the_queues_own_status_cannot_be_overridden(queue, bot, repo, erin, alice, name):
    await queue(plugins="override")
    repo.require_contexts("main", name)
    pull = await erin.open_pull(repo)

    await alice.comment(pull, f"/override {name}")

    assert "`/why` lists that" in bot.reply(pull)
    assert pull.statuses == {"tide": "pending"}


@pytest.mark.parametrize("is_check_run", [False, True])
async def test_an_override_is_for_one_pull_request_and_base(queue, tide, bot, repo, erin, alice, is_check_run):
    await queue(plugins="override")
    repo.create_branch("release")
    first = await erin.open_pull(repo)
    if is_check_run:
        await repo.add_check_run(first, "scan", "failure")
    else:
        await alice.set_status(first, "scan", "failure")
    await alice.comment(first, "/override-sticky scan")

    await erin.retarget(first, "release")
    await bot.wait(seconds=2)
    await alice.comment(first, READY)
    assert (first.state, "scan" in tide(first)[1]) == ("open", True)

    await erin.close(first)
    second = await erin.open_pull(repo, head=f"erin:{first.head_ref}")
    await alice.comment(second, READY)
    assert (second.state, "scan" in tide(second)[1]) == ("open", True)

    await alice.comment(second, "/override scan")
    assert second.state == "merged"


async def test_of_two_open_pull_requests_with_one_head_only_the_overridden_one_merges(queue, repo, erin, alice):
    await queue(plugins="override")
    repo.create_branch("release")
    first = await erin.open_pull(repo)
    second = await erin.open_pull(repo, head=f"erin:{first.head_ref}", base="release")
    await alice.set_status(first, "scan", "failure")
    await alice.comment(second, READY)

    await alice.comment(first, f"/override scan\n{READY}")

    assert (first.state, second.state) == ("merged", "open")


async def test_an_override_that_prow_gave_to_this_pull_request_stands(queue, repo, erin, alice):
    await queue()
    pull = await erin.open_pull(repo)
    await alice.set_status(pull, "scan", "success", f"Overridden by alice BaseSHA:{repo.tip()}")

    await alice.comment(pull, READY)

    assert pull.state == "merged"


async def test_the_retester_leaves_an_overridden_workflow_alone(queue, bot, repo, erin, alice):
    await queue(plugins="override", prowbot_yaml="retest: {acme: {}}", status_only=True)
    with (bot.config_dir / "plugins.yaml").open("a") as file:
        file.write(f"\n{triggers(trigger_github_workflows=True)}")
    await bot.restart()
    pull = await erin.open_pull(repo)
    overridden = await workflow(repo, pull, "Lint", lint="failure")
    await alice.comment(pull, f"/override lint\n{READY}")
    assert overridden.attempts == 1

    other = await workflow(repo, pull, "Test", test="failure")
    assert other.attempts == 2


@pytest.mark.parametrize(("command", "state", "times"), [("/override", "open", 2), ("/override-sticky", "merged", 1)])
async def test_only_a_sticky_override_outlasts_a_moved_base(queue, bot, repo, erin, alice, command, state, times):
    await queue(UNIT, BROKEN, plugins="override")
    pull = await erin.open_pull(repo)
    await alice.comment(pull, f"{command} e2e")
    await alice.commit(repo, {"base.txt": "x"})

    await alice.comment(pull, READY)

    assert (pull.state, (await ran(bot)).count("e2e"), (await ran(bot)).count("unit")) == (state, times, 2)


async def test_a_sticky_override_outlasts_automatic_runs_and_ends_at_a_push(queue, bot, repo, erin, alice):
    await queue(BROKEN, plugins="override")
    pull = await erin.open_pull(repo)
    await alice.comment(pull, "/override e2e\n/override-sticky e2e")
    await erin.close(pull)
    await erin.reopen(pull)
    await alice.comment(pull, "/ok-to-test")
    assert "[prow:skip-retest]" in repo.statuses(pull.head_sha)["e2e"].description

    await erin.push(pull)
    assert pull.statuses["e2e"] == "failure"


async def test_a_sticky_override_keeps_its_pull_request_out_of_batches(queue, line_up, bot, repo, alice):
    fails_with_the_second = job("e2e", "case $PULL_REFS in *,3:*) exit 1;; esac", always_run=True)
    await queue(fails_with_the_second, plugins="override", tide={"blocker_label": "stop"})
    stop, pulls = await line_up({"a": "x"}, {"b": "x"}, {"c": "x"})
    await alice.comment(pulls[1], "/override-sticky e2e")

    await alice.close(stop)

    assert {pull.state for pull in pulls} == {"merged"}
    assert [run.number for run in await runs(bot) if run.state == "failure"] == [pulls[1].number]


async def test_cancelled_overrides_block_again_until_each_check_passes(queue, tide, bot, repo, erin, alice):
    await queue(BROKEN, plugins="override", tide=contexts(required_contexts=["scan"]))
    pull = await erin.open_pull(repo)
    await alice.set_status(pull, "jenkins", "failure")
    await repo.add_check_run(pull, "lint", "failure")
    await alice.comment(pull, "/override e2e jenkins scan\n/override-sticky lint")

    await alice.comment(pull, "/override-cancel jenkins, nothing")
    assert "there is no override of `nothing`" in bot.reply(pull)
    assert pull.statuses == {"e2e": "success", "jenkins": "failure", "scan": "success", "tide": "pending"}

    await alice.comment(pull, f"/override-cancel\n{READY}")
    await alice.comment(pull, "/why")
    why = bot.reply(pull)
    assert [name for name in ("e2e", "jenkins", "scan", "lint") if f"`{name}`" not in why] == []
    assert "success" not in pull.statuses.values()

    await alice.set_status(pull, "jenkins", "success")
    await repo.add_check_run(pull, "lint", "success")
    await repo.add_check_run(pull, "scan", "success")
    await alice.comment(pull, "/override e2e")
    assert pull.state == "merged"


async def test_a_cancellation_wins_over_an_earlier_override_that_arrives_late(queue, bot, github, repo, erin, alice):
    await queue(BROKEN, plugins="override")
    pull = await erin.open_pull(repo)
    with github.holding_webhooks() as held:
        await alice.comment(pull, "/override e2e")
        await alice.comment(pull, "/override-cancel")

    await github.deliver(held[1])
    assert "nothing to take back" in bot.reply(pull)
    await github.deliver(held[0])

    assert "has taken this back" in bot.reply(pull)
    assert pull.statuses["e2e"] == "failure"
