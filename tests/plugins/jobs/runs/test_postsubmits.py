import yaml

from prowbot.plugins.jobs.runs import execution
from prowbot.plugins.jobs.runs.record import Run
from prowbot.plugins.jobs.trigger import postsubmits as branches
from tests.plugins.jobs.runs.jobs import get, job

IN_REPO = "in_repo_config: {enabled: {acme: true}}"


def states(repo, sha):
    return {context: status.state for context, status in repo.statuses(sha).items()}


async def test_a_push_runs_the_postsubmits_of_its_branch_and_files(define, repo, alice):
    await define(
        postsubmits=[
            job("build", "echo $JOB_TYPE $PULL_BASE_REF $PULL_BASE_SHA; cat api/types.py"),
            job("api", "false", run_if_changed="^api/", context="ci/api"),
            job("docs", run_if_changed="^docs/"),
            job("release", branches=["^release-"]),
        ]
    )

    sha = await alice.commit(repo, {"api/types.py": "v7\n"})

    assert states(repo, sha) == {"build": "success", "ci/api": "failure"}
    assert [each.state for each in repo.status_history(sha) if each.context == "build"] == ["pending", "success"]
    log = await get(repo.statuses(sha)["build"].target_url + "/log")
    assert f"postsubmit main {sha}\nv7\n" in log.text


async def test_a_tag_counts_as_a_branch_that_changes_no_file_and_a_deletion_runs_nothing(bot, define, repo, alice):
    await define(
        postsubmits=[
            job("publish", 'test "$(git describe --tags)" = v1.0', branches=["^v1"]),
            job("docs", run_if_changed="^docs/"),
            job("build", branches=["^main$"]),
        ]
    )
    repo.create_branch("v1-work")

    sha = await alice.tag(repo, "v1.0")
    await repo.delete_branch("v1-work")

    assert states(repo, sha) == {"publish": "success"}
    assert len(await bot.rows(Run)) == 1


async def test_the_plain_name_of_a_branch_or_tag_matches_only_that(bot, define, repo, alice):
    await define(
        postsubmits=[
            job("deploy", branches=["main", "master", "stable"]),
            job("preview", skip_branches=["main", "stable"]),
            job("pattern", branches=["stable.*", "v1"]),
            job("anchored", branches=["^main$", "^v1$"]),
        ]
    )
    for name in ("stable", "unstable", "fix-domain", "remaster", "v1-work"):
        repo.create_branch(name)

    for name in ("stable", "unstable", "fix-domain", "remaster"):
        await alice.commit(repo, {"a": name}, name)
    for name in ("main", "v1.0", "v1"):
        await alice.tag(repo, name)
    await alice.commit(repo, {"a": "1"}, "v1-work")

    runs = await bot.rows(Run)
    assert {each.job: {run.base_ref for run in runs if run.job == each.job} for each in runs} == {
        "anchored": {"v1"},
        "deploy": {"stable"},
        "preview": {"unstable", "fix-domain", "remaster", "v1.0", "v1", "v1-work"},
        "pattern": {"stable", "unstable", "v1.0", "v1"},
    }


async def test_a_repositorys_own_postsubmits_run_and_broken_ones_are_reported(define, repo, alice):
    await define(postsubmits=[job("central")], config_yaml=IN_REPO)

    good = await alice.commit(repo, {".prow.yaml": yaml.safe_dump({"postsubmits": [job("own")]})})
    broken = await alice.commit(repo, {".prow.yaml": "postsubmits: [{name: own}]"})

    assert states(repo, good) == {"central": "success", "own": "success"}
    assert states(repo, broken) == {"central": "success", "prowbot/config": "error"}
    assert ".prow.yaml" in repo.statuses(broken)["prowbot/config"].description


async def test_a_refused_status_does_not_stop_the_run(bot, github, define, repo, alice):
    await define(postsubmits=[job("build")])
    refusal = github.fail(403, "POST", "/statuses/{sha}")

    await alice.commit(repo, {"a": "1"})

    assert refusal.hits == 2
    assert [run.state for run in await bot.rows(Run)] == ["success"]


async def test_a_run_that_is_given_up_ends_in_error(bot, define, repo, alice, monkeypatch):
    await define(postsubmits=[job("build")])
    monkeypatch.setattr(execution, "StoredOutput", None)

    sha = await alice.commit(repo, {"a": "1"})
    for _ in range(5):
        await bot.wait(minutes=1)

    assert len(await bot.take_dead_letters()) == 1
    assert states(repo, sha) == {"build": "error"}
    assert [run.state for run in await bot.rows(Run)] == ["error"]


async def test_a_push_whose_jobs_cannot_be_chosen_says_so(bot, define, repo, alice, monkeypatch):
    await define(config_yaml=IN_REPO)
    monkeypatch.setattr(branches, "jobs_at", None)

    sha = await alice.commit(repo, {"a": "1"})
    for _ in range(5):
        await bot.wait(minutes=1)

    assert len(await bot.take_dead_letters()) == 1
    assert repo.statuses(sha)["prowbot/config"].description.startswith("No postsubmit could be started")
