import pytest

pytestmark = pytest.mark.config(
    "label lifecycle help", plugins_yaml="label: {additional_labels: [lifecycle/stale, lifecycle/frozen]}"
)


@pytest.fixture
async def own_issue(repo, oscar):
    for label in ("priority/high", "lifecycle/frozen"):
        await repo.create_label(label)
    return await oscar.open_issue(repo)


@pytest.mark.parametrize(
    ("maintainers", "strangers"),
    [
        ("/priority high", "/remove-priority high"),
        ("/priority high", "/priority high\n/remove-priority high"),
        ("/lifecycle frozen", "/remove-lifecycle frozen"),
        ("/lifecycle frozen", "/lifecycle active"),
        ("/lifecycle frozen", "/lifecycle rotten"),
        ("/lifecycle frozen", "/remove-label lifecycle/frozen"),
        ("/help", "/remove-help"),
        ("/remove-help", "/good-first-issue"),
    ],
)
async def test_not_even_the_author_undoes_a_maintainers_command(bot, own_issue, dave, oscar, maintainers, strangers):
    await dave.comment(own_issue, maintainers)
    before = own_issue.labels

    await oscar.comment(own_issue, strangers)

    assert own_issue.labels == before
    assert "would undo a maintainer's decision" in bot.reply(own_issue)


async def test_a_label_set_by_hand_is_safe_even_if_its_webhook_is_lost(bot, github, own_issue, alice, oscar):
    with github.holding_webhooks():
        await alice.label(own_issue, "priority/high")

    await oscar.comment(own_issue, "/remove-priority high")

    assert own_issue.labels == {"priority/high"}
    assert "would undo" in bot.reply(own_issue)


async def test_a_maintainer_confirms_a_strangers_label_even_in_a_deleted_comment(bot, own_issue, bob, oscar):
    await oscar.comment(own_issue, "/priority high")
    await bob.delete_comment(await bob.comment(own_issue, "/priority high"))

    await oscar.comment(own_issue, "/remove-priority high")

    assert own_issue.labels == {"priority/high"}
    assert "would undo" in bot.reply(own_issue)


async def test_a_stranger_corrects_the_labels_of_their_description(repo, oscar):
    issue = await oscar.open_issue(repo, body="/kind bug")

    await oscar.comment(issue, "/remove-kind bug\n/kind feature")

    assert issue.labels == {"kind/feature"}


@pytest.mark.parametrize("command", ["/lifecycle stale", "/lifecycle rotten", "/label lifecycle/stale"])
async def test_a_stranger_does_not_mark_anothers_work_idle(bot, pull, oscar, command):
    await oscar.comment(pull, command)

    assert pull.labels == set()
    assert "only the author, members of `acme` and collaborators may mark" in bot.reply(pull)


async def test_a_stranger_does_not_close_stale_work_that_is_wanted(bot, repo, issue, pull, erin, alice, oscar):
    reopened = await erin.open_issue(repo)
    for thread in (issue, pull, reopened):
        await alice.label(thread, "lifecycle/rotten")
    await alice.set_milestone(issue, repo.create_milestone("v2"))
    await alice.label(pull, "priority/critical-urgent")
    await alice.comment(reopened, "/close")
    await alice.comment(reopened, "/reopen")

    for thread in (issue, pull, reopened):
        await oscar.comment(thread, "/close")

        assert thread.state == "open"
        assert "`/close` is only for" in bot.reply(thread)


@pytest.mark.config(prowbot_yaml="strangers: {acme: {may_triage: true}}")
async def test_a_strangers_mark_lets_no_other_stranger_close(bot, github, issue, oscar):
    await oscar.comment(issue, "/lifecycle stale")
    bot.configure("lifecycle")
    await bot.app.runtime.reload()

    await github.person("peggy").comment(issue, "/close")

    assert (issue.state, issue.labels) == ("open", {"lifecycle/stale"})
    assert "`/close` is only for" in bot.reply(issue)


@pytest.mark.config(prowbot_yaml="strangers: {acme: {may_triage: true}}")
async def test_a_repository_can_open_triage_to_everyone(issue, dave, oscar):
    await dave.comment(issue, "/triage accepted\n/lifecycle frozen")

    await oscar.comment(issue, "/remove-triage accepted\n/lifecycle stale")

    assert issue.labels == {"lifecycle/stale"}


@pytest.mark.config("assign")
async def test_a_stranger_takes_off_only_people_whom_no_maintainer_chose(bot, pull, alice, oscar):
    await alice.assign(pull, "bob")
    await alice.comment(pull, "/cc @carol")
    await oscar.comment(pull, "/assign @alice")

    await oscar.comment(pull, "/unassign @alice @bob\n/uncc @carol")

    assert (pull.assignees, pull.reviewers) == ({"bob"}, {"carol"})
    assert bot.reply(pull).count("would undo a maintainer's decision") == 2
