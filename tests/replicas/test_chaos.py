"""One script is played in a calm and in a storm. The seed fixes script and faults, but not the processes' timing."""

import asyncio
import os
import random
from contextlib import suppress
from itertools import zip_longest

import aiohttp
import pytest
from sqlalchemy import exists, select

from prowbot.db.tables import DeadLetterRow, TaskRow, TimerRow
from prowbot.model.clock import ManualClock
from prowbot.simulator import Simulator
from prowbot.testing import Bot
from tests.harness.databases import rows
from tests.harness.replicas import PUBLIC_URL
from tests.replicas.courier import Courier
from tests.replicas.script import OPTIONS, PLUGINS, SWAPPED, Stage, write_script

SEED = int(os.environ.get("CHAOS_SEED", "1"))
LIMIT = 900  # seconds; it only turns a hang into a failure
PACE = 0.03  # seconds between commands
MOST_UNDER_WAY = 200  # webhooks; on a slow machine, people wait

FAULTS = {
    "500": {"status": 500},
    "503 to reads": {"status": 503, "method": "GET", "times": 4},
    "403": {"status": 403, "message": "You have exceeded a secondary rate limit", "headers": {"Retry-After": "1"}},
    "429": {"status": 429, "method": "POST", "route": "/comments", "headers": {"Retry-After": "1"}},
    "lost answer to a comment": {"status": 502, "method": "POST", "route": "/comments", "takes_effect": True},
    "lost answer to an edit": {"status": 504, "method": "PATCH", "takes_effect": True},
    "lost answers": {"status": 502, "takes_effect": True, "times": 4},
}


class Storm:
    def __init__(self, stage, fleet, postgres, courier):
        self.faults = []
        self._stage = stage
        self._github = stage.github
        self._fleet = fleet
        self._postgres = postgres
        self._courier = courier
        self._dice = random.Random(SEED)

    async def play(self, script):
        """Each blow falls during its own part of the script, however slow the machine is."""
        blows = [self._kill, self._kill_in_a_write, self._restart_database] * 2
        blows += [self._replace, self._kill_both]
        self._dice.shuffle(blows)
        length = len(script) // len(blows)
        for number, blow in enumerate(blows):
            async with asyncio.TaskGroup() as act:
                act.create_task(self._strike(blow, self._dice.choice(self._fleet.replicas), self._dice.uniform(0.3, 2)))
                await self._talk(script[number * length : (number + 1) * length])

    async def _talk(self, lines):
        for number, line in enumerate(lines):
            if number % 20 == 0:
                name = (
                    self._dice.choice(list(FAULTS)) if len(self.faults) >= len(FAULTS) else [*FAULTS][len(self.faults)]
                )
                self.faults.append((name, self._github.fail(**{"times": 1} | FAULTS[name])))
            await self._stage.say(*line)
            await asyncio.sleep(PACE)
            while len(self._courier.under_way) > MOST_UNDER_WAY:  # noqa: ASYNC110
                await asyncio.sleep(PACE)

    async def _strike(self, blow, victim, delay):
        await asyncio.sleep(delay)
        await blow(victim)

    async def _kill(self, victim):
        await victim.kill()
        assert await victim.start(), victim.log[-5:]

    async def _replace(self, victim):
        victim.lose_disk()
        await self._kill_in_a_write(victim)

    async def _kill_in_a_write(self, victim):
        gate = self._github.pause("POST", after_effect=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(gate.reached(4), 3)
        await victim.kill()
        gate.release()
        assert await victim.start(), victim.log[-5:]

    async def _kill_both(self, _):
        await asyncio.gather(*map(self._kill, self._fleet.replicas))

    async def _restart_database(self, _):
        await asyncio.to_thread(self._postgres.stop)
        try:
            await asyncio.sleep(1)
        finally:
            await asyncio.to_thread(self._postgres.start)


async def in_a_calm(script, folder, database_url):
    """One bot, which deals with each command before the next one on that pull request is written."""
    folder.mkdir()
    async with Simulator(folder / "github", ManualClock()) as github:
        bot = Bot(github, folder, database_url)
        bot.settings["public_url"] = PUBLIC_URL
        bot.configure(PLUGINS, OPTIONS)
        await bot.start()
        try:
            stage = Stage(github)
            await stage.prepare()
            talks = {pull: [line for line in script if line[0] == pull] for pull, _, _ in script}
            for lines in zip_longest(*talks.values()):
                with github.holding_webhooks() as held:
                    for line in filter(None, lines):
                        await stage.say(*line)
                await github.deliver(*held)
            await stage.converse("swapped")
            return stage.end_state(bot.app.services.database)
        finally:
            await bot.stop()


async def deliver_last_first(stage, courier):
    with stage.github.holding_webhooks() as held:
        await stage.converse("swapped")
    for delivery in reversed(held):
        await courier.deliver(delivery)


async def handed_over(courier, outgoing):
    while outgoing or courier.under_way:  # noqa: ASYNC110
        await asyncio.sleep(PACE)


async def come_to_rest(database, courier, outgoing):
    has_work = select(exists(TaskRow) | exists().where(TimerRow.every_seconds.is_(None)))
    quiet_looks = 0
    while quiet_looks < 2:
        await asyncio.sleep(0.25)
        is_busy = await database.read(lambda connection: connection.scalar(has_work)) or courier.under_way or outgoing
        quiet_looks = 0 if is_busy else quiet_looks + 1


@pytest.mark.chaos
@pytest.mark.new_interpreter
async def test_a_storm_ends_as_a_calm_does(fleet, github, postgres, database, tmp_path):
    script = write_script(SEED)
    stage = Stage(github)
    fleet.configure(PLUGINS)
    with (fleet.config_dir / "plugins.yaml").open("a") as plugins_yaml:
        plugins_yaml.write(f"\n{OPTIONS}")
    fleet.add()
    fleet.add()
    await fleet.start()

    async with asyncio.timeout(LIMIT), aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(10)) as session:
        courier = Courier(fleet, github.webhook_secret, session, random.Random(SEED))
        storm = Storm(stage, fleet, postgres, courier)
        with github.holding_webhooks() as outgoing:
            async with asyncio.TaskGroup() as group:
                carrying = group.create_task(courier.carry(outgoing))
                await stage.prepare()
                await handed_over(courier, outgoing)
                await storm.play(script)
                await deliver_last_first(stage, courier)
                calm = group.create_task(in_a_calm(script, tmp_path / "calm", postgres.new_database()))
                await come_to_rest(database, courier, outgoing)
                carrying.cancel()

    expected, found = calm.result(), stage.end_state(database)
    differences = [f"{name}: {found[name]}, not {value}" for name, value in expected.items() if found[name] != value]
    assert not differences, "\n".join(differences)
    assert stage.pulls["swapped"].labels == {"lgtm", "needs-kind"}
    assert rows(database, DeadLetterRow) == []
    assert [line for line in fleet.log if "Traceback" in line] == []

    taken = sum(count for name, count in found.items() if name.startswith("commands taken"))
    assert taken == len(script) + len(SWAPPED) + 1
    assert {tuple(each) for name in found if name.startswith("reactions") for each in found[name]} == {("+1",)}
    assert {name for name, fault in storm.faults if fault.hits} == FAULTS.keys()
    assert {answer for answer in courier.answers if "ignored" not in answer} == {
        "queued",
        "duplicate",
        "503",
        "no answer",
    }
