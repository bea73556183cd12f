import pytest

pytestmark = pytest.mark.config(
    "branchcleaner", plugins_yaml="branch_cleaner: {preserved_branches: {acme: [^release-], acme/widget: [c++]}}"
)


@pytest.fixture
def propose(repo, bob):
    async def propose(branch):
        repo.create_branch(branch, {f"{branch}.txt": "new\n"})
        return await bob.open_pull(repo, head=branch)

    return propose


async def test_a_merge_deletes_the_branch_and_closing_does_not(repo, propose, bob):
    await bob.close(await propose("dropped"))
    await bob.merge(await propose("bob/topic"), "squash")

    assert set(repo.branches) == {"main", "dropped"}


async def test_preserved_and_protected_branches_stay(repo, propose, bob):
    repo.require_contexts("protected", "unit")
    for branch in ("release-1", "c++", "protected"):
        await bob.merge(await propose(branch))

    assert set(repo.branches) == {"main", "release-1", "c++", "protected"}


async def test_a_forks_branch_does_not_stand_for_ours(repo, pull, bob):
    repo.record.git.set_branch(pull.head_ref, pull.head_sha)

    await bob.merge(pull)

    assert pull.head_ref in repo.branches


async def test_the_default_branch_is_never_asked_for(github, repo, bob):
    repo.create_branch("old")
    await bob.commit(repo, {"new.txt": "new\n"})

    await bob.merge(await bob.open_pull(repo, head="main", base="old"))

    assert [call for call in github.calls if call.method == "DELETE"] == []


async def test_a_branch_that_has_moved_since_the_merge_stays(github, repo, propose, bob):
    pull = await propose("topic")
    with github.holding_webhooks() as late:
        await bob.merge(pull)
        await bob.commit(repo, {"more.txt": "more\n"}, "topic")

    await github.deliver(*late)

    assert "topic" in repo.branches


@pytest.mark.parametrize("ends", [{"base": "topic"}, {"head": "topic", "base": "old"}])
async def test_a_branch_that_an_open_pull_request_uses_stays(repo, propose, bob, ends):
    repo.create_branch("old")
    pull = await propose("topic")
    other = await bob.open_pull(repo, **ends)

    await bob.merge(pull)

    assert "topic" in repo.branches
    assert other.state == "open"


@pytest.mark.parametrize(("ending", "stays"), [("merge", True), ("close", False)])
async def test_a_branch_that_pull_requests_were_merged_into_stays(repo, bob, ending, stays):
    repo.create_branch("stable", {"stable.txt": "new\n"})
    await getattr(bob, ending)(await bob.open_pull(repo, base="stable"))

    await bob.merge(await bob.open_pull(repo, head="stable"))

    assert ("stable" in repo.branches) is stays
