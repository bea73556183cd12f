"""The effects that store rows and queue work. Those that write to GitHub are in `model/effects.py`."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from prowbot.db.records import Record
from prowbot.engine.events.queued import Reconcile
from prowbot.engine.state.audit import AuditEntry, AuditResult
from prowbot.engine.tasks.task import Task
from prowbot.model.effects import Effect, Write
from prowbot.model.events import Event
from prowbot.model.items import ItemRef
from prowbot.queue import QueuedTask, Timer

Effects = AsyncIterator[Effect | Iterable[Effect] | AsyncIterator[Any]]  # the last is another `Effects`


async def collect_effects(effects: Effects) -> list[Effect]:
    """Run a handler or a worker to its end. It may yield one effect, several, or another async generator of them."""
    found: list[Effect] = []
    async for each in effects:
        if isinstance(each, AsyncIterator):
            found += await collect_effects(each)
        else:
            found += each if isinstance(each, Iterable) else [each]
    return found


@dataclass(frozen=True, slots=True)
class Save(Effect):
    """Store a row in a plugin's table. A handler's row belongs to its own item; a worker names the item in `ref`."""

    record: Record
    ref: ItemRef | None = None


@dataclass(frozen=True, slots=True)
class Audit(Effect):
    """Add a row to the audit log, for a handler's decision that writes nothing to GitHub."""

    subject: str
    detail: str

    def entry(self) -> AuditEntry:
        """Return the row for the audit log."""
        return AuditEntry(subject=self.subject, outcome=AuditResult.DONE, detail=self.detail)


@dataclass(frozen=True, slots=True)
class StartTask(Effect):
    """Queue a task. A background task goes last, and waits while GitHub's budget is low."""

    task: Task
    background: bool = False

    def queued(self) -> QueuedTask:
        return self.task.queued(self.background)


@dataclass(frozen=True, slots=True)
class Emit(Effect):
    """Send an event to an item's handlers. Put a result's inputs in it, so that handlers can tell if it is stale."""

    ref: ItemRef
    event: Event

    def queued(self, background: bool = False) -> QueuedTask:
        return Reconcile(self.ref, event=self.event).queued(background)


@dataclass(frozen=True, slots=True)
class SetTimer(Effect):
    """Emit an event or start a task at a later time. The timer replaces any waiting timer of the same name.

    All plugins and items share the names, so write one as `f"PLUGIN {ctx.item.ref}"`.
    """

    name: str
    at: datetime
    what: Emit | StartTask

    def timer(self) -> Timer:
        return Timer(self.name, self.at, self.what.queued())


@dataclass(frozen=True, slots=True)
class WriteTo(Effect):
    """Put a write into an item's outbox, from a worker. A handler yields the write itself."""

    ref: ItemRef
    write: Write
