import pytest
from sqlalchemy import delete, update

from prowbot.plugins.jobs.runs.record import Run
from prowbot.plugins.jobs.trigger import postsubmits
from prowbot.simulator.github import branches
from tests.plugins.jobs.runs.jobs import job, job_file

OPTIONS = "resync: {every: 10m}\nrunners: {local: {sandbox: none}}"
JOBS = job_file(postsubmits=[job("build"), job("docs", run_if_changed="^docs/")])

pytestmark = pytest.mark.config("trigger", config_yaml=JOBS, prowbot_yaml=OPTIONS)


async def built(bot, name="build"):
    return sorted((run.base_ref, run.base_sha) for run in await bot.rows(Run) if run.job == name)


def on_main(*commits):
    return sorted(("main", commit) for commit in commits)


async def test_lost_pushes_run_once_at_the_tip_though_their_webhooks_come_after_all(github, bot, repo, alice):
    first = await alice.commit(repo, {"a": "1"})
    with github.holding_webhooks() as late:
        await alice.commit(repo, {"docs/a": "1"})
        tip = await alice.commit(repo, {"a": "2"})

    await bot.wait(minutes=10)
    assert await built(bot) == on_main(first, tip)

    later = await alice.commit(repo, {"a": "3"})
    await github.deliver(*late)
    await bot.wait(minutes=10)
    assert await built(bot) == on_main(first, tip, later)
    assert await built(bot, "docs") == on_main(tip)


async def test_a_later_webhook_shows_that_one_was_lost(github, bot, repo, alice):
    first = await alice.commit(repo, {"a": "1"})
    with github.holding_webhooks() as late:
        lost = await alice.commit(repo, {"docs/a": "1"})

    later = await alice.commit(repo, {"a": "2"})
    assert await built(bot) == on_main(first, lost, later)

    await github.deliver(*late)
    await bot.wait(minutes=10)
    assert await built(bot) == on_main(first, lost, later)
    assert await built(bot, "docs") == on_main(lost)


async def test_nothing_runs_at_first_sight_but_webhooks_that_are_still_on_their_way(github, bot, repo, alice):
    with github.holding_webhooks() as late:
        commits = [await alice.commit(repo, {"a": text}) for text in "12"]

    await bot.wait(minutes=10)
    assert await built(bot) == []

    await github.deliver(*late)
    await bot.wait(minutes=10)
    assert await built(bot) == on_main(*commits)


async def test_new_branches_and_tags_are_found_unless_they_come_in_bulk(github, bot, repo, alice, monkeypatch):
    monkeypatch.setattr(postsubmits, "MAX_NEW_REFS", 2)
    await bot.wait(minutes=10)
    repo.create_branch("topic")
    with github.holding_webhooks() as late:
        sha = await alice.tag(repo, "v1")

    await bot.wait(minutes=10)
    await github.deliver(*late)
    for name in "abc":
        repo.create_branch(name)
    await bot.wait(minutes=10)

    assert await built(bot) == [("topic", sha), ("v1", sha)]


async def test_a_rollback_to_a_commit_that_was_made_up_for_runs_again(github, bot, repo, alice):
    await bot.wait(minutes=10)
    with github.holding_webhooks():
        good = await alice.commit(repo, {"a": "1"})
    bad = await alice.commit(repo, {"a": "2"})

    branches.move(repo._hub, repo.record, alice.account, "main", good)
    await github.settle()

    assert await built(bot) == on_main(good, bad, good)


async def test_a_push_from_while_the_plugin_was_off_is_never_made_up_for(bot, repo, alice):
    first = await alice.commit(repo, {"a": "1"})
    bot.configure("hold", config_yaml=JOBS, prowbot_yaml=OPTIONS)
    await bot.restart()
    await alice.commit(repo, {"a": "2"})

    bot.configure("trigger", config_yaml=JOBS, prowbot_yaml=OPTIONS)
    await bot.restart()
    await bot.wait(minutes=10)

    assert await built(bot) == on_main(first)


async def test_a_late_webhook_runs_only_the_jobs_that_have_not_run_on_a_newer_commit(github, bot, repo, alice):
    with github.holding_webhooks() as late:
        old = await alice.commit(repo, {"docs/a": "1"})
    new = await alice.commit(repo, {"a": "2"})

    await github.deliver(*late)

    assert await built(bot) == on_main(new)
    assert await built(bot, "docs") == on_main(old)


async def test_max_concurrency_keeps_a_missed_push_before_the_one_that_revealed_it(github, bot, repo, alice, tmp_path):
    deploy = job("deploy", f"sleep $(cat delay); echo $PULL_BASE_SHA >> {tmp_path}/deployed", max_concurrency=1)
    bot.configure("trigger", config_yaml=job_file(postsubmits=[deploy]), prowbot_yaml=OPTIONS)
    await bot.restart()
    first = await alice.commit(repo, {"delay": "0"})
    with github.holding_webhooks():
        lost = await alice.commit(repo, {"delay": "0.3"})

    later = await alice.commit(repo, {"delay": "0"})

    assert (tmp_path / "deployed").read_text().split() == [first, lost, later]


async def test_a_branch_that_was_made_up_for_runs_again_when_it_is_deleted_and_pushed_anew(github, bot, repo, alice):
    await bot.wait(minutes=10)
    repo.create_branch("staging")
    await bot.wait(minutes=10)
    await repo.delete_branch("staging")

    branches.move(repo._hub, repo.record, alice.account, "staging", repo.tip())
    await github.settle()

    assert await built(bot) == [("staging", repo.tip())] * 2


@pytest.mark.parametrize("pushes_again", [False, True])
async def test_a_push_that_ran_after_the_backup_does_not_run_again_after_a_restore(bot, repo, alice, pushes_again):
    first = await alice.commit(repo, {"a": "1"})
    [backup] = await bot.rows(postsubmits.KnownTips)
    forgotten = await alice.commit(repo, {"a": "2"})

    def restore(connection):
        connection.execute(update(postsubmits.KnownTips).values(tips=backup.tips))
        connection.execute(delete(Run).where(Run.base_sha == forgotten))

    await bot.app.services.database.write(restore)
    later = [await alice.commit(repo, {"a": "3"})] if pushes_again else []
    await bot.wait(minutes=10)

    assert await built(bot) == on_main(first, *later)
