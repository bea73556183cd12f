import pytest

pytestmark = pytest.mark.config("lifecycle")


@pytest.mark.parametrize("login", ["erin", "dave"])
async def test_the_author_and_collaborators_close_and_reopen(github, issue, pull, login):
    for thread in (issue, pull):
        await github.person(login).comment(thread, "/close")
        assert thread.state == "closed"

        await github.person(login).comment(thread, "/reopen")
        assert thread.state == "open"


async def test_a_stranger_closes_their_own_issue(repo, oscar):
    issue = await oscar.open_issue(repo)

    await oscar.comment(issue, "/close")

    assert (issue.state, issue.state_reason) == ("closed", "completed")


async def test_a_stranger_cannot_close_anothers(bot, issue, oscar):
    await oscar.comment(issue, "/close")

    assert issue.state == "open"
    assert bot.reply(issue).startswith("@oscar `/close` is only for the author, collaborators and anyone once it is")


@pytest.mark.parametrize("label", ["lifecycle/stale", "lifecycle/rotten"])
async def test_anyone_closes_what_is_stale_but_cannot_reopen_it(bot, issue, alice, oscar, label):
    await alice.label(issue, label)

    await oscar.comment(issue, "/close")
    await oscar.comment(issue, "/reopen")

    assert issue.state == "closed"
    assert bot.reply(issue).startswith("@oscar `/reopen` is only for the author and collaborators")


async def test_only_an_issue_is_closed_as_not_planned(bot, issue, pull, bob):
    await bob.comment(issue, "/close not-planned")
    await bob.comment(pull, "/close not-planned")

    assert (issue.state, issue.state_reason, pull.state) == ("closed", "not_planned", "open")
    assert bot.reply(pull) == "@bob `/close not-planned` works only on issues."


async def test_a_merged_pull_request_stays_merged(bot, pull, alice):
    await alice.merge(pull)

    await alice.comment(pull, "/reopen")

    assert bot.reply(pull) == "@alice a merged pull request cannot be reopened. Open a new one."


async def test_githubs_refusal_is_passed_on_and_the_command_can_be_tried_again(bot, github, pull, erin):
    await erin.close(pull)
    github.fail(422, "PATCH", "/pulls/{number}", times=1, message="The branch was deleted")

    await erin.comment(pull, "/reopen")
    assert bot.reply(pull) == "@erin I could not reopen this: GitHub answered `The branch was deleted`."

    await erin.comment(pull, "/reopen")
    assert pull.state == "open"


async def test_reopening_what_is_open_gets_a_reaction(issue, erin):
    comment = await erin.comment(issue, "/reopen")

    assert comment.reactions == ["+1"]


async def test_lifecycle_states_replace_each_other(repo, oscar):
    issue = await oscar.open_issue(repo)
    for state in ("active", "stale", "ROTTEN", "frozen"):
        await oscar.comment(issue, f"/lifecycle {state}")
        assert issue.labels == {f"lifecycle/{state.lower()}"}

    await oscar.comment(issue, "/remove-lifecycle stale")
    assert issue.labels == {"lifecycle/frozen"}
    await oscar.comment(issue, "/remove-lifecycle frozen")
    assert issue.labels == set()


@pytest.mark.parametrize(
    ("command", "reply"),
    [("/lifecycle FROZEN", "a pull request cannot be frozen"), ("/remove-lifecycle old", "`/remove-lifecycle stale`")],
)
async def test_a_state_that_cannot_be_had_is_refused(bot, pull, bob, command, reply):
    await bob.comment(pull, command)

    assert reply in bot.reply(pull)
    assert pull.labels == set()


ANYONE_MAY = "strangers: {acme: {may_triage: true}}"


@pytest.mark.config(prowbot_yaml=ANYONE_MAY)
async def test_whoever_marked_it_stale_cannot_close_it_by_that(bot, github, issue, oscar):
    await oscar.delete_comment(await oscar.comment(issue, "/lifecycle stale\n/close"))
    await oscar.comment(issue, "/lifecycle rotten")
    await oscar.comment(issue, "/close")
    assert (issue.state, len(bot.replies(issue))) == ("open", 2)

    await github.person("peggy").comment(issue, "/close")
    assert issue.state == "closed"


@pytest.mark.config("lifecycle label", plugins_yaml="label: {additional_labels: [lifecycle/stale]}")
@pytest.mark.config(prowbot_yaml=ANYONE_MAY)
async def test_nor_can_whoever_marked_it_with_the_label_command(bot, issue, oscar):
    await oscar.delete_comment(await oscar.comment(issue, "/label lifecycle/stale"))

    await oscar.comment(issue, "/close")

    assert issue.state == "open"
    assert "marked stale by someone else" in bot.reply(issue)


async def test_nor_can_whoever_marked_it_before_our_time(bot, github, issue, alice, oscar):
    with github.holding_webhooks():
        await oscar.comment(issue, "/lifecycle stale")
        await alice.label(issue, "lifecycle/stale")

    await oscar.comment(issue, "/close")

    assert "marked stale by someone else" in bot.reply(issue)
    assert issue.state == "open"


async def test_without_sweeps_a_remark_clears_nothing(issue, erin):
    await erin.comment(issue, "/lifecycle stale")
    await erin.comment(issue, "Still here.")

    assert issue.labels == {"lifecycle/stale"}


@pytest.mark.parametrize("command", ["/remove-lifecycle stale", '/remove-lifecycle "lifecycle/rotten"'])
async def test_anyone_rescues_an_item_whichever_stage_they_name(issue, pull, alice, oscar, command):
    await alice.label(issue, "lifecycle/rotten")
    await alice.label(pull, "lifecycle/stale")

    await oscar.comment(issue, command)
    await oscar.comment(pull, command)

    assert issue.labels == pull.labels == set()


async def test_a_closed_issue_does_not_pretend_to_take_a_new_reason(bot, issue, bob):
    await bob.comment(issue, "/close")

    await bob.comment(issue, "/close not-planned")

    assert "closed already" in bot.reply(issue)


@pytest.mark.parametrize(
    ("late", "newer", "labels"),
    [
        ("/lifecycle active", "/lifecycle frozen", {"lifecycle/frozen"}),
        ("/lifecycle frozen", "/lifecycle stale", {"lifecycle/stale"}),
        ("/lifecycle rotten", "/remove-lifecycle stale", set()),
        ("/lifecycle frozen", "/remove-lifecycle stale", {"lifecycle/frozen"}),
    ],
)
async def test_a_late_state_ends_as_if_it_had_come_in_order(github, issue, bob, late, newer, labels):
    with github.holding_webhooks() as held:
        await bob.comment(issue, late)
    await bob.comment(issue, newer)

    await github.deliver(*held)

    assert issue.labels == labels
