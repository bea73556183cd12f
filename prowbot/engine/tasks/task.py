"""Slow work. A handler starts an errand, a worker does it away from the item's lane, and tells the item the result."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from http import HTTPStatus
from typing import ClassVar, TypeVar

from sqlalchemy import Connection, select

from prowbot.config import Config
from prowbot.db.records import R, Record, load_records, save_record
from prowbot.db.tables import TaskRow
from prowbot.engine.events.queued import Reconcile
from prowbot.engine.outbox import outbox
from prowbot.engine.outbox.outbox import Planned
from prowbot.engine.repos.rows import Rename
from prowbot.engine.services import Services
from prowbot.engine.shadow.options import is_shadowed
from prowbot.github import Reader, Writer
from prowbot.model.effects import Effect, Write
from prowbot.model.errors import Refused
from prowbot.model.events import Event
from prowbot.model.items import ItemRef
from prowbot.model.stored import Stored, Tagged, to_json
from prowbot.queue import ClaimedTask, Outcome, QueuedTask, Timer, store

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class WorkerPool:
    """A limit on how many errands run at once. One crew's trouble delays no other, and no command."""

    name: str
    size: int | Callable[[Config], int]
    is_slow: bool = False  # a process that is stopping interrupts its errands, rather than wait for them
    is_awaited: bool = False  # but it waits for these once they have begun, however long they take
    has_spare_places: bool = False  # only a slow crew needs to ask for these; see `spare_share`


@dataclass(frozen=True, slots=True)
class Task(Stored):
    """It runs at least once, so its worker must be safe to repeat.

    One that works for a repository names it as `repo`, in a field or a property. Any other is shadowed with `*`.
    """

    pool: ClassVar[WorkerPool]

    @property
    def lane(self) -> str:
        """A crew does the errands of one lane in order, one at a time."""
        return ""

    def given_up(self, cause: str) -> Sequence["Tiding"]:
        """What to do once it has become a dead letter. Where there is no item, nobody else hears of that."""
        return ()

    def in_shadow(self) -> Sequence["Tiding"]:
        """What happens in its place in shadow mode. One that writes nothing outside returns `[Start(self)]`."""
        return ()

    def queued(self, background: bool = False) -> QueuedTask:
        lane = f"{self.pool.name} {self.lane}".strip()
        return QueuedTask(self.pool.name, lane, to_json(self), background, getattr(self, "repo", ""))


@dataclass(frozen=True, slots=True)
class ItemTask(Task):
    """Its item hears if it is delayed or given up."""

    ref: ItemRef

    @property
    def repo(self) -> str:
        return self.ref.repo


class Harmless:
    """For an errand that changes nothing outside our database, and so also runs in shadow. Name it first."""

    __slots__ = ()

    def in_shadow(self) -> Sequence["Tiding"]:
        assert isinstance(self, Task)
        return [StartTask(self)]


@dataclass(frozen=True, slots=True)
class StartTask(Effect):
    task: Task
    background: bool = False


@dataclass(frozen=True, slots=True)
class Emit(Effect):
    """News for an item, from a worker or from another item. A result should carry what it was worked out from."""

    ref: ItemRef
    event: Event

    def queued(self, background: bool = False) -> QueuedTask:
        return Reconcile(self.ref, event=self.event).queued(background)


@dataclass(frozen=True, slots=True)
class Keep:
    """Saves a row that belongs to no item, and so to no lane but the worker's."""

    ref: ItemRef
    record: Record


@dataclass(frozen=True, slots=True)
class WriteTo:
    """Puts a write into the outbox, where there is no item whose handler could."""

    ref: ItemRef
    write: Write


@dataclass(frozen=True, slots=True)
class SetTimer(Effect):
    """It replaces any other of its name that is still waiting."""

    name: str
    at: datetime
    what: Emit | StartTask

    def timer(self) -> Timer:
        queued = self.what.queued() if isinstance(self.what, Emit) else self.what.task.queued(self.what.background)
        return Timer(self.name, self.at, queued)


