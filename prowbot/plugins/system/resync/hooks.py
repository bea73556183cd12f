"""Finds the webhooks that are ours, as far as GitHub lets us see them, and starts the recovery of each."""

from dataclasses import dataclass
from datetime import timedelta

import structlog
from sqlalchemy import select

from prowbot.api import Config, Effects, Refused, StartTask, Task, TaskContext, Unavailable
from prowbot.db.tables import RepoRow
from prowbot.github.hook_log import APP_HOOK
from prowbot.plugins.system.resync.options import resync_period
from prowbot.plugins.system.resync.recovery import RecoverHook
from prowbot.plugins.system.resync.visits import RESYNCS

EVERY = timedelta(hours=1)
RELIST_HOOKS_AFTER = timedelta(days=1)

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class RecoverDeliveries(Task, tag="resync.recover_deliveries"):
    pool = RESYNCS
    runs_in_shadow = True


def recovery_period(config: Config) -> timedelta | None:
    return EVERY if resync_period(config) else None


async def recover_deliveries(ctx: TaskContext, task: RecoverDeliveries) -> Effects:
    if not resync_period(ctx.config):
        return
    if ctx.services.github.is_app:
        yield StartTask(RecoverHook("", APP_HOOK), background=True)
        return

    known = await ctx.query(lambda connection: connection.scalars(select(RepoRow.name)).all())
    repos = {name.lower() for name in [*known, *ctx.config.scopes] if "/" in name and ctx.config.serves(name)}
    orgs = {scope.partition("/")[0] for scope in ctx.config.scopes}
    covered = set()
    try:
        for scope in [*sorted(orgs), *sorted(repos)]:
            if scope.partition("/")[0] not in covered:
                for hook in await _find_hooks(ctx, scope):
                    covered.add(scope)
                    yield StartTask(RecoverHook(scope, hook), background=True)
    except Unavailable as outage:
        log.info("the search for our webhooks waits for its next turn", cause=str(outage))


async def _find_hooks(ctx: TaskContext, scope: str) -> list[str]:
    url = f"{ctx.services.public_url}/hook"

    async def fetch() -> list[str]:
        try:
            return await ctx.services.github.hooks_to(scope, url)
        except Refused:  # few tokens may list them
            return []

    return await ctx.services.cache.recent(f"hooks {scope} {url}", list[str], fetch, RELIST_HOOKS_AFTER)
