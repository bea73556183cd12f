"""Runs the rules of a repository's open pull requests again when the config that applies to it has changed."""

import asyncio
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection, select

from prowbot.api import Effects, Emit, Handlers, ItemRef, Refused, State, Task, TaskContext, WorkerPool
from prowbot.db.tables import ItemRow
from prowbot.engine.state.item_state import open_pulls
from prowbot.plugins.system.effective_config import digest_for
from prowbot.plugins.system.resync.items import RunRules

handlers = Handlers()


@dataclass(frozen=True, slots=True)
class ApplyNewConfig(Task, tag="resync.apply_new_config"):
    pool = WorkerPool("reloads", size=1)
    runs_in_shadow = True


handlers.after_start(lambda config: ApplyNewConfig())


@handlers.worker
async def apply_new_config(ctx: TaskContext, task: ApplyNewConfig) -> Effects:
    cache = ctx.cache
    for repo in await ctx.query(_repos_with_open_pulls):
        key, digest = f"config {repo}", await asyncio.to_thread(digest_for, ctx.config, repo)
        if digest != await cache.kept(key, str) and ctx.config.plugins_for(repo):
            pulls = await _open_pulls(ctx, repo)
            await ctx.apply_now(*(Emit(ref, RunRules()) for ref in pulls))
        await cache.keep(key, str, digest)
    return
    yield  # a worker is a generator


async def _open_pulls(ctx: TaskContext, repo: str) -> list[ItemRef]:
    """Return the stored open pull requests that GitHub still lists. The rules of a deleted one would fail."""
    try:
        listed = {pull.ref.number for pull in await ctx.reader(repo, background=True).recent.open_pulls()}
    except Refused:
        return []
    return [ref for ref in await ctx.query(partial(open_pulls, repo=repo)) if ref.number in listed]


def _repos_with_open_pulls(connection: Connection) -> list[str]:
    query = select(ItemRow.repo).where(ItemRow.state == State.OPEN.value, ItemRow.base_ref.is_not(None))
    return list(connection.scalars(query.distinct()))
