"""Finds the merges and closings whose webhooks never came, so that no pick waits for ever."""

from contextlib import suppress
from datetime import timedelta

from sqlalchemy import Connection, exists, select, union

from prowbot.api import Effects, Emit, ItemRef, Refused, State, TaskContext
from prowbot.db.tables import ItemRow
from prowbot.plugins.backports.cherrypicker.backports import LastReport
from prowbot.plugins.backports.cherrypicker.picks import Pick, Stage
from prowbot.plugins.backports.cherrypicker.tasks import CloseMissed, FindMissedCloses

SWEEP_PERIOD = timedelta(hours=1)


async def find_missed_closes(ctx: TaskContext, task: FindMissedCloses) -> Effects:
    for ref in await ctx.query(_pulls_awaiting_merge):
        if "cherrypicker" not in ctx.config.plugins_for(ref.repo):
            continue
        with suppress(Refused):  # one repository that is gone must not end the sweep
            pull = await ctx.services.github.reader(ref.repo, background=True).items.pull(ref.number)
            if pull.state is not State.OPEN:
                yield Emit(ref, CloseMissed())


def _pulls_awaiting_merge(connection: Connection) -> list[ItemRef]:
    """The sources and backports that we believe to be open."""
    sources = select(Pick.repo, Pick.number).where(Pick.stage == Stage.WAITING)
    backports = select(LastReport.repo, LastReport.number).where(LastReport.state == State.OPEN)
    awaited = union(sources, backports).subquery()
    is_item = (ItemRow.repo == awaited.c.repo) & (ItemRow.number == awaited.c.number)
    query = select(awaited).where(exists().where(is_item, ItemRow.state == State.OPEN.value))
    return [ItemRef(*row) for row in connection.execute(query)]
