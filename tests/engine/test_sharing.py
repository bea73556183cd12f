"""What replicas tell each other through the database."""

from contextlib import aclosing
from dataclasses import replace

import pytest

from prowbot.app import open_github
from prowbot.db.tables import TimerRow
from prowbot.engine.routines import SharedBudgets
from prowbot.queue import store
from tests.harness.databases import rows, until


async def test_a_replica_that_asks_github_nothing_follows_the_budget(bot, clock, issue, erin):
    async with aclosing(open_github(bot.app.credentials.settings, clock)) as quiet:
        worker, web = SharedBudgets(bot.app.services), SharedBudgets(replace(bot.app.services, github=quiet))
        seen = []
        for command in ("/kind bug", "/kind feature"):
            await erin.comment(issue, command)
            await worker.exchange()
            await web.exchange()
            assert quiet.budgets() == bot.app.services.github.budgets()
            seen.append(quiet.budgets()["token"].remaining)

    assert seen[0] > seen[1]


@pytest.mark.config("hold", prowbot_yaml="resync: {every: 1h}")
async def test_timers_that_a_replica_with_an_old_config_removed_come_back(bot, monkeypatch):
    monkeypatch.setattr("prowbot.app.TIMER_SECONDS", 0.05)
    await bot.restart()
    database = bot.app.services.database

    await database.write(lambda connection: store.replace_timers(connection, [], ["resync.sweep_repos"]))

    await until(lambda: "resync.sweep_repos" in [timer.name for timer in rows(database, TimerRow)])
