from datetime import timedelta

import pytest
from sqlalchemy import text

from prowbot.db.tables import DeadLetterRow, TaskRow
from prowbot.model.errors import Unavailable, Unreadable
from prowbot.queue import Outcome
from prowbot.queue.tasks import MAX_FAILURES
from tests.harness.databases import on_both_databases, rows

pytestmark = on_both_databases


def broken_record(connection):
    connection.execute(text("SELECT * FROM no_such_table"))


def dead(queue):
    return [(letter.payload, letter.error) for letter in rows(queue.database, DeadLetterRow)]


async def test_each_retry_waits_twice_as_long_and_the_lane_waits_with_it(queue):
    queue.script["a1"] = [RuntimeError("oops")] * 3
    await queue.add("a1 a2")
    await queue.start()
    await queue.wait()

    for attempts, backoff in enumerate([500, 1000, 2000], start=1):
        await queue.wait(milliseconds=backoff - 1)
        assert queue.started == ["a1"] * attempts
        await queue.wait(milliseconds=1)

    assert queue.started == ["a1"] * 4 + ["a2"]
    assert dead(queue) == []


async def test_an_outage_never_makes_a_dead_letter_and_is_tried_each_minute(queue):
    queue.script["a1"] = [Unavailable("down")] * 20
    await queue.add("a1")
    await queue.start()

    for _ in range(21):
        await queue.wait(minutes=1)

    assert queue.started == ["a1"] * 21
    assert rows(queue.database, TaskRow) == dead(queue) == []


async def test_a_rate_limit_is_waited_out(queue, clock):
    queue.script["a1"] = [Unavailable("limit", until=clock.now() + timedelta(minutes=30))]
    await queue.add("a1")
    await queue.start()
    await queue.wait()

    await queue.wait(minutes=29)
    assert queue.started == ["a1"]
    await queue.wait(minutes=1)
    assert queue.started == ["a1", "a1"]


async def test_a_task_that_keeps_failing_becomes_a_dead_letter_and_its_lane_goes_on(queue):
    queue.script["a1"] = [RuntimeError("oops")] * 99
    await queue.add("a1 a2")
    await queue.start()

    for _ in range(MAX_FAILURES):
        await queue.wait(minutes=1)

    assert queue.started == ["a1"] * MAX_FAILURES + ["a2"]
    assert dead(queue) == [("a1", "RuntimeError: oops")]


async def test_a_result_that_can_never_be_recorded_is_a_failure_and_not_an_outage(queue):
    queue.script["a1"] = [Outcome(broken_record, tasks=[queue.queued("b1")])] * 99
    await queue.add("a1 a2")
    await queue.start()

    for _ in range(MAX_FAILURES):
        await queue.wait(minutes=1)

    assert queue.started == ["a1"] * MAX_FAILURES + ["a2"]
    assert "no_such_table" in dead(queue)[0][1]


async def test_what_is_unreadable_is_given_up_at_once_whatever_its_cause_quotes(queue):
    queue.script["a1"] = [Unreadable("bad \0 \ud800")]
    await queue.add("a1 a2")
    await queue.start()

    await queue.wait()

    assert queue.started == ["a1", "a2"]
    assert dead(queue) == [("a1", "bad ? ?")]


@pytest.mark.parametrize("fails_in", ["the handler", "its record"])
async def test_a_dead_letter_is_kept_even_if_nobody_can_be_told(queue, fails_in):
    async def give_up(task, failure):
        if fails_in == "the handler":
            raise RuntimeError("no way to tell")
        return Outcome(broken_record)

    queue.script["a1"] = [Unreadable("bad")]
    await queue.add("a1 a2")
    await queue.start(give_up=give_up)

    await queue.wait()

    assert queue.started == ["a1", "a2"]
    assert dead(queue) == [("a1", "bad")]


async def test_an_outage_delays_a_dead_letter_until_someone_can_be_told(queue):
    outages = [Unavailable("down")]

    async def give_up(task, failure):
        if outages:
            raise outages.pop()
        return Outcome(tasks=[queue.queued("told")])

    queue.script["a1"] = [Unreadable("bad")] * 2
    await queue.add("a1")
    await queue.start(give_up=give_up)
    await queue.wait()
    assert dead(queue) == []

    await queue.wait(minutes=1)

    assert queue.started == ["a1", "a1", "told"]
    assert dead(queue) == [("a1", "bad")]
