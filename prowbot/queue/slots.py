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

FAIRNESS_PAUSE = 0.1  # seconds to wait after a search of the backlog has found no other tenant's task


@dataclass(frozen=True)
class Pool:
    """A kind of work with a limit of its own, so that slow work cannot crowd out quick work."""

    name: str
    size: int
    handle: Callable[[ClaimedTask], Awaitable[Outcome]]
    give_up: Callable[[ClaimedTask, Failure], Awaitable[Outcome]] | None = None  # reports a new dead letter
    # Returns the tasks to queue when a failed task is postponed.
    delayed: Callable[[ClaimedTask, Failure], Sequence[QueuedTask]] | None = None
    abandon: Callable[[ClaimedTask], Awaitable[Outcome]] | None = None  # replaces `handle` if the repository is gone
    is_slow: bool = False  # its tasks can take hours, so stopping does not wait for them
    is_awaited: bool = False  # stopping waits for its running tasks, however long they take
    is_brief: bool = False  # each task's outcome is only a few rows
    is_strict: bool = False  # never exceed `size`; other pools have spare slots, see `spare_share`


@dataclass(slots=True)
class Slots:
    """One pool's running tasks in this process."""

    pool: Pool
    running: dict[int, tuple[ClaimedTask, asyncio.Task[None]]] = field(default_factory=dict)
    reserved: int = 0  # slots held for claims that are not committed yet
    ended: int = 0  # counts the attempts that have ended
    has_backlog: bool = False  # due tasks may be waiting for a slot
    may_have_expired: bool = False  # a poll has found due work, so the next claim also takes over expired leases
    search_at: float = 0  # when to search the backlog for other tenants' work again

    def tenants_at_their_share(self) -> frozenset[str] | None:
        """Return the tenants that have used their share of this full pool, or None if it has no spare slot left."""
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
    busy_tenants: frozenset[str] | None  # one task of a tenant that is not among these is claimed first
    running: Sequence[int] | None  # ids of the tasks running here; if given, other expired leases are taken over
    is_spare: bool = False  # the pool is full, so no task of `busy_tenants` is claimed at all

    @classmethod
    def reserve(cls, slots: Slots, most: int) -> "Claim":
        slots.reserved += most
        expired, slots.may_have_expired = slots.may_have_expired, False
        is_contested = slots.has_backlog and slots.running and time.monotonic() >= slots.search_at
        busy_tenants = frozenset(task.tenant for task, _ in slots.running.values()) if is_contested else None
        return cls(slots, most, busy_tenants, list(slots.running) if expired else None)

    @classmethod
    def reserve_spare(cls, slots: Slots, busy_tenants: frozenset[str]) -> "Claim":
        slots.reserved += 1
        return cls(slots, 1, busy_tenants, None, is_spare=True)

    def take(self, connection: Connection, owner: str, now: datetime) -> Iterable[ClaimedTask]:
        pool = self.slots.pool.name
        if self.is_spare:
            return store.claim_for_another(connection, pool, owner, self.busy_tenants or (), now, background=True)
        first = []
        if self.busy_tenants:
            first = store.claim_for_another(connection, pool, owner, self.busy_tenants, now, background=False)
        if (most := self.most - len(first)) == 0:
            return first
        if self.running is None:
            return chain(first, store.claim_free(connection, pool, most, owner, now))
        return first + store.claim(connection, pool, most, owner, self.running, now)

    def release(self, tasks: Sequence[ClaimedTask]) -> None:
        slots = self.slots
        slots.reserved -= self.most
        if self.busy_tenants and all(task.tenant in self.busy_tenants for task in tasks) and not slots.pool.is_slow:
            slots.search_at = time.monotonic() + FAIRNESS_PAUSE
