from datetime import timedelta

import pytest

STALE, ROTTEN = "lifecycle/stale", "lifecycle/rotten"


def sweeping(options="", scope="acme/widget", plugins="lifecycle"):
    return pytest.mark.config(plugins, prowbot_yaml=f"triage: {{{scope}: {{{options}}}}}")


pytestmark = sweeping()


async def unheard_of(github, repo, person, count=1):
    """Issues that no webhook has told the bot of."""
    with github.holding_webhooks():
        return [await person.open_issue(repo) for _ in range(count)]


def forget_notices(bot, github):
    for thread in github.threads:
        bot.replies(thread)


async def test_an_issue_goes_stale_fresh_stale_rotten_and_closed(bot, issue, erin):
    await bot.wait(days=89)
    assert issue.labels == set()
    await bot.wait(days=1)
    assert issue.labels == {STALE}
    assert bot.reply(issue) == (
        "This issue is marked stale, after 90 days with no activity. If it stays idle, it will be closed in 60 days. "
        "To undo that, write a comment, or use `/remove-lifecycle stale`."
    )

    await erin.comment(issue, "It still happens.")
    await bot.wait(days=89)
    assert issue.labels == set()
    await bot.wait(days=1)
    assert issue.labels == {STALE}
    assert "marked stale" in bot.reply(issue)

    await bot.restart()
    await bot.wait(days=29)
    assert issue.labels == {STALE}
    await bot.wait(days=1)
    assert issue.labels == {ROTTEN}
    assert "`/remove-lifecycle rotten`" in bot.reply(issue)

    await bot.wait(days=29)
    assert issue.state == "open"
    await bot.wait(days=1)
    assert (issue.state, issue.state_reason) == ("closed", "not_planned")
    assert "`/reopen`" in bot.reply(issue)

    await erin.comment(issue, "/reopen")
    assert (issue.state, issue.labels) == ("open", set())


async def test_an_old_backlog_skips_no_stage(bot, github, repo, erin):
    with github.holding_webhooks():
        threads = [await erin.open_issue(repo), await erin.open_pull(repo)]

    for days, labels, state in [
        (999, STALE, "open"),
        (1, STALE, "open"),
        (999, ROTTEN, "open"),
        (30, ROTTEN, "closed"),
    ]:
        await bot.wait(days=days)
        assert [(thread.labels, thread.state) for thread in threads] == [({labels}, state)] * 2
    assert [len(bot.replies(thread)) for thread in threads] == [3, 3]


@sweeping("bots: [Nag]")
@pytest.mark.parametrize(("login", "labels"), [("ci[bot]", {STALE}), ("nag", {STALE}), ("oscar", set())])
async def test_only_peoples_comments_are_activity(bot, github, issue, login, labels):
    await bot.wait(days=80)
    await github.person(login).comment(issue, "Any news?")
    await bot.wait(days=10)
    await github.person(login).comment(issue, "Any news?")
    await bot.wait(hours=1)

    assert (issue.labels, len(bot.replies(issue))) == (labels, len(labels))


async def test_an_edit_of_the_description_is_activity(bot, issue, erin):
    await bot.wait(days=80)
    await erin.edit(issue, body="More detail.")
    await bot.wait(days=20)

    assert issue.labels == set()


async def test_a_push_or_a_remark_clears_the_mark_and_a_command_does_not(pull, erin, bob):
    await bob.comment(pull, "/lifecycle rotten")
    await bob.comment(pull, "Over to you.\n/another-bots command")
    assert pull.labels == {ROTTEN}
    await erin.push(pull)
    assert pull.labels == set()

    await bob.comment(pull, "/lifecycle stale")
    await erin.comment(pull, "/usr/bin/widget still fails")
    assert pull.labels == set()


async def test_a_remark_costs_a_request_only_to_clear_a_label(github, repo, erin, alice):
    with github.holding_webhooks():
        fresh, stale = await erin.open_pull(repo), await erin.open_issue(repo)
        await alice.label(stale, STALE)
    github.calls.clear()

    await erin.comment(fresh, "Hello.")
    await erin.comment(stale, "Hello.")

    assert ([call.method for call in github.calls], stale.labels) == (["DELETE"], set())


async def test_a_remark_whose_webhook_was_lost_saves_the_issue(bot, github, issue, erin, bob):
    await bob.comment(issue, "/lifecycle rotten")
    with github.holding_webhooks():
        await erin.comment(issue, "It still happens.")

    await bot.wait(days=31)

    assert (issue.state, issue.labels) == ("open", set())


async def test_an_item_is_read_again_just_before_it_is_changed(github, issue, alice):
    gate = github.pause("GET", "/timeline", after_effect=True)
    github.clock.advance(timedelta(days=91))
    await gate.reached()
    with github.holding_webhooks():
        await alice.label(issue, "triage/accepted")
    gate.release()
    await github.settle()

    assert issue.labels == {"triage/accepted"}


