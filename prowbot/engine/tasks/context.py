"""What a worker is given, and how the effects that it yields become one transaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from http import HTTPStatus
from typing import TypeVar

from sqlalchemy import Connection, select

from prowbot.config import Config
from prowbot.db.records import R, load_records, save_record
from prowbot.db.tables import TaskRow
from prowbot.engine.outbox import outbox
from prowbot.engine.outbox.outbox import PlannedWrite
from prowbot.engine.plugin.effects import Emit, Save, SetTimer, StartTask, WriteTo
from prowbot.engine.repos.rows import Rename
from prowbot.engine.services import Services
from prowbot.engine.shadow.options import is_shadowed
from prowbot.github import Reader, Writer
from prowbot.model.effects import Effect
from prowbot.model.errors import Refused
from prowbot.model.items import ItemRef
from prowbot.queue import ClaimedTask, Outcome, store

T = TypeVar("T")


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

    async def apply_now(self, *effects: Effect) -> None:
        """For progress. What a worker yields takes effect only once it has finished."""
        held = select(TaskRow.tenant).where(TaskRow.id == self.claimed.id, TaskRow.claims == self.claimed.claims)

        def commit(connection: Connection) -> None:
            tenant = connection.scalar(held.with_for_update())
            if tenant is None:
                return  # another process has taken the errand over, and may have got further
            is_renamed = tenant != self.claimed.tenant
            outcome = (
                renamed_outcome(effects, self.claimed, tenant) if is_renamed else outcome_of(effects, self.claimed)
            )
            if outcome.record:
                outcome.record(connection)
            store.enqueue(connection, outcome.tasks, self.now, delivery=self.claimed.delivery)

        await self.services.database.write(commit)

    async def query(self, read: Callable[[Connection], T], indexed: bool = False) -> T:
        return await self.services.database.read(read, indexed)

    async def records(self, model: type[R], ref: ItemRef) -> list[R]:
        return await self.query(partial(load_records, model=model, ref=ref), indexed=True)


def outcome_of(effects: Sequence[Effect], claimed: ClaimedTask) -> Outcome:
    """Turn a worker's effects into what the queue commits when the task ends."""
    tasks, timers, rows, writes = [], [], [], []
    for effect in effects:
        match effect:
            case Emit():
                tasks.append(effect.queued(claimed.background))
            case StartTask():
                tasks.append(effect.queued())
            case SetTimer():
                timers.append(effect.timer())
            case Save(row, ItemRef() as ref):
                rows.append((row, ref))
            case WriteTo(ref, write):
                tasks += outbox.flush_tasks(ref, [write])
                writes.append((write, ref))
            case _:
                raise TypeError(
                    f"a worker has no item of its own, so it cannot yield {type(effect).__name__} without one: "
                    "use Emit, WriteTo or Save(ref=)"
                )

    def record(connection: Connection) -> None:
        for row, ref in rows:
            save_record(connection, row, ref)
        for write, ref in writes:
            outbox.put(connection, ref, [PlannedWrite(write)], claimed.id, may_exist=False)

    return Outcome(record, tasks, timers=timers)


def renamed_outcome(effects: Sequence[Effect], claimed: ClaimedTask, name: str) -> Outcome:
    """Return the outcome of a task whose repository was given this name while the task ran."""
    rename = Rename(claimed.tenant, name)

    def with_new_ref(effect: Effect) -> Effect:
        if isinstance(effect, Save | WriteTo) and effect.ref and effect.ref.repo == rename.old:
            return replace(effect, ref=ItemRef(name, effect.ref.number))
        return effect

    outcome = outcome_of([with_new_ref(effect) for effect in effects], claimed)
    timers = [replace(each, name=rename.in_label(each.name), task=rename.in_task(each.task)) for each in outcome.timers]
    return replace(outcome, tasks=[rename.in_task(each) for each in outcome.tasks], timers=timers)
