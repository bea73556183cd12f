import asyncio

import pytest

from prowbot.engine.queue import NewTask, Outcome, Pool, Runner, Timer, store
from tests.harness.databases import on_both_databases


def by_timers(connection, tasks, now):
    store.set_timers(connection, [Timer(f"{task.lane} {place}", now, task) for place, task in enumerate(tasks)])
    store.fire_timers(connection, now)


@on_both_databases
@pytest.mark.parametrize("enqueue", [store.enqueue, by_timers])
async def test_one_repositorys_flood_does_not_starve_another(database, clock, enqueue):
    done = []

    async def handle(task):
        await asyncio.sleep(0)
        done.append(task.tenant)
        return Outcome()

    flood = [NewTask("events", f"acme/loud#{number}", "{}", tenant="acme/loud") for number in range(100)]
    await database.write(lambda connection: enqueue(connection, flood, clock.now()))
    late = [NewTask("events", "acme/quiet#1", "{}", tenant="acme/quiet")] * 2
    await database.write(lambda connection: enqueue(connection, late, clock.now()))
    runner = Runner(database, clock, "me", [Pool("events", 4, handle)])

    await runner.start()
    await runner.idle()
    await runner.stop(0)

    assert len(done) == 102
    assert done.index("acme/quiet") < 12
