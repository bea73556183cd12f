"""Keeps a job to its `max_concurrency`, on all replicas together. Each of its slots is a lane of the queue."""

import asyncio
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection, select

from prowbot.db.tables import TaskRow
from prowbot.engine.errands import Start, Tidings, Workshop
from prowbot.plugins.ci.running import AwaitTurn, DoRun
from prowbot.plugins.ci.runs import stored_run

POLL_SECONDS = 0.5


async def await_turn(shop: Workshop, errand: AwaitTurn) -> Tidings:
    """Only the job's oldest run looks, and its slot is taken before the next one does."""
    while (run := await stored_run(shop, errand.work.spec.id)) and not run.state.is_final:
        if work := await shop.query(partial(_in_free_slot, errand=errand)):
            yield Start(work)
            return
        await asyncio.sleep(POLL_SECONDS)


def _in_free_slot(connection: Connection, errand: AwaitTurn) -> DoRun | None:
    work = errand.work
    heads = select(TaskRow.lane).where(TaskRow.pool == work.crew.name, TaskRow.due.is_not(None))
    taken = set(connection.scalars(heads))
    placed = (replace(work, slot=f"{work.slot} {number}") for number in range(errand.limit))
    return next((each for each in placed if each.task().lane not in taken), None)
