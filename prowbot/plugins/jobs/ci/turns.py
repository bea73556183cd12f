"""Keeps a job to its `max_concurrency` and its job queue to its capacity, on all replicas and runners together.

A run that may start gets a lane of its own, whose name says which slot and job queue it occupies.
"""

import asyncio
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection, select

from prowbot.api import Effects, StartTask, TaskContext
from prowbot.db.tables import TaskRow
from prowbot.plugins.jobs.ci.running import RunJob, RunLocally, RunOnKubernetes, WaitForSlot
from prowbot.plugins.jobs.ci.runs import stored_run

POLL_SECONDS = 0.5
_IN_QUEUE = " in queue "


async def await_turn(ctx: TaskContext, task: WaitForSlot) -> Effects:
    """Only the oldest run of the job or the queue looks, and its slot is taken before the next one does."""
    spec = task.work.spec
    while (run := await stored_run(ctx, spec.id)) and not run.state.is_final:
        capacity = ctx.latest_config.jobs.capacity_of(spec.queue) if spec.queue else -1
        if work := await ctx.query(partial(_in_free_slot, task=task, capacity=capacity)):
            yield StartTask(work)
            return
        await asyncio.sleep(POLL_SECONDS)


def _in_free_slot(connection: Connection, task: WaitForSlot, capacity: int) -> RunJob | None:
    work, queue = task.work, task.work.spec.queue
    pools = [RunLocally.pool.name, RunOnKubernetes.pool.name]
    heads = select(TaskRow.pool, TaskRow.lane).where(TaskRow.pool.in_(pools), TaskRow.due.is_not(None))
    occupied = [lane.removeprefix(f"{pool} ").partition(_IN_QUEUE) for pool, lane in connection.execute(heads)]
    if 0 <= capacity <= sum(name == queue for _, _, name in occupied):
        return None

    taken = {slot for slot, _, _ in occupied}
    slots = (f"{work.slot} {number}" for number in range(task.limit)) if task.limit else [work.spec.id]
    for slot in slots:
        if slot not in taken:
            return replace(work, slot=f"{slot}{_IN_QUEUE}{queue}" if queue else slot)
    return None
