import asyncio

import pytest

from prowbot.engine.repos.mirrors import open_mirror
from prowbot.git import Mirror
from prowbot.plugins.checks import needs_rebase

LABEL = "needs-rebase"
CLASH = {"api/types.py": "theirs\n"}
UNDO = {"api/types.py": "v0\n"}

pytestmark = pytest.mark.config("needs-rebase hold")


def api_calls(github):
    return [call for call in github.calls if not call.route.startswith("git ")]


class Merges:
    """Counts trial merges, and can hold them."""

    def __init__(self):
        self.count = 0
        self.reached = asyncio.Event()
        self.allowed = asyncio.Event()


@pytest.fixture
def merges(pull, monkeypatch):
    seen, merge = Merges(), Mirror.merge

    async def held(*arguments):
        seen.count += 1
        seen.reached.set()
        await seen.allowed.wait()
        return await merge(*arguments)

    monkeypatch.setattr(Mirror, "merge", held)
    yield seen
    seen.allowed.set()


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110 - the bot is never idle while a merge is held
            await asyncio.sleep(0.01)


@pytest.mark.config("hold", plugins_yaml="external_plugins: {acme: [{name: needs-rebase, events: [pull_request]}]}")
async def test_a_conflict_shows_when_the_base_moves_and_goes_when_it_is_resolved(repo, pull, alice, erin, bot):
    await alice.commit(repo, CLASH)
    assert "conflicts with" in bot.topic(pull, LABEL).body

    await erin.push(pull, {"other.txt": "still in conflict"})
    assert pull.label_history == [("labeled", LABEL)]

    await erin.push(pull, CLASH)
    assert (pull.labels, pull.bot_comments) == (set(), [])


async def test_a_push_costs_no_request_where_the_verdict_stays(github, repo, pull, alice, erin, monkeypatch):
    monkeypatch.setattr(needs_rebase, "BATCH", 1)
    clashing = await erin.open_pull(repo, files={"README.md": "mine\n"})
    await alice.commit(repo, {"README.md": "theirs\n"})
    assert (pull.labels, clashing.labels) == (set(), {LABEL})

    github.calls.clear()
    await alice.commit(repo, {"README.md": "theirs again\n"})

    assert api_calls(github) == []


async def test_a_burst_of_pushes_coalesces_and_an_old_bases_conflict_is_dropped(github, repo, pull, alice, bob, merges):
    actions = [asyncio.create_task(alice.commit(repo, CLASH))]
    await merges.reached.wait()
    with github.holding_webhooks() as held:
        for files in (UNDO, {"a": "a"}, {"b": "b"}, {"c": "c"}):
            await alice.commit(repo, files)
        await bob.comment(pull, "/hold")
    actions.append(asyncio.create_task(github.deliver(*held)))
    await until(lambda: pull.labels)

    merges.allowed.set()
    await asyncio.gather(*actions)

    assert pull.label_history == [("labeled", "do-not-merge/hold")]
    assert merges.count == 2


async def test_an_old_heads_conflict_is_dropped(github, repo, pull, alice, erin, merges):
    pushing = asyncio.create_task(alice.commit(repo, CLASH))
    await merges.reached.wait()
    with github.holding_webhooks() as held:
        await erin.push(pull, CLASH)

    merges.allowed.set()
    await pushing
    await github.deliver(*held)

    assert pull.label_history == []


async def test_trials_do_not_wait_for_the_mirror_that_picks_use(repo, pull, alice, bot):
    services = bot.app.services
    async with open_mirror(services, repo.full_name):
        await alice.commit(repo, CLASH)

    assert pull.labels == {LABEL}


async def test_a_retargeted_or_reopened_pull_request_is_tried_again(repo, pull, alice, erin):
    repo.create_branch("release")
    await erin.close(pull)
    await alice.commit(repo, CLASH)
    await erin.reopen(pull)
    assert pull.labels == {LABEL}

    await erin.retarget(pull, "release")

    assert pull.labels == set()


async def test_a_missed_push_is_found_by_the_sweep(github, repo, pull, alice, bot):
    with github.holding_webhooks():
        await alice.commit(repo, CLASH)

    await bot.wait(hours=1)

    assert pull.labels == {LABEL}


async def test_a_label_that_was_rightly_there_stays(github, repo, alice, bob, erin):
    with github.holding_webhooks():
        pull = await erin.open_pull(repo, files={"api/types.py": "v1\n"})
        await alice.commit(repo, CLASH)
        prow = github.person("old-prow[bot]")
        repo.add_collaborator(prow)
        await prow.label(pull, LABEL)

    await bob.comment(pull, "/hold")
    assert ("unlabeled", LABEL) not in pull.label_history

    await erin.push(pull, CLASH)
    assert LABEL not in pull.labels
