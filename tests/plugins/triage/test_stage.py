import pytest

pytestmark = pytest.mark.config("stage")


async def test_a_stage_replaces_the_one_before(issue, oscar):
    await oscar.comment(issue, "/stage alpha")
    await oscar.comment(issue, "/stage Beta")
    assert issue.labels == {"stage/beta"}

    await oscar.comment(issue, "/remove-stage beta")
    assert issue.labels == set()


async def test_a_stranger_does_not_replace_a_maintainers_stage(bot, issue, bob, oscar):
    await bob.comment(issue, "/stage alpha")

    await oscar.comment(issue, "/stage stable")

    assert "would undo a maintainer's decision" in bot.reply(issue)
    assert issue.labels == {"stage/alpha"}


@pytest.mark.config(plugins_yaml="label: {restricted_labels: {acme: [{label: stage/stable, allowed_users: [alice]}]}}")
async def test_a_restricted_or_unknown_stage_is_refused_and_the_old_one_stays(bot, issue, bob):
    await bob.comment(issue, "/stage beta\n/stage stable\n/stage @carol")

    reply = bot.reply(issue)
    assert "Only `alice` may add `stage/stable`" in reply
    assert "There is no stage `@carol`. Comment `/stage` with `alpha`, `beta` or `stable`." in reply
    assert issue.labels == {"stage/beta"}


async def test_the_later_stage_wins_whichever_arrives_first(github, issue, bob):
    with github.holding_webhooks() as held:
        await bob.comment(issue, "/stage alpha")
    await bob.comment(issue, "/stage beta")

    await github.deliver(*held)

    assert issue.labels == {"stage/beta"}
