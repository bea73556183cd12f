import asyncio
from collections import defaultdict

from sqlalchemy import insert

from prowbot.db.tables import CacheRow, TaskRow
from prowbot.model.errors import Unavailable
from prowbot.queue import Outcome
from tests.harness.databases import on_both_databases, rows, until

pytestmark = on_both_databases


async def test_a_lane_keeps_its_order_while_others_pass_it(queue):
    first, other = queue.hold("a1"), queue.hold("b2")
    await queue.add("a1 a2 b1 a3 b2")
    await queue.start()

    await first.reached()
    await other.reached()
    assert sorted(queue.started) == ["a1", "b1", "b2"]

    first.release()
    other.release()
    await queue.wait()
    assert queue.started[3:] == ["a2", "a3"]
    assert rows(queue.database, TaskRow) == []


async def test_work_that_a_task_queues_joins_the_end_of_its_lane(queue):
    queue.script["a1"] = [Outcome(tasks=[queue.queued("a3")])]
    queue.script["a3"] = [Outcome(tasks=[queue.queued("a4")])]
    await queue.add("a1 a2")
    await queue.start()

    await queue.wait()

    assert queue.started == ["a1", "a2", "a3", "a4"]


async def test_work_for_a_pool_that_we_lack_waits_and_disturbs_nothing(queue):
    await queue.add("a1")
    await queue.add("b1", pool="newer")
    runner = await queue.start()

    runner.wake("newer")
    await runner.idle()

    assert queue.started == ["a1"]
    assert [task.payload for task in rows(queue.database, TaskRow)] == ["b1"]


async def test_foreground_goes_before_older_background(queue):
    await queue.add("a1 b1", background=True)
    await queue.add("c1 c2")
    await queue.start(size=1)

    await queue.wait()

    assert queue.started[:2] == ["c1", "c2"]


async def test_a_command_behind_a_sweep_does_not_wait_for_the_rest_of_the_sweep(queue):
    await queue.add("a1 b1 c1 d1 d2", background=True)
    await queue.add("d3")
    await queue.start(size=1)

    await queue.wait()

    assert queue.started[:3] == ["d1", "d2", "d3"]


async def test_a_command_does_not_cut_short_the_backoff_of_the_work_before_it(queue):
    queue.script["a1"] = [Unavailable("down")]
    await queue.add("a1", background=True)
    await queue.start()
    await queue.wait()

    await queue.add("a2")
    await queue.wait()

    assert queue.started == ["a1"]


async def test_a_full_pool_takes_no_more_and_holds_up_no_other(queue):
    holds = [queue.hold(name) for name in ("a1", "b1", "c1")]
    await queue.add("a1 b1 c1")
    runner = await queue.start(size=2)
    await until(lambda: len(queue.started) >= 2)

    await queue.add("z1", pool="other")
    runner.wake("work", "other")
    await until(lambda: "z1" in queue.started)
    assert len(queue.started) == 3

    for hold in holds:
        hold.release()
    await queue.wait()
    assert sorted(queue.started) == ["a1", "b1", "c1", "z1"]


async def test_two_runners_handle_each_task_once_and_in_order_while_more_arrive(queue, clock, monkeypatch):
    monkeypatch.setattr("prowbot.queue.runner.POLL_SECONDS", 0.01)
    lanes, length = "abcdefgh", 20
    seen, busy, overlaps = defaultdict(list), set(), []
    at_work = {"first": asyncio.Event(), "second": asyncio.Event()}

    def handler(owner):
        async def handle(task):
            overlaps.extend(busy & {task.lane})
            busy.add(task.lane)
            seen[task.lane].append(task.payload)
            at_work[owner].set()
            await asyncio.gather(*(event.wait() for event in at_work.values()))
            busy.discard(task.lane)
            row = {"key": task.payload, "read_at": clock.now(), "value": b""}
            return Outcome(lambda connection: connection.execute(insert(CacheRow), row))

        return handle

    async def feed(lane):
        for number in range(length):
            await queue.add(f"{lane}{number}")

    for owner in at_work:
        await queue.start(owner, size=3, handle=handler(owner))
    await asyncio.gather(*map(feed, lanes))
    await until(lambda: not rows(queue.database, TaskRow))

    assert seen == {lane: [f"{lane}{number}" for number in range(length)] for lane in lanes}
    assert overlaps == []
    assert len(rows(queue.database, CacheRow)) == len(lanes) * length
