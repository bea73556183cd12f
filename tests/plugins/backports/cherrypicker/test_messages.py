import pytest

from prowbot.plugins.backports.cherrypicker.commit_messages import Rewording
from prowbot.simulator.github import branches, merging

YES, NO = "dco-signoff: yes", "dco-signoff: no"
INVALID = "do-not-merge/invalid-commit-message"
SIGN_OFF = "Signed-off-by: Erin <erin@example.com>"

pytestmark = pytest.mark.config("cherrypicker dco invalidcommitmsg")


@pytest.fixture
def backport_of(github, repo, backports, erin, alice):
    """Merges commits with these messages under a message that fails both checks, and picks the result."""

    async def backport_of(*messages, method="squash", branch="release-1", author=erin, opener=erin):
        sha = repo.tip()
        for message in messages:
            sha = branches.write_commit(github._hub, repo.record, author.account, sha, {"api/types.py": sha}, message)
        repo.fork(opener).record.git.set_branch("topic", sha)
        pull = await opener.open_pull(repo, head=f"{opener.login}:topic")
        merging.merge(github._hub, pull.record, alice.account, method, "fixup! Tidy", "Fixes #7")
        await alice.comment(pull, f"/cherry-pick {branch}")
        (backport,) = backports()
        return backport

    return backport_of


async def test_the_backport_of_a_squash_passes_and_added_commits_are_checked(backport_of, bob):
    backport = await backport_of(f"One\n\n{SIGN_OFF}", f"Two\n\n{SIGN_OFF}")
    assert backport.labels == {YES}

    await bob.push(backport, {"more.txt": "unsigned\n"})

    assert backport.labels == {NO}


@pytest.mark.config(plugins_yaml="dco: {acme: {skip_dco_check_for_members: true}}")
@pytest.mark.parametrize("method", ["squash", "rebase", "merge"])
async def test_a_members_unsigned_work_passes_all_along_a_chain(backport_of, backports, alice, oscar, method):
    first = await backport_of("One", "Two", method=method, branch="release-2 release-1", author=alice, opener=oscar)
    assert first.labels == {YES}

    await alice.merge(first, method="squash")

    assert backports()[-1].number != first.number
    assert backports()[-1].labels == {YES}


@pytest.mark.config(prowbot_yaml="cherrypicker: {acme: {draft_on_conflict: true}}")
async def test_a_merge_commits_message_does_not_fail_the_backport(backport_of):
    backport = await backport_of(f"One\n\n{SIGN_OFF}", method="merge", branch="old")

    assert backport.labels == {YES, "do-not-merge/cherry-pick-conflict"}


async def test_a_source_that_failed_the_checks_gains_nothing_by_being_picked(backport_of):
    backport = await backport_of(f"One\n\n{SIGN_OFF}", "Two, which closes #8")

    assert backport.labels == {NO, INVALID}


def test_only_a_message_that_the_merge_wrote_gets_the_sign_offs():
    reword = Rewording(sign_offs=(SIGN_OFF,), own_messages=frozenset({"By a member"}), removes_keywords=True)
    origin = b"\n\n(cherry picked from commit abc)\n"

    assert reword(b"By a member" + origin) == b"By a member" + origin
    assert reword(b"Caf\xe9, fixes: a/b#7" + origin) == b"Caf\xe9, fixes: issue a/b#7%b%b\n" % (
        origin,
        SIGN_OFF.encode(),
    )
