"""Runs the rules of a repository's open pull requests again when the config that applies to it has changed.

The merge queue's sweep also rechecks pull requests after a reload. That sweep is later and covers only the queue's
repositories, but it catches a pull request that another process has judged under the old config in the meantime.
"""

import asyncio
from dataclasses import dataclass
from functools import partial

from prowbot.api import Emit, Handlers, ItemRef, Refused, Task, TaskContext, WorkerPool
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
async def apply_new_config(ctx: TaskContext, task: ApplyNewConfig) -> None:
    for repo in sorted({pull.ref.repo for pull in await ctx.open_pulls()}):
        key, digest = f"config {repo}", await asyncio.to_thread(digest_for, ctx.config, repo)
        if digest != await ctx.cache.kept(key, str) and ctx.config.plugins_for(repo):
            pulls = await _open_pulls(ctx, repo)
            await ctx.apply_now(*(Emit(ref, RunRules()) for ref in pulls))
        await ctx.cache.keep(key, str, digest)


async def _open_pulls(ctx: TaskContext, repo: str) -> list[ItemRef]:
    """Return the stored open pull requests that GitHub still lists. The rules of a deleted one would fail."""
    try:
        listed = {pull.ref.number for pull in await ctx.reader(repo, background=True).recent.open_pulls()}
    except Refused:
        return []
    return [ref for ref in await ctx.query(partial(open_pulls, repo=repo)) if ref.number in listed]
