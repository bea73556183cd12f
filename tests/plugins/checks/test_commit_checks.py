import pytest

from prowbot.plugins.shared.closing_keywords import closes_an_issue
from prowbot.simulator.github import branches

YES, NO = "dco-signoff: yes", "dco-signoff: no"
MERGES = "do-not-merge/contains-merge-commits"
INVALID = "do-not-merge/invalid-commit-message"
SIGNED = "Tidy up\n\nSigned-off-by: Erin <erin@example.com>"
LIST = "/pulls/{number}/commits"

pytestmark = pytest.mark.config("dco mergecommitblocker invalidcommitmsg hold")


@pytest.fixture
def write(github, repo):
    """Writes commits on top of the default branch, and gives the last."""

    def commits(person, *messages):
        sha = repo.tip()
        for message in messages:
            sha = branches.write_commit(github._hub, repo.record, person.account, sha, {"new.txt": sha}, message)
        return sha

    return commits


@pytest.fixture
def propose(repo, erin, write):
    async def open_pull(*messages, by=erin, title="Tidy up"):
        branch = f"topic-{len(repo.threads)}"
        repo.fork(erin).record.git.set_branch(branch, write(by, *messages))
        return await erin.open_pull(repo, title=title, head=f"erin:{branch}")

    return open_pull


@pytest.mark.parametrize(
    ("text", "closes"),
    [
        ("Fixes #12", True),
        ("Tidy\n\nCLOSED: my-org/my.repo#3", True),
        ("resolve GH-7", True),
        ("fix https://github.com/acme/widget/issues/4", True),
        ("\ud800 fixed #1", True),
        ("Add a prefix #12", False),
        ("Fix the crash in #12", False),
        ("Fixes #abc", False),
    ],
)
def test_closing_keywords(text, closes):
    assert closes_an_issue(text) == closes


async def test_the_checks_share_one_read_and_add_no_request_to_a_command(github, propose, bob):
    pull = await propose(SIGNED)
    assert (pull.labels, pull.statuses, pull.bot_comments) == ({YES}, {"dco": "success"}, [])
    assert sum(call.route.endswith(LIST) for call in github.calls) == 1

    await bob.comment(pull, "/hold")
    github.calls.clear()
    await bob.comment(pull, "/hold cancel")

    assert [call.method for call in github.calls] == ["DELETE"]


async def test_an_unsigned_commit_is_named_until_it_is_signed(propose, write, erin, bot):
    pull = await propose(SIGNED, "Ask @alice")
    assert (pull.labels, pull.statuses) == ({NO}, {"dco": "failure"})
    assert f"\n\n- {pull.head_sha[:12]} `Ask @alice`\n\n" in bot.topic(pull, "dco").body

    await erin.force_push(pull, write(erin, SIGNED))
    await erin.force_push(pull, write(erin, SIGNED, SIGNED))

    assert (pull.labels, pull.statuses, pull.bot_comments) == ({YES}, {"dco": "success"}, [])
    assert ("unlabeled", YES) not in pull.label_history


async def test_a_sign_off_does_not_outlive_a_push_that_cannot_be_read(github, propose, erin, bot):
    pull = await propose(SIGNED)
    outage = github.fail(502, "GET", LIST)

    await erin.push(pull)
    assert (pull.labels, pull.statuses) == (set(), {})

    outage.end()
    await bot.wait(minutes=2)
    assert pull.labels == {NO}


async def test_a_head_is_not_passed_for_the_commits_of_a_later_one(github, repo, propose, write, erin):
    pull = await propose(SIGNED)
    unsigned = write(erin, "Unsigned")
    with github.holding_webhooks() as held:
        await erin.force_push(pull, unsigned)
        await erin.force_push(pull, write(erin, SIGNED, SIGNED))

    await github.deliver(*held)

    assert repo.statuses(unsigned) == {}
    assert pull.statuses == {"dco": "success"}


@pytest.mark.config(plugins_yaml="dco: {acme: {skip_dco_check_for_members: true, contributing_path: docs/dco.md}}")
async def test_check_dco_exempts_an_author_who_has_become_a_member(repo, propose, oscar, bot):
    pull = await propose("Unsigned", by=oscar)
    assert "/acme/widget/blob/HEAD/docs/dco.md" in bot.topic(pull, "dco").body
    await oscar.comment(pull, "/check-dco")
    assert "still fails" in bot.reply(pull)

    repo.add_member(oscar, "read")
    await oscar.comment(pull, "/check-dco")

    assert (pull.labels, pull.statuses) == ({YES}, {"dco": "success"})


@pytest.mark.config(
    plugins_yaml="dco: {'*': {skip_dco_check_for_collaborators: true}, acme/widget: {trusted_apps: [Renovate]}}"
)
async def test_trusting_an_app_exempts_nobody_else(github, propose):
    assert (await propose("Bump", by=github.person("renovate[bot]"))).labels == {YES}
    assert (await propose("Bump", by=github.person("other[bot]"))).labels == {NO}
    assert (await propose("Bump")).labels == {NO}


async def test_a_merge_commit_blocks_until_a_rebase_and_needs_no_sign_off(repo, propose, write, alice, erin, bot):
    pull = await propose(SIGNED)
    await alice.commit(repo, {"README.md": "new\n"})

    await erin.merge_base_into(pull)
    assert pull.labels == {YES, MERGES}
    assert pull.head_sha[:12] in bot.topic(pull, "merge-commits").body

    await erin.force_push(pull, write(erin, SIGNED))
    assert (pull.labels, pull.bot_comments) == ({YES}, [])


async def test_a_title_that_closes_an_issue_blocks_until_it_is_edited(propose, erin):
    pull = await propose(SIGNED, title="Fixes #1")
    assert pull.labels == {YES, INVALID}

    await erin.edit(pull, title="Tidy up", body="Fixes #1")

    assert (pull.labels, pull.bot_comments) == ({YES}, [])


async def test_closing_commits_and_fixups_share_a_comment_and_can_be_waived(propose, bob, bot):
    pull = await propose(f"First\n\nCloses #1\n{SIGNED}", f"fixup! {SIGNED}")
    comment = bot.topic(pull, "commit-messages").body
    assert "`First`" in comment
    assert "`fixup! Tidy up`" in comment

    await bob.unlabel(pull, INVALID)

    assert (pull.labels, pull.bot_comments) == ({YES}, [])


@pytest.mark.config(plugins_yaml="invalid_commit_msg: [{repos: [acme], checks: [{name: fixupPrefix, disabled: true}]}]")
async def test_a_check_can_be_switched_off(propose):
    assert (await propose(f"fixup! {SIGNED}")).labels == {YES}
    assert (await propose(f"Fix #1 {SIGNED}")).labels == {YES, INVALID}


@pytest.mark.parametrize(("commits", "labels"), [(250, {YES}), (251, {NO, MERGES, INVALID})])
async def test_commits_that_github_does_not_list_fail_every_check(propose, commits, labels):
    assert (await propose(*[SIGNED] * commits)).labels == labels
