from dataclasses import replace
from datetime import timedelta

import pytest

from prowbot.db.tables import TaskRow, TimerRow
from prowbot.engine.plugin.access import anyone
from prowbot.engine.plugin.declaration import Plugin
from prowbot.engine.routines import ClockWatch
from prowbot.model.clock import ManualClock
from prowbot.model.effects import SetLabel
from prowbot.model.errors import Unavailable
from prowbot.queue import QueuedTask, store
from tests.harness.databases import on_both_databases

HOLD = "do-not-merge/hold"
STEP = timedelta(hours=3)


async def while_running(bot):
    watch = ClockWatch(bot.app.services)
    bot.github.clock.advance(-STEP)
    await watch.check()


async def while_stopped(bot):
    await bot.stop()
    bot.github.clock.advance(-STEP)
    await bot.start()


either_way = pytest.mark.parametrize("set_back", [while_running, while_stopped])


@either_way
async def test_a_write_is_retried_within_a_minute(bot, github, pull, bob, set_back):
    outage = github.fail(502, "POST", "/labels")
    await bob.comment(pull, "/hold")

    await set_back(bot)
    outage.end()
    await bot.wait(minutes=1)

    assert HOLD in pull.labels


@either_way
async def test_a_plugin_is_retried_within_a_minute(bot, github, repo, erin, set_back):
    plugin, errors = Plugin("flaky", "Fails once."), [Unavailable("down")]

    @plugin.command("/note", allow=anyone)
    async def note(ctx):
        if errors:
            raise errors.pop()
        yield SetLabel("noted")

    bot.plugins.append(plugin)
    bot.configure("flaky")
    await bot.restart()
    issue = await erin.open_issue(repo)
    await erin.comment(issue, "/note")

    await set_back(bot)
    await bot.wait(minutes=1)

    assert issue.labels == {"noted"}


@on_both_databases
async def test_timers_and_leases_keep_their_wait_though_two_replicas_notice(bot, github):
    services, now = bot.app.services, github.clock.now

    def lease_elsewhere(connection):
        store.enqueue(connection, [QueuedTask("elsewhere", "lane", "{}")], now())
        store.claim(connection, "elsewhere", 1, "another replica", [], now())

    await services.database.write(lease_elsewhere)
    before = {timer.name: timer.due - now() for timer in await bot.rows(TimerRow)}
    watches = [ClockWatch(services), ClockWatch(services)]

    github.clock.advance(-STEP)
    for watch in watches:
        await watch.check()

    assert before
    assert {timer.name: timer.due - now() for timer in await bot.rows(TimerRow)} == before
    assert [task.due - now() for task in await bot.rows(TaskRow)] == [store.LEASE]


async def test_a_cached_read_does_not_stay_fresh_for_as_long_as_the_step(bot):
    answers = ["second", "first"]

    async def fetch():
        return answers.pop()

    async def read():
        return await bot.app.services.cache.recent("rights", str, fetch, timedelta(minutes=10))

    await read()
    await while_running(bot)

    assert [await read(), await read()] == ["second", "second"]


async def test_a_replica_whose_clock_is_a_little_behind_moves_no_timer(bot, github):
    services = bot.app.services
    before = {timer.name: timer.due for timer in await bot.rows(TimerRow)}
    behind = ManualClock(github.clock.now() - timedelta(seconds=8))

    await ClockWatch(replace(services, clock=behind)).start()

    assert before
    assert {timer.name: timer.due for timer in await bot.rows(TimerRow)} == before
