"""Reads a repository's other OWNERS files in the background, so that later pull requests wait for none."""

import asyncio
from dataclasses import dataclass
from functools import partial

from prowbot.api import Context, Effects, Refused, StartTask, Task, TaskContext, WorkerPool, facts
from prowbot.engine.plugin.facts import blob_key
from prowbot.owners import MAX_FILE_BYTES
from prowbot.plugins.review.owners import Blob, index_key, layout_of

# With fewer, the first few pull requests read them all anyway. With more, it would take too much of an hour's budget.
WORTHWHILE = range(20, 1_001)
AT_ONCE = 12


@dataclass(frozen=True, slots=True)
class PrefetchOwners(Task, tag="owners.prefetch_owners"):
    repo: str
    commit: str

    pool = WorkerPool("reading ahead", size=1)
    runs_in_shadow = True


async def read_ahead(ctx: Context) -> list[StartTask]:
    """Once, and again when the cache has dropped what was read."""
    tip = await facts.base_tip(ctx)
    if not tip or await ctx.cache.kept(_done_key(ctx.repo), bool):
        return []
    index = await ctx.cache.kept(index_key(ctx.repo, tip, layout_of(ctx.config, ctx.repo)), dict[str, Blob]) or {}
    return [StartTask(PrefetchOwners(ctx.repo, tip), background=True)] if len(index) in WORTHWHILE else []


async def read_owners(ctx: TaskContext, task: PrefetchOwners) -> Effects:
    cache, repo = ctx.cache, task.repo
    contents = ctx.reader(repo, background=True).contents
    index = await cache.kept(index_key(repo, task.commit, layout_of(ctx.config, repo)), dict[str, Blob]) or {}
    unread = iter({blob.sha for blob in index.values() if blob.size <= MAX_FILE_BYTES})

    async def read_some() -> None:
        for sha in unread:
            await cache.fixed(blob_key(repo, sha), bytes, partial(contents.blob, sha))

    if not await cache.kept(_done_key(repo), bool):
        for outcome in await asyncio.gather(*(read_some() for _ in range(AT_ONCE)), return_exceptions=True):
            if outcome and not isinstance(outcome, Refused):  # whoever needs that file will be told
                raise outcome
        await cache.keep(_done_key(repo), bool, True)
    return
    yield


def _done_key(repo: str) -> str:
    return f"owners read ahead {repo}"
