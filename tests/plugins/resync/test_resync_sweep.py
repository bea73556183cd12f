import pytest

HOLD = "do-not-merge/hold"
ON = "resync: {every: 10m}\n"

pytestmark = pytest.mark.config("hold label lgtm approve", prowbot_yaml=ON)


async def test_a_missed_command_runs_once_even_if_its_webhook_comes_after_all(github, bot, repo, erin, bob):
    pull = await erin.open_pull(repo, files={"api/types.py": "v1"})
    with github.holding_webhooks() as late:
        await bob.comment(pull, "/hold\n/kind nonsense")
    await bob.comment(pull, "a remark whose webhook arrives")

    await bot.wait(minutes=10)

    assert HOLD in pull.labels
    assert "nonsense" in bot.reply(pull)
    await github.deliver(*late)
    await bot.wait(minutes=10)
    assert bot.replies(pull) == []


async def test_what_was_opened_while_we_were_down_is_taken_up_soon_after_the_start(github, bot, repo, erin, bob):
    with github.holding_webhooks():
        pull = await erin.open_pull(repo, files={"api/types.py": "v1"}, body="/kind bug")
        await bob.label(pull, HOLD)
        await bob.comment(pull, "/approve")
        issue = await erin.open_issue(repo, body="/kind feature")
    await bot.restart()

    await bot.wait(seconds=30)

    assert pull.labels == {"kind/bug", "approved", HOLD}
    assert issue.labels == {"kind/feature"}


async def test_a_missed_lgtm_does_not_count_for_a_later_push(github, bot, repo, erin, bob):
    with github.holding_webhooks():
        pull = await erin.open_pull(repo, files={"api/types.py": "v1"})
        await bob.comment(pull, "/lgtm")
        await erin.push(pull, files={"api/types.py": "v2"})

    await bot.wait(minutes=10)

    assert "lgtm" not in pull.labels
    assert "/lgtm" in bot.reply(pull)


async def test_a_missed_push_is_found_behind_a_later_remark(github, bot, repo, erin, bob):
    pull = await erin.open_pull(repo, files={"api/types.py": "v1"})
    await bob.comment(pull, "/lgtm")
    with github.holding_webhooks():
        await erin.push(pull, files={"api/types.py": "v2"})
    await erin.comment(pull, "pushed")

    await bot.wait(minutes=10)

    assert "lgtm" not in pull.labels


async def test_heard_events_cost_only_lists_and_a_quiet_repository_one_304(github, bot, repo, erin, bob):
    issue = await erin.open_issue(repo)
    await bob.comment(issue, "/kind bug")
    await bob.comment(issue, "/for-another-bot")
    github.calls.clear()
    await bot.wait(minutes=10)
    assert _read(github) == ["/issues", "/issues/comments"]

    await bot.wait(minutes=10)
    github.calls.clear()
    await bot.wait(minutes=10)

    assert [(call.path, call.status) for call in github.calls] == [(f"/repos/{repo.full_name}/issues", 304)]


def _read(github):
    paths = [call.path.partition("/acme/widget")[2] for call in github.calls]
    return [path for path in paths if path and not path.startswith("/hooks")]
