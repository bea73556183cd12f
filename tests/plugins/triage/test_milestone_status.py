import pytest

pytestmark = pytest.mark.config(
    "milestonestatus",
    plugins_yaml="""
    repo_milestone: {"": {maintainers_team: planners}}
    label: {restricted_labels: {acme: [{label: status/in-progress, allowed_users: [alice]}]}}
    """,
)


@pytest.fixture(autouse=True)
def planners(repo, carol):
    repo.add_team("planners", [carol])


async def test_only_the_milestone_maintainers_add_statuses(bot, issue, alice, carol):
    await alice.comment(issue, "/status in-review")
    assert "only for the milestone maintainers (`acme/planners`)" in bot.reply(issue)
    assert issue.labels == set()

    await carol.comment(issue, "/status in-review\n/status approved-for-milestone")
    assert issue.labels == {"status/in-review", "status/approved-for-milestone"}


async def test_an_unknown_or_restricted_status_is_refused(bot, issue, carol):
    await carol.comment(issue, "/status done\n/status in-progress")

    reply = bot.reply(issue)
    assert "with `approved-for-milestone`, `in-progress` or `in-review`" in reply
    assert "Only `alice` may add `status/in-progress`" in reply
    assert issue.labels == set()
