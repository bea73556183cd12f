import pytest

pytestmark = pytest.mark.config(
    "sigmention hold",
    plugins_yaml=r"""
    sigmention: {regexp: '(?m)@acme/sig-(\w+)(?:-(bugs|misc))?'}
    label: {restricted_labels: {acme: [{label: sig/auth, allowed_users: [alice]}]}}
    """,
)


@pytest.fixture(autouse=True)
async def labels(repo):
    for name in ("sig/node", "sig/auth"):
        await repo.create_label(name)


async def test_a_members_mention_adds_labels_and_is_not_repeated(repo, erin):
    issue = await erin.open_issue(repo, body="For @acme/sig-node-bugs, or @acme/sig-unknown.")

    assert (issue.labels, issue.bot_comments) == ({"sig/node", "kind/bug"}, [])


async def test_a_strangers_mention_is_repeated_once_even_beside_a_command(bot, pull, oscar):
    await oscar.comment(pull, "/hold\ncc @acme/sig-node and @bob")
    assert bot.reply(pull).endswith("here is yours again: @acme/sig-node.")
    assert pull.labels == {"sig/node", "do-not-merge/hold"}

    await oscar.comment(pull, "Hello? @acme/sig-node")
    assert bot.replies(pull) == []


async def test_a_mention_adds_no_restricted_label_and_none_that_a_maintainer_removed(bot, issue, bob, oscar):
    await bob.comment(issue, "@acme/sig-node")
    await bob.unlabel(issue, "sig/node")

    await oscar.comment(issue, "@acme/sig-node @acme/sig-auth")

    assert bot.reply(issue).endswith("@acme/sig-node and @acme/sig-auth.")
    assert issue.labels == set()


async def test_code_quotations_and_other_comments_cost_no_request(github, issue, oscar):
    github.calls.clear()

    await oscar.comment(issue, "> @acme/sig-node\n\n`@acme/sig-node` <!-- @acme/sig-node --> me@acme/sig-node @acme/x")

    assert (github.calls, issue.labels) == ([], set())


@pytest.mark.config(plugins_yaml="")
async def test_the_default_pattern_is_for_kubernetes_teams(issue, erin):
    await erin.comment(issue, "@kubernetes/sig-node-feature-requests")

    assert issue.labels == {"sig/node", "kind/feature"}


@pytest.mark.config(plugins_yaml=r"sigmention: {regexp: '@Acme/sig-(\w+)'}")
async def test_letter_case_matters_in_neither_the_pattern_nor_the_mention(issue, erin):
    await erin.comment(issue, "@Acme/sig-node @acme/SIG-auth")

    assert issue.labels == {"sig/node", "sig/auth"}


async def test_a_late_mention_does_not_bring_back_a_label_that_was_removed_since(github, issue, bob, erin):
    await bob.label(issue, "sig/node")
    with github.holding_webhooks() as held:
        await erin.comment(issue, "@acme/sig-node-bugs")
    await bob.unlabel(issue, "sig/node")

    await github.deliver(*held)

    assert issue.labels == {"kind/bug"}
