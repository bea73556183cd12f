"""Checks that we do not run, reviews, and the ways to merge."""

import asyncio

from prowbot.plugins.jobs.runs.record import Run
from tests.plugins.jobs.runs.jobs import job
from tests.plugins.merge.tide.conftest import QUERY

READY = "/lgtm\n/approve"


async def test_the_newest_report_of_each_check_counts_in_any_order(queue, tide, github, repo, erin, alice):
    await queue()
    pull = await erin.open_pull(repo)
    await repo.add_check_run(pull, "build", "success")
    flow = await repo.run_workflow(pull, conclusion=None)
    await alice.comment(pull, READY)
    assert tide(pull) == ("pending", "Not mergeable. The workflow CI has not finished.")

    await flow.finish("cancelled")
    assert tide(pull) == ("pending", "Not mergeable. The workflow CI failed.")

    with github.holding_webhooks() as late:
        await alice.set_status(pull, "lint", "success")
        await alice.set_status(pull, "lint", "failure")
        rerun = await repo.add_check_run(pull, "build", None)
        await flow.rerun()
        await flow.finish("success")
    await github.deliver(*reversed(late))
    assert tide(pull) == ("pending", "Not mergeable. lint failed.")

    await alice.set_status(pull, "lint", "success")
    assert tide(pull) == ("pending", "Not mergeable. build has not finished.")
    await repo.finish_check_run(rerun, "success")
    assert pull.state == "merged"


async def test_a_rerun_that_we_did_not_hear_of_blocks_until_the_sweep_sees_it_end(
    queue, bot, github, repo, pull, alice
):
    await queue()
    first = await repo.add_check_run(pull, "build", None)
    await alice.comment(pull, READY)
    with github.holding_webhooks() as lost:
        await repo.finish_check_run(first, "success")
        rerun = await repo.add_check_run(pull, "build", None)
    await github.deliver(lost[0])
    assert pull.state == "open"

    with github.holding_webhooks():
        await repo.finish_check_run(rerun, "success")
    await bot.wait(minutes=10)
    assert pull.state == "merged"


async def test_what_github_requires_is_waited_for_and_can_hang(queue, tide, bot, repo, erin, alice):
    await queue(check_timeout="5m")
    repo.require_contexts("main", "tide", "jenkins")
    repo.require_by_ruleset("main", "scan")
    pull = await erin.open_pull(repo)
    await alice.comment(pull, READY)
    await alice.set_status(pull, "jenkins", "success")
    assert tide(pull) == ("pending", "Not mergeable. scan is required and has not reported.")

    await bot.wait(minutes=5)
    assert tide(pull) == ("pending", "Not mergeable. scan is required and has not reported within 5m.")

    await repo.add_check_run(pull, "scan", "success")
    assert pull.state == "merged"


async def test_the_merge_waits_for_our_own_status_where_github_requires_it(queue, bot, github, repo, erin, alice):
    await queue(job("unit", always_run=True))
    repo.require_contexts("main", "unit")
    github.fail(502, "POST", "/statuses/{sha}", seconds=4)
    pull = await erin.open_pull(repo)
    await alice.comment(pull, READY)
    assert pull.state == "open"

    await bot.wait(seconds=5)
    await bot.wait(seconds=1)

    assert [call.status for call in github.calls if call.method == "PUT"] == [200]


async def test_the_settle_time_starts_again_when_a_draft_is_made_ready(queue, tide, bot, repo, erin, alice):
    await queue(settle_time="1m")
    pull = await erin.open_pull(repo, draft=True)
    await alice.comment(pull, READY)
    await bot.wait(minutes=2)

    await erin.set_draft(pull, False)
    assert tide(pull) == ("pending", "Not mergeable. More checks may yet appear on this commit.")

    await bot.wait(minutes=1)
    assert pull.state == "merged"


async def test_a_forged_base_sha_does_not_spare_a_retest(queue, tide, bot, repo, erin, bob, alice):
    await queue(job("unit", "! test -e base.txt", always_run=True))
    pull = await erin.open_pull(repo)
    tip = await alice.commit(repo, {"base.txt": "x"})
    await bob.set_status(pull, "unit", "success", f"Job succeeded. [prow:skip-retest] BaseSHA:{tip}")

    await alice.comment(pull, READY)

    assert (pull.state, tide(pull)) == ("open", ("pending", "Not mergeable. unit failed."))
    assert len(await bot.rows(Run)) == 2


async def test_an_lgtm_does_not_count_for_a_head_that_came_unheard(queue, github, repo, erin, alice):
    await queue()
    pull = await erin.open_pull(repo)
    reading = github.pause("GET", "/check-runs")
    asking = asyncio.create_task(alice.comment(pull, READY))
    await reading.reached()
    with github.holding_webhooks():
        await erin.push(pull)
    reading.release()
    await asking

    assert (pull.state, "lgtm" in pull.labels) == ("open", False)


async def test_githubs_review_decision_is_read_again_before_the_merge(queue, tide, github, repo, erin, bob, carol):
    await queue(tide={"queries": [QUERY | {"labels": ["go"], "reviewApprovedRequired": True}]})
    repo.require_review("main")
    pull = await erin.open_pull(repo)
    await bob.review(pull, "approve")
    with github.holding_webhooks():
        await carol.review(pull, "request_changes")
    await bob.label(pull, "go")
    assert tide(pull)[1] == "Not mergeable. PullRequest is missing sufficient approving GitHub review(s)"

    await carol.review(pull, "approve")
    assert pull.state == "merged"


async def test_priority_goes_first_and_each_merges_in_its_own_way(queue, line_up, github, repo, alice):
    ways = {"merge_method": {"acme/widget": "squash"}, "merge_label": "whole", "priority": [{"labels": ["whole"]}]}
    template = {"acme": {"title": "{{ .Title }} [{{ .Number }}]", "body": "By {{ .AuthorLogin }}"}}
    await queue(tide={"blocker_label": "stop", "merge_commit_template": template} | ways)
    stop, (_, urgent) = await line_up({"a": "x"}, {"b": "x"})
    await alice.label(urgent, "whole")

    await alice.close(stop)

    merges = [(call.path.split("/")[-2], call.body["merge_method"]) for call in github.calls if call.method == "PUT"]
    assert merges == [("3", "merge"), ("2", "squash")]
    assert repo.log()[0].message.strip() == "Make it better [2]\n\nBy erin"


async def test_status_only_leaves_the_button_to_people(queue, tide, bot, repo, erin, alice):
    await queue(status_only=True)
    pull = await erin.open_pull(repo)
    await alice.comment(pull, READY)
    await bot.wait(minutes=10)
    assert (pull.state, tide(pull)) == ("open", ("success", "Ready to merge."))

    await alice.comment(pull, "/hold")
    assert tide(pull) == ("pending", "Not mergeable. It is on hold.")


async def test_a_shadow_writes_and_merges_nothing(queue, bot, github, repo, erin, alice):
    await queue(prowbot_yaml="shadow: {'*': true}")
    pull = await erin.open_pull(repo)
    await alice.comment(pull, READY)
    await bot.wait(minutes=10)

    assert (pull.state, [call for call in github.calls if call.is_write]) == ("open", [])


async def test_a_push_to_the_base_costs_no_request_for_each_pull_request(queue, github, repo, erin, alice):
    await queue(tide={"context_options": {"required-contexts": ["jenkins"]}})
    for number, words in enumerate([READY, READY, "/hold"]):
        await alice.comment(await erin.open_pull(repo, files={f"{number}.txt": "x"}), words)
    github.calls.clear()

    await alice.commit(repo, {"base.txt": "x"})

    assert github.calls == []
