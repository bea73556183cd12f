import pytest

from prowbot.engine.plugin import file_list

pytestmark = pytest.mark.config(
    "approve blockade owners-label verify-owners",
    plugins_yaml="blockades: [{repos: [acme], blockregexps: [^secrets/]}]",
    files={"docs/OWNERS": "approvers: [carol]\nlabels: [area/docs]\n"},
)

FILES = {f"api/{number}.txt": "x" for number in range(3000)} | {"docs/unlisted.md": "x"}
BLOCKED = {"do-not-merge/blocked-paths", "do-not-merge/invalid-owners-file"}


async def test_the_files_that_github_leaves_out_are_read_from_git(bot, github, repo, bob, carol, erin):
    outage = github.fail(503, route="git fetch")
    pull = await erin.open_pull(repo, FILES)
    await bob.comment(pull, "/approve")
    assert pull.labels == BLOCKED

    outage.end()
    await bot.wait(minutes=1)
    assert pull.labels == {"area/docs"}

    await carol.comment(pull, "/approve")
    assert pull.labels == {"area/docs", "approved"}


async def test_it_stays_blocked_if_git_refuses_or_lists_too_many(github, repo, alice, erin, monkeypatch):
    monkeypatch.setattr(file_list, "MAX_FILES", 3000)
    refusal = github.fail(403, route="git fetch")
    pull = await erin.open_pull(repo, FILES)
    assert pull.labels == BLOCKED

    refusal.end()
    await alice.comment(pull, "/approve")

    assert [call for call in github.calls if call.route == "git fetch pack"]
    assert pull.labels == BLOCKED
