"""Issues that are transferred to another repository, or deleted."""

from contextlib import nullcontext

import pytest

from prowbot.plugins.triage.lifecycle.records import TriageRow
from prowbot.testing.world import ACCESS, LABELS

QUEUE = "tide: {blocker_label: stop, queries: [{repos: [acme/widget], labels: [lgtm]}]}"
TRIAGE = "triage: {acme/widget: {stale_after: 30d, every: 1d}}\n"

pytestmark = pytest.mark.config("label lifecycle lgtm")


@pytest.fixture
def gadget(github, repo):
    gadget = github.create_repo("acme/gadget", labels=LABELS)
    for login, level in ACCESS.items():
        gadget.add_member(github.person(login), level)
    return gadget


@pytest.fixture(params=["transferred", "deleted"])
def remove(request, alice, gadget):
    return alice.delete_issue if request.param == "deleted" else lambda issue: alice.transfer(issue, gadget)


@pytest.fixture
def small_pages(monkeypatch):
    """Makes every backlog count as long, so that a sweep asks only for what has changed."""
    monkeypatch.setattr("prowbot.plugins.triage.lifecycle.sweep.PAGE_SIZE", 1)


@pytest.mark.config(prowbot_yaml="resync: {every: 10m}")
@pytest.mark.parametrize("webhooks", ["heard", "lost", "lost, and a later one heard"])
async def test_a_transfer_runs_no_old_command_again(github, bot, repo, gadget, erin, bob, alice, webhooks):
    issue = await erin.open_issue(repo, body="/kind bug")
    await bob.comment(issue, "/area api\n/close")
    await bob.unlabel(issue, "kind/bug")
    await bob.unlabel(issue, "area/api")
    await bob.reopen(issue)

    with nullcontext() if webhooks == "heard" else github.holding_webhooks():
        moved = await alice.transfer(issue, gadget)
    with github.holding_webhooks() if webhooks == "lost" else nullcontext():
        await bob.comment(moved, "/kind feature")
    await bot.wait(minutes=10)

    assert (moved.labels, moved.state) == ({"kind/feature"}, "open")


@pytest.mark.config(
    "label require-matching-label",
    plugins_yaml="""
    require_matching_label: [{org: acme, repo: gadget, issues: true, regexp: ^kind/, missing_label: needs-kind}]
    """,
)
async def test_a_transferred_issue_comes_under_the_rules_of_its_new_repository(issue, gadget, alice):
    moved = await alice.transfer(issue, gadget)

    assert moved.labels == {"needs-kind"}


@pytest.mark.config(config_yaml=QUEUE, prowbot_yaml="merge: {'*': {settle_time: 0s}}")
async def test_a_removed_blocker_issue_lets_merges_go_at_once(issue, pull, remove, alice):
    await alice.label(issue, "stop")
    await alice.comment(pull, "/lgtm")
    assert pull.state == "open"

    await remove(issue)

    assert pull.state == "merged"


async def test_late_webhooks_of_a_removed_issue_cause_no_request(github, repo, remove, erin, bob):
    with github.holding_webhooks() as late:
        issue = await erin.open_issue(repo, body="/kind bug")
        await bob.comment(issue, "/close")
    await remove(issue)
    github.calls.clear()

    await github.deliver(*late)

    assert github.calls == []


async def test_a_write_does_not_follow_its_issue_to_another_repository(github, issue, gadget, bob, alice):
    with github.holding_webhooks() as held:
        await bob.comment(issue, "/kind bug")
        moved = await alice.transfer(issue, gadget)

    await github.deliver(held[0])

    assert moved.labels == set()
    assert moved.bot_comments == []


@pytest.mark.config(prowbot_yaml=TRIAGE)
async def test_a_removed_issue_leaves_the_dashboard_at_once(bot, issue, remove, stranger, small_pages):
    await bot.wait(days=1)
    assert issue.title in (await stranger.get("/triage")).text

    await remove(issue)

    assert issue.title not in (await stranger.get("/triage")).text
    assert "transferred" in (await stranger.get(f"/pulls/acme/widget/{issue.number}", 404)).text
    await bot.wait(days=1)
    assert await bot.rows(TriageRow) == []


@pytest.mark.config(prowbot_yaml=TRIAGE)
@pytest.mark.parametrize("keeps_its_number", [True, False])
async def test_a_sweep_takes_no_other_issue_for_one_whose_transfer_was_not_heard(
    github, bot, repo, gadget, erin, alice, small_pages, keeps_its_number
):
    staying, leaving = await erin.open_issue(repo, "Stays"), await erin.open_issue(repo, "Leaves")
    if keeps_its_number:
        await erin.open_issue(gadget)
    await bot.wait(days=25)
    with github.holding_webhooks():
        moved = await alice.transfer(leaving, gadget)

    await bot.wait(days=6)

    assert "marked stale" in bot.reply(staying)
    assert moved.labels == set()
    assert [outlook.title for outlook in await bot.rows(TriageRow)] == ["Stays"]


@pytest.mark.config(prowbot_yaml=TRIAGE)
async def test_an_issue_that_only_seemed_gone_takes_commands_again(github, bot, issue, bob):
    github.fail(404, "GET", "/repos/{repo}/issues/{number}")
    await bot.wait(days=31)
    assert issue.labels == set()

    await bob.comment(issue, "/kind bug")

    assert issue.labels == {"kind/bug"}
