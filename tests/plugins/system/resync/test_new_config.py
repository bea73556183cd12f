import pytest

from prowbot.plugins.system.effective_config import digest_for

TIDE = "tide: {queries: [{orgs: [acme], labels: [lgtm]}]}"


async def reload(bot, *plugins, **files):
    bot.configure(*plugins, **files)
    assert (await bot.app.runtime.reload()).errors == ()
    await bot.github.settle()


@pytest.mark.config("lgtm", config_yaml=TIDE, prowbot_yaml="merge: {acme: {status_only: true, settle_time: 0s}}")
async def test_a_ready_pull_request_merges_as_soon_as_merging_is_switched_on(bot, pull, bob):
    await bob.comment(pull, "/lgtm")
    assert pull.state == "open"

    await reload(bot, "lgtm", config_yaml=TIDE, prowbot_yaml="merge: {acme: {settle_time: 0s}}")

    assert pull.state == "merged"


async def test_a_new_rule_reaches_open_pull_requests_after_a_restart_too(bot, repo, bob):
    pull = await bob.open_pull(repo, files={"api/types.py": "v1"})
    assert "approved" in pull.labels

    bot.configure("approve", plugins_yaml="approve: [{repos: [acme], require_self_approval: true}]")
    await bot.restart()

    assert "approved" not in pull.labels


@pytest.mark.parametrize(
    "change",
    [
        {"config_yaml": "tide: {queries: [{repos: [acme/gadget], labels: [lgtm]}]}"},
        {"config_yaml": "in_repo_config: {enabled: {acme/gadget: true}}"},
        {"prowbot_yaml": "merge: {acme/gadget: {status_only: true}}"},
        {"plugins_yaml": "approve: [{repos: [acme/gadget], require_self_approval: true}]"},
    ],
)
async def test_a_change_counts_only_for_the_repository_that_it_names(bot, change):
    def digests():
        return [digest_for(bot.app.services.config, repo) for repo in ("acme/widget", "acme/gadget")]

    await reload(bot, "approve tide")
    widget, gadget = digests()

    await reload(bot, "approve tide", **change)

    assert (digests()[0] == widget, digests()[1] == gadget) == (True, False)


@pytest.mark.config("lgtm", config_yaml=TIDE, prowbot_yaml="merge: {acme: {status_only: true, settle_time: 0s}}")
async def test_a_misspelt_requirement_takes_a_passing_status_back_at_the_reload(bot, repo, pull, bob):
    await bob.comment(pull, "/lgtm")
    assert repo.statuses(pull.head_sha)["tide"].state == "success"

    misspelt = TIDE.removesuffix("}") + ", context_options: {requird-contexts: [ci]}}"
    await reload(bot, "lgtm", config_yaml=misspelt, prowbot_yaml="merge: {acme: {status_only: true, settle_time: 0s}}")

    assert repo.statuses(pull.head_sha)["tide"].state != "success"
