import pytest

from tests.plugins.jobs.trigger.example import config, job, ran

pytestmark = pytest.mark.config("override")


@pytest.mark.config("trigger override", **config(job("unit", context="ci/unit")))
async def test_an_admin_passes_a_job_by_its_name_for_this_commit_alone(bot, repo, erin, bob, alice):
    pull = await erin.open_pull(repo, files={"fail-unit": ""})
    await bob.comment(pull, "/override unit")
    assert "is only for the repository's admins" in bot.reply(pull)

    await alice.comment(pull, "/override unit\n/retest")
    assert "nothing to retest" in bot.reply(pull)
    status = repo.statuses(pull.head_sha)["ci/unit"]
    assert status.description.split() == ["Overridden", "by", "alice", f"BaseSHA:{repo.tip()}"]
    assert (status.state, bot.topic(pull, "tests"), await ran(bot)) == ("success", None, ["unit"])

    await erin.push(pull)
    assert pull.statuses == {"ci/unit": "failure"}


async def test_names_take_quotes_and_commas_and_one_unknown_name_rejects_all(bot, repo, pull, alice):
    repo.require_contexts("main", "never-posted")
    await alice.set_status(pull, "test (3.11, linux)", "failure")
    await alice.set_status(pull, "deploy", "pending")

    await alice.comment(pull, '/override deploy @bob\n/override "deploy')
    reply = bot.reply(pull)
    assert "`@bob` is no unmet check. These can be: `deploy`, `never-posted` and `test (3.11, linux)`." in reply
    assert "quotation mark is not closed" in reply
    assert pull.statuses["deploy"] == "pending"

    await alice.comment(pull, '/override deploy,never-posted, "test (3.11, linux)"')
    assert pull.statuses == dict.fromkeys(["deploy", "never-posted", "test (3.11, linux)"], "success")


@pytest.mark.config(config_yaml="github_reporter: {job_types_to_report: [postsubmit]}")
async def test_another_systems_status_can_be_overridden_each_time_that_it_fails(pull, alice):
    for _ in range(2):
        await alice.set_status(pull, "jenkins", "failure")
        await alice.comment(pull, "/override jenkins")
        assert pull.statuses == {"jenkins": "success"}


async def test_an_override_that_a_push_has_overtaken_is_refused(bot, github, repo, pull, erin, alice):
    repo.require_contexts("main", "jenkins")
    with github.holding_webhooks() as held:
        await alice.comment(pull, "/override jenkins")
        await erin.push(pull)

    await github.deliver(*held)

    assert "may have changed since you looked" in bot.reply(pull)
    assert pull.statuses == {}


@pytest.mark.config(
    plugins_yaml="override: {allow_top_level_owners: true, allowed_github_teams: {acme: [release]}}",
    files={"OWNERS": "approvers: [carol]\n"},
)
async def test_named_teams_and_root_approvers_may_override_too(bot, repo, pull, bob, carol, dave):
    repo.add_team("release", [dave])
    repo.require_contexts("main", "bob", "carol", "dave")

    for person in (bob, carol, dave):
        await person.comment(pull, f"/override {person.login}")

    assert bot.reply(pull).startswith("@bob `/override` is only for")
    assert pull.statuses == {"carol": "success", "dave": "success"}


async def test_only_an_app_can_pass_a_check_run_that_github_requires(bot, github, repo, pull, alice):
    repo.require_contexts("main", "build")
    await repo.add_check_run(pull, "build", "failure")
    await alice.comment(pull, "/override build")
    assert "only an App can pass a check run there" in bot.reply(pull)

    app = github.register_app("gatekeeper")
    del bot.settings["github_token"]
    bot.settings |= {"github_app_id": app.id, "github_private_key": app.private_key}
    await bot.restart()
    await alice.comment(pull, "/override build")

    assert pull.check_runs == {"build": "success"}
