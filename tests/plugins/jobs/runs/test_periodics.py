import asyncio
from collections import Counter
from datetime import timedelta

import pytest

from prowbot.app import running
from prowbot.config.settings import Settings
from prowbot.plugins.jobs.runs.record import Run
from prowbot.plugins.jobs.trigger.periodics import StartPeriodics
from prowbot.queue import store
from tests.plugins.jobs.runs.jobs import get, job


async def test_periodics_keep_to_their_schedules_and_missed_ticks_run_once(bot, define, clock):
    async def runs_after(**duration):
        await bot.wait(**duration)
        return Counter(run.job for run in await bot.rows(Run))

    await define(periodics=[job("hourly", interval="1h"), job("daily", cron="30 9 * * *")])
    assert f"{clock.now():%H:%M}" == "09:00"

    assert await runs_after(minutes=1) == {"hourly": 1}
    assert await runs_after(minutes=29) == {"hourly": 1, "daily": 1}
    assert await runs_after(minutes=1) == {"hourly": 1, "daily": 1}
    assert await runs_after(minutes=30) == {"hourly": 2, "daily": 1}
    assert await runs_after(days=3) == {"hourly": 3, "daily": 2}
    assert await runs_after(minutes=1) == {"hourly": 3, "daily": 2}


async def test_a_first_tick_that_passes_while_the_bot_is_down_runs_late_unless_it_is_to_be_dropped(bot, define, clock):
    punctual = job("punctual", cron="30 9 * * *", annotations={"prowbot/missed-ticks": "drop"})
    await define(periodics=[job("daily", cron="30 9 * * *"), punctual, job("earlier", cron="0 8 * * *")])
    await bot.wait(minutes=1)

    await bot.stop()
    clock.advance(timedelta(hours=1))
    await bot.start()
    await bot.wait(minutes=1)

    assert [run.job for run in await bot.rows(Run)] == ["daily"]


@pytest.mark.parametrize("meanwhile", [[], [job("daily", cron="0 3 * * *")]])
async def test_no_tick_is_owed_from_before_a_cron_was_in_the_config(bot, define, meanwhile):
    for periodics in ([job("daily", cron="30 9 * * *")], meanwhile):
        await define(periodics=periodics)
        await bot.wait(minutes=1)
    await bot.wait(hours=1)

    await define(periodics=[job("daily", cron="30 9 * * *")])
    await bot.wait(minutes=1)

    assert await bot.rows(Run) == []


async def test_periodics_go_on_after_the_clock_is_set_back(bot, define, clock):
    async def look(**duration):
        clock.advance(timedelta(**duration))
        task = StartPeriodics().queued()
        await bot.app.services.database.write(lambda connection: store.enqueue(connection, [task], clock.now()))
        await bot.app.runner.idle()
        return Counter(run.job for run in await bot.rows(Run))

    await define(periodics=[job("hourly", interval="1h"), job("daily", cron="30 9 * * *")])
    assert await look(minutes=30) == {"hourly": 1, "daily": 1}

    assert await look(days=-7, minutes=-10) == {"hourly": 2, "daily": 1}
    assert await look(minutes=1) == {"hourly": 2, "daily": 1}
    assert await look(minutes=9) == {"hourly": 2, "daily": 2}


async def test_a_failed_periodic_is_retried_as_often_as_it_asks(bot, define):
    await define(periodics=[job("nightly", "false", interval="24h", retry={"attempts": 2, "interval": "5m"})])

    for _ in range(5):
        await bot.wait(minutes=5)

    assert [run.state for run in await bot.rows(Run)] == ["failure"] * 3


async def test_a_periodic_waits_for_its_last_run(bot, define, gate):
    await define({"local": gate.local}, periodics=[job("slow", gate.wait(), interval="1m")])
    bot.waits_for_jobs = False

    for _ in range(3):
        await bot.wait(minutes=2)

    assert len(await bot.rows(Run)) == 1


async def test_with_two_replicas_a_periodic_fires_once_and_either_shows_its_log(bot, define, repo, clock, tmp_path):
    widget = {"org": "acme", "repo": "widget", "base_ref": "main"}
    await define(periodics=[job("hourly", "cat README.md", interval="1h", extra_refs=[widget])])
    await repo.set_private(False)  # strangers see nothing of a repository until an event has said that it is public
    settings = Settings.of(**bot.settings | {"data_dir": tmp_path / "second"})

    async with running(settings, bot.config_dir, clock) as second:
        for _ in range(2):
            await asyncio.gather(bot.wait(hours=1), second.runner.idle())
            await asyncio.gather(bot.app.runner.idle(), second.runner.idle())

        runs = await bot.rows(Run)
        assert [run.state for run in runs] == ["success", "success"]
        for replica in (bot.app, second):
            for run in runs:
                assert "# Widget\n" in (await get(f"{replica.url}/runs/{run.run}/log")).text