@sweeping("exempt_assignee: true")
async def test_exemptions(bot, github, repo, erin, alice):
    frozen, accepted, assigned, urgent = await unheard_of(github, repo, erin, 4)
    pull = await erin.open_pull(repo)
    await alice.label(frozen, "lifecycle/frozen")
    await alice.label(accepted, "triage/accepted")
    await alice.label(pull, "triage/accepted")
    await alice.assign(assigned, "bob")
    await alice.label(urgent, "priority/critical-urgent")

    for _ in range(3):
        await bot.wait(days=91)

    assert [thread for thread in github.threads if thread.bot_comments] == [urgent, pull]
    assert (urgent.state, ROTTEN in urgent.labels, pull.state) == ("open", True, "closed")
    forget_notices(bot, github)


@pytest.mark.parametrize(
    "planned_ends",
    [
        pytest.param("open", marks=sweeping("close: true")),
        pytest.param("closed", marks=sweeping("keep_open_milestone: false")),
    ],
)
async def test_planned_and_urgent_work_is_labelled_and_stays_open(bot, github, repo, pull, erin, alice, planned_ends):
    planned, missed = await unheard_of(github, repo, erin, 2)
    await alice.set_milestone(planned, repo.create_milestone("v2"))
    await alice.set_milestone(missed, repo.create_milestone("v1", "closed"))
    await alice.label(pull, "priority/critical-urgent")

    for _ in range(3):
        await bot.wait(days=91)

    assert (planned.state, pull.state, missed.state) == (planned_ends, "open", "closed")
    assert ROTTEN in planned.labels & pull.labels
    forget_notices(bot, github)


@sweeping("close: false")
async def test_there_is_a_mode_that_never_closes(bot, issue):
    for _ in range(3):
        await bot.wait(days=91)

    assert (issue.state, issue.labels) == ("open", {ROTTEN})
    assert ["closed" in notice for notice in bot.replies(issue)] == [False, False]


@sweeping("ceiling: 2")
async def test_a_sweep_stops_at_its_ceiling_and_takes_the_oldest_first(bot, github, repo, erin):
    issues = await unheard_of(github, repo, erin, 3)

    await bot.wait(days=91)
    assert [issue.labels for issue in issues] == [{STALE}, {STALE}, set()]
    await bot.wait(hours=1)
    assert [len(bot.replies(issue)) for issue in issues] == [1, 1, 1]


@sweeping("ceiling: 100")
async def test_a_sweep_keeps_to_its_share_of_new_comments(bot, github, repo, erin):
    issues = await unheard_of(github, repo, erin, 42)

    await bot.wait(days=91)

    assert sum(len(bot.replies(issue)) for issue in issues) == 40


async def test_a_sweep_leaves_the_second_half_of_the_budget_to_commands(bot, github, issue, pull, erin):
    github.set_rate_limit(5000, 2000, timedelta(days=91, minutes=30))
    await bot.wait(days=91)
    await erin.comment(pull, "/close")
    assert (issue.labels, pull.state) == (set(), "closed")

    await bot.wait(hours=1)
    assert "marked stale" in bot.reply(issue)


async def test_a_long_list_is_read_once_and_then_only_its_changes(bot, github, repo, erin, alice):
    issues = await unheard_of(github, repo, erin, 101)
    await bot.wait(days=89)
    with github.holding_webhooks():
        await alice.close(issues[0])
    github.calls.clear()

    await bot.wait(days=2)

    assert ["since" in call.query for call in github.calls if call.route.endswith("/issues")] == [True]
    assert [issue for issue in issues if bot.replies(issue)] == issues[1:11]


@pytest.mark.config("", prowbot_yaml="triage: {acme: {}, acme/spared: {enabled: false}}")
async def test_an_organisations_entry_alone_switches_sweeps_and_commands_on(bot, github, erin):
    swept, spared = [await erin.open_issue(github.create_repo(name)) for name in ("acme/Gadget", "acme/spared")]

    await bot.wait(days=91)
    assert (swept.labels, spared.labels, len(bot.replies(swept))) == ({STALE}, set(), 1)

    await erin.comment(swept, "/remove-lifecycle stale")
    assert swept.labels == set()


@sweeping(scope="acme")
async def test_an_app_sweeps_an_organisation(bot, github, issue):
    app = github.register_app("sweeper")
    del bot.settings["github_token"]
    bot.settings |= {"github_app_id": str(app.id), "github_private_key": app.private_key}
    await bot.restart()

    await bot.wait(days=91)

    assert "marked stale" in bot.reply(issue)
