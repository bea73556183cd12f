import pytest

pytestmark = pytest.mark.config(
    "milestone milestoneapplier",
    plugins_yaml="""
    repo_milestone:
      "": {maintainers_team: planners, maintainers_friendly_name: the planners}
      acme/other: {maintainers_team: others}
    milestone_applier:
      acme/widget: {main: v2, release-1: v1, release-0: v0}
    """,
)


@pytest.fixture(autouse=True)
def milestones(repo, carol):
    repo.add_team("planners", [carol])
    repo.create_milestone("v0", state="closed")
    return {title: repo.create_milestone(title) for title in ("v1", "v2", "Some day")}


async def test_a_maintainer_sets_and_clears_it_even_after_the_merge(pull, bob, carol):
    await bob.merge(pull)

    await carol.comment(pull, "/milestone Some day")
    assert pull.milestone == "Some day"

    await carol.comment(pull, "/milestone clear")
    assert pull.milestone is None


async def test_others_learn_whom_to_ask(bot, issue, alice):
    await alice.comment(issue, "/milestone v1")

    assert "only for the planners (`acme/planners`)" in bot.reply(issue)
    assert issue.milestone is None


async def test_a_milestone_that_is_not_open_gets_the_choices(bot, issue, carol):
    await carol.comment(issue, "/milestone v0")

    assert bot.reply(issue).endswith("with `Some day`, `v1` or `v2`.")


async def test_a_team_may_be_given_by_number_and_without_one_nobody_may(bot, repo, issue, carol):
    bot.configure("milestone")
    await bot.restart()
    await carol.comment(issue, "/milestone v1")
    assert "names none here" in bot.reply(issue)

    team = repo.record.org.teams["planners"]
    bot.configure("milestone", f"repo_milestone: {{Acme/Widget: {{maintainers_id: {team.id}}}}}")
    await bot.restart()
    await carol.comment(issue, "/milestone v1")
    assert issue.milestone == "v1"


async def test_the_default_branchs_milestone_waits_for_the_merge_and_replaces_another(pull, bob, milestones):
    assert pull.milestone is None
    await bob.set_milestone(pull, milestones["v1"])

    await bob.merge(pull)

    assert pull.milestone == "v2"


async def test_another_branchs_milestone_is_set_on_opening_and_may_be_changed(repo, erin, carol):
    repo.create_branch("release-1")
    pull = await erin.open_pull(repo, base="release-1")
    assert pull.milestone == "v1"

    await carol.comment(pull, "/milestone v2")
    await erin.push(pull)

    assert pull.milestone == "v2"


async def test_a_configured_milestone_that_is_not_open_is_reported_once(bot, repo, erin, bob):
    repo.create_branch("release-0")
    pull = await erin.open_pull(repo, base="release-0")

    await bob.merge(pull)

    assert "`v0`, the one for `release-0`, is not an open milestone" in bot.topic(pull, "milestone").body
    assert pull.milestone is None
