import asyncio
from datetime import timedelta

from prowbot.db.tables import TaskRow, TimerRow
from prowbot.model.errors import Unavailable
from prowbot.queue import Outcome, Timer, store
from tests.harness.databases import on_both_databases, rows, until

pytestmark = on_both_databases

HOUR = timedelta(hours=1)


def hourly(queue):
    return Timer("sweep", queue.clock.now() + HOUR, queue.queued("sweep"), every=HOUR)


async def test_a_timer_fires_once_when_it_is_due(queue, clock):
    await queue.start(timers=[Timer("reminder", clock.now() + HOUR, queue.queued("a1"))])

    await queue.wait(minutes=59)
    assert queue.started == []
    await queue.wait(minutes=1)
    await queue.wait(days=1)
    assert queue.started == ["a1"]


async def test_many_timers_fire_once_each_with_two_runners(queue, clock, monkeypatch):
    monkeypatch.setattr(store, "TIMERS_AT_ONCE", 4)
    names = [f"{lane}{number}" for lane in "abcde" for number in range(6)]
    first = await queue.start("first", [Timer(name, clock.now() + HOUR, queue.queued(name)) for name in names])
    second = await queue.start("second")

    clock.advance(HOUR)
    await asyncio.gather(first.idle(), second.idle())
    await until(lambda: not rows(queue.database, TimerRow) and not rows(queue.database, TaskRow))

    assert sorted(queue.started) == names


async def test_a_timer_does_not_block_its_lane(queue, clock):
    queue.script["a1"] = [Outcome(timers=[Timer("later", clock.now() + HOUR, queue.queued("a3"))])]
    await queue.add("a1 a2")
    await queue.start()

    await queue.wait()
    assert queue.started == ["a1", "a2"]
    await queue.wait(hours=1)
    assert queue.started == ["a1", "a2", "a3"]


async def test_a_timer_replaces_the_one_of_its_name(queue, clock):
    timers = [Timer("one", clock.now() + hours * HOUR, queue.queued(f"a{hours}")) for hours in (1, 2)]
    await queue.start(timers=timers)

    await queue.wait(hours=1)
    assert queue.started == []
    await queue.wait(hours=1)
    assert queue.started == ["a2"]


async def test_a_periodic_timer_recurs_and_skips_the_turns_that_it_missed(queue):
    await queue.start(timers=[hourly(queue)])

    for hours, turns in [(1, 1), (0.5, 1), (0.5, 2), (24, 3)]:
        await queue.wait(hours=hours)
        assert len(queue.started) == turns


async def test_a_restart_does_not_put_off_a_periodic_timer(queue):
    first = await queue.start(timers=[hourly(queue)])
    await queue.wait(minutes=59)
    await first.stop(grace=60)

    await queue.start(timers=[hourly(queue)])
    await queue.wait(minutes=1)

    assert queue.started == ["sweep"]


async def test_periodic_work_does_not_pile_up_behind_an_outage(queue):
    queue.script["sweep"] = [Unavailable("down")] * 9
    await queue.start(timers=[hourly(queue)])

    for _ in range(3):
        await queue.wait(hours=1)

    assert len(rows(queue.database, TaskRow)) == 1


async def test_a_timer_that_is_set_during_a_poll_is_not_taken_for_idleness(queue, clock, monkeypatch):
    hold = queue.hold("a1")
    hold.outcome = Outcome(timers=[Timer("now", clock.now(), queue.queued("b1"))])
    await queue.add("a1")
    await queue.start()
    await hold.reached()
    read = queue.database.read

    async def overtaken_read(work, indexed=False):
        found = await read(work, indexed)
        hold.release()
        await until(lambda: "a1" not in [task.payload for task in rows(queue.database, TaskRow)])
        await asyncio.sleep(0.01)
        return found

    monkeypatch.setattr(queue.database, "read", overtaken_read)
    await queue.wait()

    assert queue.started == ["a1", "b1"]
