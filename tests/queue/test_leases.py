import asyncio
from datetime import timedelta

import pytest
from sqlalchemy import insert
from structlog.testing import capture_logs

from prowbot.db.tables import CacheRow, DeadLetterRow, TaskRow
from prowbot.queue import Failure, Outcome, store
from prowbot.queue.runner import lease_owner
from tests.harness.databases import on_both_databases, rows, until


def recording(key, clock):
    return Outcome(
        lambda connection: connection.execute(insert(CacheRow).values(key=key, read_at=clock.now(), value=b""))
    )


def recorded(queue):
    return [row.key for row in rows(queue.database, CacheRow)]


def claim(queue, owner):
    with queue.database.transaction() as connection:
        return store.claim(connection, "work", 1, owner, [], queue.clock.now())


@on_both_databases
async def test_a_stalled_owner_is_fenced_out(queue, clock, monkeypatch):
    monkeypatch.setattr("prowbot.queue.runner.RENEW_SECONDS", 3600)
    stalled, successor = queue.hold("a1"), queue.hold("a1")
    stalled.outcome, successor.outcome = recording("stalled", clock), recording("successor", clock)
    await queue.add("a1 a2")
    first = await queue.start("first")
    await stalled.reached()

    clock.advance(store.LEASE)
    await queue.start("second")
    await successor.reached()
    stalled.release()
    await first.idle()
    assert (recorded(queue), queue.started) == ([], ["a1", "a1"])

    successor.release()
    await until(lambda: not rows(queue.database, TaskRow))
    assert (recorded(queue), queue.started) == (["successor"], ["a1", "a1", "a2"])


@on_both_databases
async def test_a_stalled_owner_can_neither_postpone_nor_renew_what_was_taken_over(queue, clock):
    await queue.add("a1")
    [stale] = claim(queue, "first")
    clock.advance(store.LEASE)
    claim(queue, "second")
    taken_over = rows(queue.database, TaskRow)

    clock.advance(timedelta(seconds=1))
    with queue.database.transaction() as connection:
        store.postpone(connection, stale, Failure(RuntimeError(), 1, clock.now()))
        store.renew(connection, "first", [stale.id], clock.now())
        store.release(connection, "first", clock.now())

    assert rows(queue.database, TaskRow) == taken_over


@on_both_databases
async def test_a_living_owner_keeps_long_work(queue, clock, monkeypatch):
    monkeypatch.setattr("prowbot.queue.runner.RENEW_SECONDS", 0.01)
    slow = queue.hold("a1")
    await queue.add("a1")
    await queue.start()
    await slow.reached()

    for _ in range(3):
        clock.advance(store.LEASE - timedelta(seconds=1))
        await until(lambda: rows(queue.database, TaskRow)[0].due == clock.now() + store.LEASE)
        assert claim(queue, "second") == []


@on_both_databases
async def test_a_restart_resumes_its_own_work_at_once_and_others_when_their_lease_ends(queue):
    await queue.add("a1")
    claim(queue, "first")
    await queue.add("b1")
    claim(queue, "second")

    await queue.start("first")
    await queue.wait()
    assert queue.started == ["a1"]

    await queue.wait(seconds=store.LEASE.seconds)
    assert queue.started == ["a1", "b1"]


@on_both_databases
async def test_stopping_works_off_what_is_due(queue):
    busy = queue.hold("a1")
    await queue.add("a1 a2")
    runner = await queue.start()
    await busy.reached()

    stopping = asyncio.create_task(runner.stop(grace=60))
    busy.release()
    await stopping

    assert queue.started == ["a1", "a2"]
    assert rows(queue.database, TaskRow) == []


@on_both_databases
async def test_work_that_outlasts_the_grace_is_handed_back(queue):
    stuck = queue.hold("a1")
    await queue.add("a1")
    runner = await queue.start("first")
    await stuck.reached()

    await runner.stop(grace=0)
    await queue.start("second")
    await queue.wait()

    assert queue.started == ["a1", "a1"]
    assert rows(queue.database, TaskRow) == []


@pytest.mark.parametrize("database_kind", ["postgresql"])
async def test_a_result_outlasts_a_restart_of_postgresql(queue, clock, postgres, monkeypatch):
    monkeypatch.setattr("prowbot.queue.runner.POLL_SECONDS", 0.01)
    busy = queue.hold("a1")
    busy.outcome = recording("result", clock)
    await queue.add("a1 a2")
    await queue.start()
    await busy.reached()

    with capture_logs() as log, postgres.stopped():
        busy.release()
        await until(lambda: any(line["event"] == "cannot record a result yet" for line in log))
    await until(lambda: not rows(queue.database, TaskRow))

    assert queue.started == ["a1", "a2"]
    assert recorded(queue) == ["result"]
    assert rows(queue.database, DeadLetterRow) == []


def test_living_processes_have_names_of_their_own_and_a_successor_inherits_one(tmp_path):
    with lease_owner(tmp_path) as first, lease_owner(tmp_path) as second:
        assert first != second
    with lease_owner(tmp_path) as successor:
        assert successor == first


def test_a_name_that_a_crash_left_empty_is_replaced(tmp_path):
    (tmp_path / "0.name").touch()

    with lease_owner(tmp_path) as name:
        assert name