Tiding = Emit | StartTask | Keep | WriteTo | SetTimer
Tidings = AsyncIterator[Tiding]


def renamed_outcome(tidings: Sequence[Tiding], claimed: ClaimedTask, name: str) -> Outcome:
    """The outcome of an errand whose repository was given this name while it ran."""
    rename = Rename(claimed.tenant, name)

    def with_new_ref(tiding: Tiding) -> Tiding:
        if isinstance(tiding, Keep | WriteTo) and tiding.ref.repo == rename.old:
            return replace(tiding, ref=ItemRef(name, tiding.ref.number))
        return tiding

    outcome = outcome_of([with_new_ref(tiding) for tiding in tidings], claimed)
    timers = [replace(each, name=rename.in_label(each.name), task=rename.in_task(each.task)) for each in outcome.timers]
    return replace(outcome, tasks=[rename.in_task(each) for each in outcome.tasks], timers=timers)


def outcome_of(tidings: Sequence[Tiding], claimed: ClaimedTask) -> Outcome:
    tasks = []
    for tiding in tidings:
        match tiding:
            case Emit():
                tasks.append(tiding.queued(claimed.background))
            case StartTask(task, background):
                tasks.append(task.queued(background))
            case WriteTo(ref, write):
                tasks += outbox.flushes(ref, [write])

    def record(connection: Connection) -> None:
        for tiding in tidings:
            match tiding:
                case Keep(ref, kept):
                    save_record(connection, kept, ref)
                case WriteTo(ref, write):
                    outbox.put(connection, ref, [Planned(write)], claimed.id, may_exist=False)

    return Outcome(record, tasks, timers=[tiding.timer() for tiding in tidings if isinstance(tiding, SetTimer)])


@dataclass(frozen=True, slots=True)
class TaskFailed(Event, tag="engine.task_failed"):
    task: Tagged[Task]
    cause: str
    given_up: bool  # it is a dead letter now; otherwise it will be retried


@dataclass(frozen=True, slots=True)
class TaskContext:
    """What a worker has. Unlike a handler, it may write to outside systems; but not to an item's records."""

    services: Services
    claimed: ClaimedTask
    latest_services: Callable[[], Services] | None = None

    @property
    def now(self) -> datetime:
        return self.services.clock.now()

    @property
    def interruptions(self) -> int:
        """How often a stop or a crash has cut this errand short, as far as can be told."""
        return 0 if self.claimed.error else self.claimed.claims - 1

    @property
    def config(self) -> Config:
        return self.services.config

    @property
    def latest_config(self) -> Config:
        """The config after any reload, for a worker that waits for a long time."""
        return self.latest_services().config if self.latest_services else self.config

    def reader(self, repo: str) -> Reader:
        return self.services.github.reader(repo)

    def writer(self, repo: str) -> Writer:
        if is_shadowed(self.config, repo):
            raise Refused(f"{repo} is in shadow mode, where nothing is written", HTTPStatus.FORBIDDEN)
        return self.services.github.writer(repo)

    async def apply_now(self, *tidings: Tiding) -> None:
        """For progress. What a worker yields takes effect only once it has finished."""
        held = select(TaskRow.tenant).where(TaskRow.id == self.claimed.id, TaskRow.claims == self.claimed.claims)

        def commit(connection: Connection) -> None:
            tenant = connection.scalar(held.with_for_update())
            if tenant is None:
                return  # another process has taken the errand over, and may have got further
            is_renamed = tenant != self.claimed.tenant
            outcome = (
                renamed_outcome(tidings, self.claimed, tenant) if is_renamed else outcome_of(tidings, self.claimed)
            )
            if outcome.record:
                outcome.record(connection)
            store.enqueue(connection, outcome.tasks, self.now, delivery=self.claimed.delivery)

        await self.services.database.write(commit)

    async def query(self, read: Callable[[Connection], T], brief: bool = False) -> T:
        return await self.services.database.read(read, brief)

    async def records(self, model: type[R], ref: ItemRef) -> list[R]:
        return await self.query(partial(load_records, model=model, ref=ref), brief=True)
