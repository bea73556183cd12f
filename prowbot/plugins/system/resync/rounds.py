"""Starts a sweep of each repository that we serve, on a timer and soon after a start."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import structlog
from sqlalchemy import select

from prowbot.api import Effects, Refused, SetTimer, StartTask, Task, TaskContext, Unavailable
from prowbot.db.tables import RepoRow
from prowbot.plugins.system.resync.cursors import ALL, Cursor, load_cursor
from prowbot.plugins.system.resync.hooks import RecoverDeliveries
from prowbot.plugins.system.resync.options import resync_period
from prowbot.plugins.system.resync.sweep import SweepRepo
from prowbot.plugins.system.resync.visits import RESYNCS

RECOVER_AFTER = timedelta(seconds=5)  # a proxy may take a moment to send webhooks here again
SWEEP_AFTER = timedelta(seconds=30)  # missed deliveries go first, as they say more and cost less
RELIST_AFTER = timedelta(hours=1)

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class StartResync(Task, tag="resync.start_resync"):
    pool = RESYNCS
    runs_in_shadow = True


@dataclass(frozen=True, slots=True)
class SweepRepos(Task, tag="resync.sweep_repos"):
    pool = RESYNCS
    runs_in_shadow = True


async def start_resync(ctx: TaskContext, task: StartResync) -> Effects:
    if not await ctx.query(partial(load_cursor, repo=ALL)):
        yield Cursor(since=ctx.now, swept_at=ctx.now).save_for(ALL)
    yield SetTimer("recover after a start", ctx.now + RECOVER_AFTER, StartTask(RecoverDeliveries(), background=True))
    yield SetTimer("resync after a start", ctx.now + SWEEP_AFTER, StartTask(SweepRepos(), background=True))


async def sweep_repos(ctx: TaskContext, task: SweepRepos) -> Effects:
    if not resync_period(ctx.config):
        return
    last = await ctx.query(partial(load_cursor, repo=ALL))
    since, began = last.since if last else ctx.now, ctx.now
    known = await ctx.query(lambda connection: connection.scalars(select(RepoRow.name)).all())
    repos = {name.lower(): name for name in known}
    is_complete = True
    for scope in sorted(ctx.config.scopes):  # an organisation comes before its repositories
        if scope not in repos:
            try:
                repos |= {name.lower(): name for name in await _repositories(ctx, scope)}
            except Unavailable as outage:
                log.info("the search for repositories waits for its next turn", scope=scope, cause=str(outage))
                is_complete = False

    # One that has just been moved into a served organisation was not switched on before, whatever the config says.
    for repo in repos.values():
        if ctx.config.plugins_for(repo):
            yield StartTask(SweepRepo(repo, first_since=since - RELIST_AFTER), background=True)
    yield Cursor(since=began if is_complete else since, swept_at=began).save_for(ALL)


async def _repositories(ctx: TaskContext, scope: str) -> list[str]:
    async def fetch() -> list[str]:
        try:
            return await ctx.services.github.reader(scope, background=True).backlog.repositories()
        except Refused as refusal:
            log.warning("cannot list repositories to resync", scope=scope, cause=str(refusal))
            return []

    return await ctx.services.cache.recent(f"repositories {scope}", list[str], fetch, RELIST_AFTER)
