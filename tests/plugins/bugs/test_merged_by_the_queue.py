import pytest

from tests.plugins.bugs.example import RULES


@pytest.mark.config(
    plugins="bugzilla hold lgtm cherrypicker",
    plugins_yaml=RULES,
    config_yaml="tide: {queries: [{orgs: [acme], labels: [lgtm]}]}",
    prowbot_yaml="merge: {acme: {settle_time: 0s}}",
)
async def test_its_merge_starts_the_pick_and_moves_the_bug_with_no_webhook(bot, github, repo, bug, fix, bob):
    pull = await fix(bug)
    await bob.comment(pull, "/hold\n/lgtm\n/cherry-pick release-4.10")
    assert (bug.status, len(repo.threads)) == ("POST", 1)

    with github.holding_webhooks() as lost:
        await bob.comment(pull, "/hold cancel")
        await github.deliver(lost.pop())

    assert "closed" in [delivery.payload.get("action") for delivery in lost]
    assert (pull.state, bug.status) == ("merged", "MODIFIED")
    assert [thread.base for thread in repo.threads[1:]] == ["release-4.10"]
