import pytest

from prowbot.db.tables import ItemRow
from prowbot.plugins.merge.blockers.summary import PullSummary
from prowbot.plugins.review.shared.ledger import LedgerEntry
from prowbot.plugins.system.resync import sweep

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


async def test_a_missed_opening_is_made_up_once_though_a_later_command_arrived(github, bot, repo, erin, bob):
    with github.holding_webhooks() as late:
        pull = await erin.open_pull(repo, body="/kind bug\n/kind nonsense")
    await bob.comment(pull, "/lgtm")

    await bot.wait(minutes=10)

    assert pull.labels == {"kind/bug", "lgtm"}
    assert "nonsense" in bot.reply(pull)
    ledger = await bot.rows(LedgerEntry)
    await github.deliver(*late)
    await bot.wait(minutes=10)
    assert (bot.replies(pull), await bot.rows(LedgerEntry)) == ([], ledger)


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


async def test_received_events_cost_only_lists_and_a_quiet_repository_one_304(github, bot, repo, erin, bob):
    await bot.wait(seconds=30)  # the sweep after the start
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


async def test_a_missed_review_and_a_missed_close_are_found(github, bot, repo, erin, bob):
    pull, issue = await erin.open_pull(repo, files={"api/types.py": "v1"}), await erin.open_issue(repo)
    with github.holding_webhooks():
        await bob.review(pull, "approve")
        await erin.close(issue)

    await bot.wait(minutes=10)

    assert "approved" in pull.labels
    assert [row.state for row in await bot.rows(ItemRow)] == ["open", "closed"]


async def test_commands_from_while_a_repository_was_off_never_run(github, bot, repo, erin):
    known = await erin.open_issue(repo)
    await bot.wait(minutes=10)
    (bot.config_dir / "plugins.yaml").write_text("plugins: {}")
    await bot.restart()
    unknown = await erin.open_issue(repo, body="/kind bug")
    for issue in (known, unknown):
        await erin.comment(issue, "/kind bug")
    await bot.wait(seconds=1)
    bot.configure("hold label lgtm approve", prowbot_yaml=ON)
    await bot.restart()
    with github.holding_webhooks():
        for issue in (known, unknown):
            await erin.comment(issue, "/kind feature")

    await bot.wait(minutes=10)

    assert known.labels == unknown.labels == {"kind/feature"}


async def test_neither_a_failed_sweep_nor_the_limit_loses_an_item(github, bot, repo, erin, monkeypatch):
    monkeypatch.setattr(sweep, "MAX_ITEMS", 1)
    with github.holding_webhooks():
        issues = [await erin.open_issue(repo, body="/kind bug") for _ in range(2)]
    outage = github.fail(502, method="GET", route="/repos/{repo}/issues/comments")
    await bot.wait(minutes=10)
    outage.end()
    assert [issue.labels for issue in issues] == [set(), set()]

    await bot.wait(minutes=10)
    assert [issue.labels for issue in issues] == [{"kind/bug"}, set()]
    await bot.wait(minutes=10)
    assert issues[1].labels == {"kind/bug"}


async def test_a_missed_change_of_owners_is_noticed_behind_a_later_push(github, bot, repo, alice, erin):
    pull = await erin.open_pull(repo, files={"api/types.py": "v1"})
    await alice.comment(pull, "/approve")
    await bot.wait(minutes=10)
    with github.holding_webhooks():
        await alice.commit(repo, {"OWNERS": "approvers: [carol]\n"})
    await alice.commit(repo, {"README.md": "more"})
    assert "approved" in pull.labels

    await bot.wait(minutes=10)

    assert "approved" not in pull.labels


async def test_idle_pull_requests_that_the_queue_covers_become_known(github, bot, repo, erin):
    (bot.config_dir / "plugins.yaml").write_text("plugins: {}")
    await bot.restart()
    pull = await erin.open_pull(repo, files={"a": "1"}, body="/kind bug")
    await bot.wait(hours=1)
    bot.configure("label", config_yaml="tide: {queries: [{orgs: [acme], labels: [lgtm]}]}", prowbot_yaml=ON)
    await bot.restart()

    await bot.wait(minutes=10)

    assert [row.number for row in await bot.rows(PullSummary)] == [pull.number]
    assert (pull.labels, pull.bot_comments) == (set(), [])


