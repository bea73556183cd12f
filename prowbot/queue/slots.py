"""Tracks how much of each pool this process is running, and chooses which tasks to claim next."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain

from sqlalchemy import Connection

from prowbot.model.fairness import spare_share
from prowbot.queue import store
from prowbot.queue.tasks import ClaimedTask, Failure, Outcome, QueuedTask

FAIRNESS_PAUSE = 0.1  # seconds between searches of a backlog that holds nobody else's work


@dataclass(frozen=True)
class Pool:
    """A kind of work with a limit of its own, so that slow work cannot crowd out quick work."""

    name: str
    size: int
    handle: Callable[[ClaimedTask], Awaitable[Outcome]]
    give_up: Callable[[ClaimedTask, Failure], Awaitable[Outcome]] | None = None  # what else to do with a dead letter
    delayed: Callable[[ClaimedTask, Failure], Sequence[QueuedTask]] | None = None  # what to queue on a retry
    abandon: Callable[[ClaimedTask], Awaitable[Outcome]] | None = None  # for a task whose repository is gone
    is_slow: bool = False  # its tasks can take hours, so stopping does not wait for them
    is_awaited: bool = False  # stopping waits for its running tasks, however long they take
    is_brief: bool = False  # each task's outcome is only a few rows
    is_strict: bool = False  # `size` holds even when other tenants fill it; otherwise see `spare_share`


@dataclass(slots=True)
class Slots:
    """One pool's running tasks in this process."""

    pool: Pool
    running: dict[int, tuple[ClaimedTask, asyncio.Task[None]]] = field(default_factory=dict)
    reserved: int = 0  # for claims that are under way
    ended: int = 0  # counts the attempts that have ended
    has_backlog: bool = False
    may_have_expired: bool = False  # a poll has found due work, so the next claim looks at others' leases too
    search_at: float = 0  # when to search the backlog for other tenants' work again

    def tenants_at_their_share(self) -> frozenset[str] | None:
        """Return the tenants that get no spare slot in this full pool, or None if there is none for anyone."""
        share = 0 if self.pool.is_strict else spare_share(self.pool.size, len(self.running) + self.reserved)
        if not share:
            return None
        running = Counter(task.tenant for task, _ in self.running.values())
        return frozenset(tenant for tenant, count in running.items() if count >= share)


@dataclass(frozen=True, slots=True)
class Claim:
    """A request for up to `most` tasks. `reserve` holds slots for them, `take` leases them, and `release` ends it."""

    slots: Slots
    most: int
    served: frozenset[str] | None  # tenants that have their share; one task of another goes first
    running: Sequence[int] | None  # if given, expired leases are taken over too, except those of these tasks
    is_spare: bool = False  # the pool is full, so it takes nothing of the tenants in `served`

    @classmethod
    def reserve(cls, slots: Slots, most: int) -> "Claim":
        slots.reserved += most
        expired, slots.may_have_expired = slots.may_have_expired, False
        is_contested = slots.has_backlog and slots.running and time.monotonic() >= slots.search_at
        served = frozenset(task.tenant for task, _ in slots.running.values()) if is_contested else None
        return cls(slots, most, served, list(slots.running) if expired else None)

    @classmethod
    def reserve_spare(cls, slots: Slots, served: frozenset[str]) -> "Claim":
        slots.reserved += 1
        return cls(slots, 1, served, None, is_spare=True)

    def take(self, connection: Connection, owner: str, now: datetime) -> Iterable[ClaimedTask]:
        pool = self.slots.pool.name
        if self.is_spare:
            return store.claim_for_another(connection, pool, owner, self.served or (), now, background=True)
        first = []
        if self.served:
            first = store.claim_for_another(connection, pool, owner, self.served, now, background=False)
        if (most := self.most - len(first)) == 0:
            return first
        if self.running is None:
            return chain(first, store.claim_free(connection, pool, most, owner, now))
        return first + store.claim(connection, pool, most, owner, self.running, now)

    def release(self, tasks: Sequence[ClaimedTask]) -> None:
        slots = self.slots
        slots.reserved -= self.most
        if self.served and all(task.tenant in self.served for task in tasks) and not slots.pool.is_slow:
            slots.search_at = time.monotonic() + FAIRNESS_PAUSE
