import asyncio
from datetime import timedelta

import pytest

from prowbot.model.markdown import MAX_COMMENT
from prowbot.simulator.traffic import Selector
from prowbot.testing import Bot

HOLD = "do-not-merge/hold"
NEW_COMMENT = ("POST", "/issues/{number}/comments")


def writes(github):
    return [(call.method, call.route.rpartition("/")[2]) for call in github.calls if call.is_write]


async def test_a_rate_limited_comment_does_not_hold_up_hold(bot, github, pull, bob):
    limit = github.fail(403, *NEW_COMMENT, seconds=60, message="secondary rate limit", headers={"Retry-After": "60"})
    await bob.comment(pull, "/kind one")
    await bob.comment(pull, "/kind two")

    await bob.comment(pull, "/hold")
    assert (pull.labels, bot.replies(pull), limit.hits) == ({HOLD}, [], 1)

    await bot.wait(seconds=60)
    assert [reply.split("`")[1] for reply in bot.replies(pull)] == ["kind/one", "kind/two"]


async def test_a_newer_effect_replaces_a_pending_one(bot, github, pull, bob):
    github.fail(502, "POST", "/labels", seconds=30)
    await bob.comment(pull, "/hold\n/kind bug")
    await bob.comment(pull, "/hold cancel")

    await bot.wait(minutes=1)

    assert pull.label_history == [("labeled", "kind/bug")]


async def test_pending_writes_outlast_a_restart(bot, github, pull, bob):
    github.fail(502, "POST", "/labels", seconds=30)
    await bob.comment(pull, "/hold")

    await bot.restart()
    await bot.wait(minutes=1)

    assert pull.labels == {HOLD}


async def test_a_lost_answer_does_not_double_a_reply(bot, github, issue, bob):
    fault = github.fail(502, *NEW_COMMENT, times=1, takes_effect=True)

    await bob.comment(issue, "/kind zzz")
    await bot.wait(minutes=1)

    assert (fault.hits, len(bot.replies(issue))) == (1, 1)


async def test_a_lost_answer_does_not_double_a_topic_comment(bot, github, repo, erin, alice):
    github.fail(502, *NEW_COMMENT, times=1, takes_effect=True)
    pull = await erin.open_pull(repo)

    await alice.comment(pull, "/approve")
    await bot.wait(minutes=1)

    assert len(pull.bot_comments) == 1
    assert "**APPROVED**" in bot.topic(pull, "approval").body


async def test_an_owner_that_froze_takes_back_the_comment_that_its_successor_has_posted(bot, github, issue, bob):
    frozen = github.pause(*NEW_COMMENT)
    asking = asyncio.create_task(bob.comment(issue, "/kind zzz"))
    await frozen.reached()
    frozen.selector = Selector("NONE", "")  # it holds no more calls
    successor = Bot(github, bot.config_dir.parent, bot.settings["database_url"])
    github.clock.advance(timedelta(minutes=1))
    await successor.start()
    assert len(issue.bot_comments) == 1

    frozen.release()
    await asking
    await bot.app.runner.idle()
    await successor.stop()

    assert "zzz" in bot.reply(issue)


async def test_a_marker_in_a_persons_comment_is_not_trusted(bot, github, repo, erin, oscar):
    github.fail(502, *NEW_COMMENT, seconds=30)
    pull = await erin.open_pull(repo)
    forged = await oscar.comment(pull, "[APPROVALNOTIFIER] Fine\n\n<!-- prowbot comment:approval -->")

    await bot.wait(minutes=1)

    assert forged.edits == 0
    assert "**NOT APPROVED**" in bot.topic(pull, "approval").body


async def test_a_topic_comment_that_a_person_edits_is_restored(bot, pull, alice):
    comment = bot.topic(pull, "approval")
    body = comment.body

    await alice.edit_comment(comment, "All approved!")

    assert [comment.body for comment in pull.bot_comments] == [body]


@pytest.mark.parametrize(("webhook_comes", "command"), [(True, "/hold"), (False, "/approve")])
async def test_a_deleted_topic_comment_comes_back_with_the_next_change(
    bot, github, pull, alice, webhook_comes, command
):
    with github.holding_webhooks() as held:
        await alice.delete_comment(bot.topic(pull, "approval"))
    await github.deliver(*(held if webhook_comes else []))

    await alice.comment(pull, command)

    assert bot.topic(pull, "approval")


async def test_no_change_means_no_write(bot, github, repo, pull, alice, erin):
    github.calls.clear()

    await erin.edit(pull, title="Make it better still")
    await erin.push(pull)
    await alice.label(pull, "kind/bug")
    await bot.restart()
    await alice.commit(repo, {"docs/OWNERS": "approvers: [dave]\n"})

    assert writes(github) == []


async def test_a_label_that_a_command_is_refused_is_reported_once(bot, github, issue, bob):
    fault = github.fail(403, "POST", "/labels", message="Resource not accessible")

    await bob.comment(issue, "/kind bug")
    await bot.wait(hours=1)

    assert fault.hits == 1
    assert bot.reply(issue) == "@bob I could not add the label `kind/bug`: GitHub answered `Resource not accessible`."


async def test_a_label_that_a_rule_is_refused_is_reported_once_and_set_when_it_can_be(bot, github, pull, bob, erin):
    fault = github.fail(403, "POST", "/labels", message="Resource not accessible")
    await bob.comment(pull, "/approve")
    await erin.edit(pull, title="Second")
    await bot.wait(hours=1)
    assert fault.hits == 2
    assert bot.reply(pull).startswith("I could not add the label `approved`")

    fault.end()
    await erin.edit(pull, title="Third")

    assert "approved" in pull.labels


async def test_a_dropped_assignee_is_reported_once(bot, github, issue, bob):
    github.calls.clear()

    await bob.comment(issue, "/assign nobody")
    await bot.wait(hours=1)

    assert writes(github) == [("POST", "assignees"), ("POST", "comments")]
    assert "could not assign `nobody`" in bot.reply(issue)


async def test_a_refused_reply_is_not_answered_in_turn(bot, github, issue, bob):
    fault = github.fail(403, *NEW_COMMENT, message="Issue is locked")

    await bob.comment(issue, "/kind zzz")
    await bot.wait(hours=1)

    assert fault.hits == 1


async def test_a_reply_over_the_size_limit_is_cut_between_lines(bot, issue, oscar):
    lines = ["/kind " + " ".join(f"@alice-{line}-{number}" for number in range(25)) for line in range(50)]

    await oscar.comment(issue, "\n".join(lines))

    *_, last_whole, _, notice = bot.reply(issue).splitlines()
    assert len(issue.bot_comments[0].body) <= MAX_COMMENT
    assert last_whole.endswith(("It has `kind/bug` and `kind/feature`.", "`prowbot labels sync`."))
    assert "cut short" in notice
