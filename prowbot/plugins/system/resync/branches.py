"""Notices pushes whose webhooks never came, with one conditional request for each base branch."""

import zlib
from collections.abc import Mapping
from datetime import datetime
from functools import partial

from sqlalchemy import Connection, select

from prowbot.api import Config, StartTask, State, TaskContext
from prowbot.db.tables import DeliveryRow, ItemRow
from prowbot.engine.plugin.facts import tip_key
from prowbot.github.webhooks import read_branch_move
from prowbot.plugins.jobs.trigger.branches import FindMissedPushes, has_postsubmits

Tips = dict[str, str | None]


def find_missed_postsubmits(config: Config, repo: str) -> list[StartTask]:
    return [StartTask(FindMissedPushes(repo), background=True)] if has_postsubmits(config, repo) else []


async def _read_tips(ctx: TaskContext, repo: str) -> Tips:
    is_open_pull = (ItemRow.repo == repo, ItemRow.state == State.OPEN.value, ItemRow.base_ref.is_not(None))
    query = select(ItemRow.base_ref).where(*is_open_pull).distinct()
    branches = await ctx.query(lambda connection: connection.scalars(query).all())
    contents = ctx.services.github.reader(repo, background=True).contents
    return {
        branch: await ctx.services.cache.fresh(tip_key(repo, branch), str | None, partial(contents.tip, branch))
        for branch in branches
        if branch
    }


async def _branches_with_missed_pushes(ctx: TaskContext, repo: str, was: Tips, now: Tips, since: datetime) -> list[str]:
    """Return the branches that the last sweep did not read, or whose move since then no webhooks account for."""
    moved = [name for name, tip in now.items() if tip and was.get(name) != tip]
    received = await ctx.query(partial(_received_pushes, repo=repo, since=since)) if moved else {}
    return [name for name in moved if not _connects(received, name, was.get(name), now[name])]


def _received_pushes(connection: Connection, repo: str, since: datetime) -> dict[tuple[str, str | None], str]:
    is_push = (DeliveryRow.received_at >= since, DeliveryRow.repo == repo, DeliveryRow.event == "push")
    moves = (
        read_branch_move(zlib.decompress(body)) for body in connection.scalars(select(DeliveryRow.body).where(*is_push))
    )
    return {(move.branch, move.before): move.after for move in moves if move}


def _connects(pushes: Mapping[tuple[str, str | None], str], branch: str, start: str | None, end: str | None) -> bool:
    for _ in pushes:
        start = pushes.get((branch, start))
        if start == end:
            return True
    return False
