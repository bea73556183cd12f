"""Starts a sweep of each repository that we serve, on a timer and soon after a start."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import structlog
from sqlalchemy import select

from prowbot.db.tables import RepoRow
from prowbot.engine.tasks.task import Errand, Harmless, Later, Start, Tidings, Workshop
from prowbot.model.errors import Refused, Unavailable
from prowbot.plugins.system.resync.cursors import ALL, Cursor, load_cursor
from prowbot.plugins.system.resync.hooks import RecoverDeliveries
from prowbot.plugins.system.resync.options import period
from prowbot.plugins.system.resync.sweep import SweepRepo
from prowbot.plugins.system.resync.visits import RESYNCS

RECOVER_AFTER = timedelta(seconds=5)  # a proxy may take a moment to send webhooks here again
SWEEP_AFTER = timedelta(seconds=30)  # missed deliveries go first, as they say more and cost less
RELIST_AFTER = timedelta(hours=1)

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class BeginResync(Harmless, Errand, tag="resync.start_resync"):
    crew = RESYNCS


@dataclass(frozen=True, slots=True)
class SweepRepos(Harmless, Errand, tag="resync.sweep_repos"):
    crew = RESYNCS


async def begin(shop: Workshop, errand: BeginResync) -> Tidings:
    if not await shop.query(partial(load_cursor, repo=ALL)):
        yield Cursor(since=shop.now, swept_at=shop.now).kept_for(ALL)
    yield Later("recover after a start", shop.now + RECOVER_AFTER, Start(RecoverDeliveries(), background=True))
    yield Later("resync after a start", shop.now + SWEEP_AFTER, Start(SweepRepos(), background=True))


async def sweep_repos(shop: Workshop, errand: SweepRepos) -> Tidings:
    if not period(shop.config):
        return
    last = await shop.query(partial(load_cursor, repo=ALL))
    since, began = last.since if last else shop.now, shop.now
    heard_from = await shop.query(lambda connection: connection.scalars(select(RepoRow.name)).all())
    repos = {name.lower(): name for name in heard_from}
    is_complete = True
    for scope in sorted(shop.config.scopes):  # an organisation comes before its repositories
        if scope not in repos:
            try:
                repos |= {name.lower(): name for name in await _repositories(shop, scope)}
            except Unavailable as outage:
                log.info("the search for repositories waits for its next turn", scope=scope, cause=str(outage))
                is_complete = False

    # One that has just been moved into a served organisation was not switched on before, whatever the config says.
    for repo in repos.values():
        if shop.config.plugins_for(repo):
            yield Start(SweepRepo(repo, first_since=since - RELIST_AFTER), background=True)
    yield Cursor(since=began if is_complete else since, swept_at=began).kept_for(ALL)


async def _repositories(shop: Workshop, scope: str) -> list[str]:
    async def fetch() -> list[str]:
        try:
            return await shop.services.github.reader(scope, background=True).backlog.repositories()
        except Refused as refusal:
            log.warning("cannot list repositories to resync", scope=scope, cause=str(refusal))
            return []

    return await shop.services.cache.recent(f"repositories {scope}", list[str], fetch, RELIST_AFTER)
