import asyncio

import pytest

from prowbot.queue import Outcome, Pool, QueuedTask, Runner, Timer, store
from tests.harness.databases import on_both_databases, until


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

    flood = [QueuedTask("events", f"acme/loud#{number}", "{}", tenant="acme/loud") for number in range(100)]
    await database.write(lambda connection: enqueue(connection, flood, clock.now()))
    late = [QueuedTask("events", "acme/quiet#1", "{}", tenant="acme/quiet")] * 2
    await database.write(lambda connection: enqueue(connection, late, clock.now()))
    runner = Runner(database, clock, "me", [Pool("events", 4, handle)])

    await runner.start()
    await runner.idle()
    await runner.stop(0)

    assert len(done) == 102
    assert done.index("acme/quiet") < 12


class Hanging:
    """A pool of four in which the work of every tenant but acme/calm hangs."""

    def __init__(self, database, clock, **options):
        self.running = []
        self.done = asyncio.Queue()
        self.runner = Runner(database, clock, "me", [Pool("events", 4, self._handle, **options)], poll_seconds=3600)
        self._clock = clock

    async def _handle(self, task):
        if task.tenant != "acme/calm":
            self.running.append(task.tenant)
            await asyncio.Event().wait()
        self.done.put_nowait(task.payload)
        return Outcome()

    async def add(self, tasks):
        await self.runner.accept(lambda connection: store.enqueue(connection, tasks, self._clock.now()), tasks)


def flood_of(tenant):
    return [QueuedTask("events", f"{tenant}#{number}", "{}", tenant=tenant) for number in range(30)]


@on_both_databases
@pytest.mark.parametrize("background", [False, True])
async def test_repositories_whose_work_hangs_hold_up_no_other(database, clock, background):
    pool = Hanging(database, clock)
    await pool.runner.start()
    for name in "abc":
        await pool.add(flood_of(f"acme/{name}"))

    await pool.add([QueuedTask("events", "acme/calm#1", name, background, "acme/calm") for name in ("first", "second")])
    done = [await asyncio.wait_for(pool.done.get(), 20) for _ in range(2)]
    await pool.runner.stop(0)

    assert done == ["first", "second"]
    assert sorted(pool.running) == ["acme/a"] * 4 + ["acme/b", "acme/c"]


@pytest.mark.parametrize(("is_strict", "most"), [(False, 16), (True, 4)])
async def test_spare_places_have_a_bound_and_a_strict_pool_has_none(database, clock, is_strict, most):
    pool = Hanging(database, clock, is_strict=is_strict)
    await pool.add([task for number in range(20) for task in flood_of(f"acme/{number}")[:4]])

    await pool.runner.start()
    await until(lambda: len(pool.running) >= most)
    await asyncio.sleep(0.05)
    await pool.runner.stop(0)

    assert len(pool.running) == most