@pytest.mark.config(prowbot_yaml=ON + 'shadow: {"*": true}')
async def test_in_shadow_the_sweep_runs_and_writes_nothing(github, bot, repo, erin):
    with github.holding_webhooks():
        await erin.open_pull(repo, files={"a": "1"}, body="/hold")

    await bot.wait(minutes=10)

    assert [HOLD in row.labels for row in await bot.rows(PullSummary)] == [True]
    assert not any(call.is_write for call in github.calls)


def _read(github):
    paths = [call.path.partition("/acme/widget")[2] for call in github.calls]
    return [path for path in paths if path and not path.startswith("/hooks")]


async def test_of_a_missed_edit_only_the_commands_that_restrict_run(github, bot, repo, erin, bob):
    pull = await erin.open_pull(repo, files={"api/types.py": "v1"})
    comment = await bob.comment(pull, "Looking.")
    await bot.wait(minutes=20)
    with github.holding_webhooks():
        await bob.edit_comment(comment, "/hold\n/approve\n/lgtm")

    await bot.wait(minutes=10)

    assert pull.labels == {HOLD}


async def test_the_first_start_resyncs_after_half_a_minute_too(github, bot, repo, erin):
    with github.holding_webhooks():
        issue = await erin.open_issue(repo, body="/kind feature")

    await bot.wait(seconds=30)

    assert issue.labels == {"kind/feature"}


@pytest.mark.parametrize("change", ["deletion", "request for changes", "dismissal"])
async def test_a_missed_end_of_an_approval_is_found_behind_a_later_remark(github, bot, repo, erin, bob, change):
    pull = await erin.open_pull(repo, files={"api/types.py": "v1"})
    approval = await (bob.review(pull, "approve") if change == "dismissal" else bob.comment(pull, "/approve"))
    await bot.wait(minutes=20)
    with github.holding_webhooks():
        if change == "request for changes":
            await bob.review(pull, "request_changes")
        else:
            await (bob.dismiss if change == "dismissal" else bob.delete_comment)(approval)
    await erin.comment(pull, "Any news?")
    assert "approved" in pull.labels

    await bot.wait(minutes=10)

    assert "approved" not in pull.labels


async def test_a_missed_approving_review_is_found_behind_a_later_remark(github, bot, repo, erin, bob):
    pull = await erin.open_pull(repo, files={"api/types.py": "v1"})
    with github.holding_webhooks():
        await bob.review(pull, "approve")
    await erin.comment(pull, "Thanks.")

    await bot.wait(minutes=10)

    assert "approved" in pull.labels


async def test_a_remark_on_a_pull_request_costs_the_sweep_only_its_lists(github, bot, repo, alice, erin, bob):
    pull = await erin.open_pull(repo, files={"api/types.py": "v1"})
    await bob.comment(pull, "/approve")
    await alice.review(pull, "approve")
    await bot.wait(minutes=20)
    await erin.comment(pull, "Thanks.")
    github.calls.clear()

    await bot.wait(minutes=10)

    counted = {call.route.removeprefix("/repos/{repo}") for call in github.calls if call.status != 304}
    assert counted <= {"/issues", "/issues/comments", "/pulls", "/pulls/comments"}


async def test_someone_who_has_left_unannounced_loses_their_grants_everywhere(github, bot, repo, erin, bob):
    pulls = [await erin.open_pull(repo, files={"api/types.py": version}) for version in ("v1", "v2")]
    for pull in pulls:
        await bob.comment(pull, "/lgtm\n/approve")
    await bot.wait(minutes=20)
    with github.holding_webhooks():
        await repo.remove_member(bob)

    await bot.wait(minutes=10)

    assert [pull.labels for pull in pulls] == [set(), set()]


async def test_a_missed_change_of_owners_is_noticed_though_a_later_opening_has_read_it(github, bot, repo, alice, erin):
    pull = await erin.open_pull(repo, files={"api/types.py": "v1"})
    await alice.comment(pull, "/approve")
    with github.holding_webhooks():
        await alice.commit(repo, {"OWNERS": "approvers: [carol]\n"})
    await erin.open_pull(repo)

    await bot.wait(minutes=10)

    assert "approved" not in pull.labels
