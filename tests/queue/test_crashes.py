import asyncio
from datetime import timedelta

import pytest
from sqlalchemy import select, update
from structlog.testing import capture_logs

from prowbot.db.tables import DeadLetterRow, TaskRow
from prowbot.queue import Outcome, store
from prowbot.queue.tasks import CRASH_CAUSE, MAX_CRASHES, SUSPECT_CRASHES
from tests.harness.databases import on_both_databases, rows, until

on_postgresql = pytest.mark.parametrize("database_kind", ["postgresql"])


def abandon(queue, most=1):
    """As a process does that claims tasks and dies."""
    with queue.database.transaction() as connection:
        return store.claim(connection, "work", most, "dead", [], queue.clock.now())


@on_both_databases
@pytest.mark.parametrize("successor", ["dead", "another"])
async def test_only_the_task_on_trial_is_blamed_for_a_crash(queue, clock, successor):
    holds = [queue.hold("a1"), queue.hold("b1")]
    await queue.add("a1 b1")
    for _ in range(SUSPECT_CRASHES):
        abandon(queue, most=2)
        clock.advance(store.LEASE)

    await queue.start(successor)
    await until(lambda: queue.started)

    crashes = {row.payload: row.crashes for row in rows(queue.database, TaskRow)}
    [on_trial] = queue.started
    assert (crashes.pop(on_trial), *crashes.values()) == (SUSPECT_CRASHES + 1, SUSPECT_CRASHES)
    for hold in holds:
        hold.release()
    await queue.wait()
    assert rows(queue.database, TaskRow) == rows(queue.database, DeadLetterRow) == []


@pytest.mark.parametrize(("crashes", "told"), [(MAX_CRASHES, [CRASH_CAUSE]), (MAX_CRASHES + 1, [])])
async def test_a_task_that_keeps_killing_its_process_becomes_a_dead_letter(queue, crashes, told):
    causes = []

    async def give_up(task, failure):
        causes.append(failure.cause)
        return Outcome()

    await queue.add("a1")
    abandon(queue)
    await queue.database.write(lambda connection: connection.execute(update(TaskRow).values(crashes=crashes)))
    await queue.add("a2")

    await queue.start("dead", give_up=give_up)
    await queue.wait()

    assert (queue.started, causes) == (["a2"], told)
    assert [(letter.payload, letter.error) for letter in rows(queue.database, DeadLetterRow)] == [("a1", CRASH_CAUSE)]


async def test_a_replica_that_never_has_a_free_slot_still_takes_over(queue, clock, monkeypatch):
    monkeypatch.setattr("prowbot.queue.runner.POLL_SECONDS", 0.01)
    polls, due_pools = [], store.due_pools
    monkeypatch.setattr(store, "due_pools", lambda connection, now: polls.append(now) or due_pools(connection, now))
    busy = queue.hold("b1")
    await queue.add("a1")
    abandon(queue)
    await queue.add("b1")
    await queue.start(size=1)
    await busy.reached()
    clock.advance(store.LEASE + timedelta(seconds=1))
    await queue.add("c1 d1")
    await until(lambda: clock.now() in polls)

    busy.release()
    await queue.wait()

    assert queue.started[:2] == ["b1", "a1"]


@on_postgresql
async def test_a_task_that_is_slow_to_record_does_not_cost_the_others_their_leases(queue, clock):
    await queue.add("a1 b1")
    slow, other = abandon(queue, most=2)
    clock.advance(timedelta(seconds=3))

    with queue.database.transaction() as recording:
        recording.execute(select(TaskRow).where(TaskRow.id == slow.id).with_for_update())
        renewal = queue.database.write(lambda db: store.renew(db, "dead", [slow.id, other.id], clock.now()))
        await asyncio.wait_for(renewal, 20)

    assert {row.id: row.due for row in rows(queue.database, TaskRow)}[other.id] == clock.now() + store.LEASE


@on_postgresql
async def test_after_an_outage_of_the_database_others_get_time_to_renew(queue, clock, postgres, monkeypatch):
    monkeypatch.setattr("prowbot.queue.runner.POLL_SECONDS", 0.01)
    monkeypatch.setattr("prowbot.queue.runner.LEASE_GRACE_SECONDS", 3600)
    await queue.add("a1")
    abandon(queue)
    await queue.start()

    with capture_logs() as log, postgres.stopped():
        await until(lambda: any(line["event"] == "cannot take work from the queue" for line in log))
        clock.advance(store.LEASE)
    await queue.add("b1")
    await queue.wait()

    assert queue.started == ["b1"]
