"""Reads from GitHub what the dashboard's access checks need, such as which repositories are private."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache, partial

import structlog

from prowbot.config import Config
from prowbot.config.starter import PLACEHOLDER
from prowbot.db.tables import RepoRow
from prowbot.engine.repos.renaming import refresh_owner
from prowbot.engine.services import Services
from prowbot.model.clock import Clock
from prowbot.model.errors import Refused, Unavailable, Unreadable
from prowbot.model.repos import is_retired

log = structlog.get_logger()

MAX_WAIT_SECONDS = 2.0
MAX_CONCURRENT = 8
PAUSE_AFTER_OUTAGE = timedelta(minutes=1)
PAUSE_AFTER_REFUSAL = timedelta(minutes=10)

RECHECK = timedelta(hours=1)  # after this, a repository's visibility is read again in the background
OUTDATED = 2 * RECHECK  # after this, a page waits for the read, and hides the repository if it fails
SEARCH_AGAIN = timedelta(minutes=10)  # the least time between searches for a name that GitHub did not have


@dataclass(frozen=True, slots=True)
class Lookup:
    """One read from GitHub, shared by all page requests that need the same `key`."""

    key: str
    read: Callable[[], Awaitable[object]]  # stores its result in the database
    is_urgent: bool  # the request waits for it, as there is no usable stored copy


class Lookups:
    """Runs lookups in the background, so that none delays a page for long. A failed lookup pauses before a retry."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._running: dict[str, tuple[asyncio.Task[None], float]] = {}  # each task, and when pages stop waiting
        self._paused_until: dict[str, datetime] = {}
        self._slots = asyncio.Semaphore(MAX_CONCURRENT)

    async def run(self, lookups: Sequence[Lookup]) -> bool:
        """Start the lookups, and wait briefly for the urgent ones. Return whether any was urgent."""
        now, time = self._clock.now(), asyncio.get_running_loop().time()
        self._paused_until = {key: until for key, until in self._paused_until.items() if until > now}
        for lookup in lookups:
            if lookup.key not in self._running and lookup.key not in self._paused_until:
                self._running[lookup.key] = asyncio.create_task(self._read(lookup)), time + MAX_WAIT_SECONDS

        urgent = dict(self._running[each.key] for each in lookups if each.is_urgent and each.key in self._running)
        if urgent:
            await asyncio.wait(urgent, timeout=max(max(urgent.values()) - time, 0))
        return bool(urgent)

    async def close(self) -> None:
        tasks = [task for task, _ in self._running.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _read(self, lookup: Lookup) -> None:
        try:
            async with self._slots:
                await lookup.read()
        except (Unavailable, Refused, Unreadable) as error:
            log.warning("the dashboard cannot tell who may see what", about=lookup.key, cause=str(error))
            pause = PAUSE_AFTER_OUTAGE if isinstance(error, Unavailable) else PAUSE_AFTER_REFUSAL
            self._paused_until[lookup.key] = self._clock.now() + pause
        finally:
            del self._running[lookup.key]


class VisibilityRefresher:
    """Decides when to ask GitHub which repositories are private. Only page requests trigger a read."""

    def __init__(self) -> None:
        self._refreshed_at: dict[str, datetime] = {}  # by owner

    def due_lookups(self, services: Services, repos: Sequence[RepoRow], asked_for: str) -> list[Lookup]:
        now, config = services.clock.now(), services.config
        urgent: dict[str, bool] = {}
        known = defaultdict(list)
        for repo in repos:
            if is_retired(repo.name):
                continue
            owner = _owner(repo.name)
            known[owner].append(repo.name)
            if repo.checked_at is None or (repo.github_id is None and not self._has_searched(owner, now)):
                urgent[owner] = True
            elif repo.checked_at and now - repo.checked_at > RECHECK:
                urgent[owner] = urgent.get(owner) or now - repo.checked_at > OUTDATED

        named = _named_in(config)
        unknown = named | {asked_for.lower()} if asked_for and config.serves(asked_for) else named
        for owner in map(_owner, unknown - known.keys() - {repo.name.lower() for repo in repos}):
            if not self._has_searched(owner, now):
                is_wanted_now = owner not in self._refreshed_at or owner == _owner(asked_for)
                urgent[owner] = urgent.get(owner) or is_wanted_now
        return [
            Lookup(f"repositories of {owner}", partial(self._refresh, services, owner, known[owner]), is_urgent)
            for owner, is_urgent in urgent.items()
        ]

    def _has_searched(self, owner: str, now: datetime) -> bool:
        return owner in self._refreshed_at and now - self._refreshed_at[owner] <= SEARCH_AGAIN

    async def _refresh(self, services: Services, owner: str, known: list[str]) -> None:
        named = [name for name in _named_in(services.config) if name.startswith(f"{owner}/")]
        await refresh_owner(services, owner, known, named)
        self._refreshed_at[owner] = services.clock.now()


def is_known_public(repo: RepoRow, now: datetime) -> bool:
    is_recent = repo.checked_at is not None and now - repo.checked_at <= OUTDATED
    return is_recent and not repo.private and is_identified(repo)


def is_identified(repo: RepoRow) -> bool:
    """Return whether the stored rows are known to belong to this repository. If not, only operators see them."""
    return repo.github_id is not None and not is_retired(repo.name)


def _owner(repo: str) -> str:
    return repo.partition("/")[0].lower()


@lru_cache(maxsize=1)
def _named_in(config: Config) -> frozenset[str]:
    """Return the organisations and repositories that the config names, in lower case."""
    checkouts = [job.extra_refs[0] for job in config.jobs.periodics if job.extra_refs]
    return (config.scopes - {PLACEHOLDER}) | {checkout.repo.lower() for checkout in checkouts}
