"""Gathers one event's effects, and works out the fewest writes that carry them out."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from prowbot.db.records import Record
from prowbot.engine.outbox.outbox import MAX_PEOPLE, PEOPLE_CHANNELS, UNTRACKED, LastWrite, PlannedWrite, digest
from prowbot.engine.plugin.effects import Audit, Emit, Save, SetTimer, StartTask
from prowbot.model.effects import Effect, Reply, SetComment, SetMembership, Write
from prowbot.model.events import EventOrder, Origin
from prowbot.model.items import Item
from prowbot.queue import QueuedTask, Timer


@dataclass(frozen=True, slots=True)
class Enqueue(Effect):
    task: QueuedTask


@dataclass(frozen=True, slots=True, kw_only=True)
class StartIfCaughtUp(Effect):
    """Decided in the event's own transaction, so a webhook that was acknowledged before it commits is never passed."""

    before: datetime
    record: Record
    start: StartTask
    because: Audit
    otherwise: Emit


class Plan:
    def __init__(
        self, item: Item, sent: Mapping[str, LastWrite], decided: Mapping[str, EventOrder], joined_late: bool
    ) -> None:
        self.item = item  # as it will be
        self.decided = dict(decided)
        self.records: list[Record] = []
        self.tasks: list[QueuedTask] = []
        self.timers: list[Timer] = []
        self.audits: list[Audit] = []
        self.if_caught_up: StartIfCaughtUp | None = None
        self.replies: list[tuple[str | None, str]] = []
        self.before = item
        self._sent = sent
        self._joined_late = joined_late
        self._writes: dict[str, PlannedWrite] = {}

    def rebase(self, item: Item) -> None:
        """Starts from a fresher item."""
        self.item = self.before = item
        for planned in self._writes.values():
            self.item = planned.write.applied_to(self.item)

    def with_unsent_writes(self, fresh: Item) -> Item:
        """An item that was read just now, with the writes that have yet to reach it."""
        unsent = [row.write for row in self._sent.values() if row.pending and row.write]
        for write in [*unsent, *(planned.write for planned in self._writes.values() if self._changes(planned.write))]:
            fresh = write.applied_to(fresh)
        return fresh

    def add(self, effect: Effect, origin: Origin, commanded: bool = False) -> None:
        match effect:
            case Reply(text, to):
                self.replies.append((to or origin.actor, text))
            case Write() if not commanded:
                if effect.target not in self._writes or self._writes[effect.target].write != effect:
                    self._put(PlannedWrite(effect))
            case Write() if self.decide(effect.target, origin.stamp):
                self._put(PlannedWrite(effect, origin.actor))
            case Write():
                pass  # a later decision about its target has arrived first
            case _:
                self._keep(effect)

    def _keep(self, effect: Effect) -> None:
        match effect:
            case Save(record, ref) if ref in (None, self.item.ref):
                self.records.append(record)
            case StartTask(task, background):
                self.tasks.append(task.queued(background))
            case Emit():
                self.tasks.append(effect.queued())
            case Enqueue(task):
                self.tasks.append(task)
            case SetTimer():
                self.timers.append(effect.timer())
            case Audit():
                self.audits.append(effect)
            case StartIfCaughtUp():
                self.if_caught_up = effect
            case _:
                raise TypeError(f"a handler acts only on its own item, so it cannot yield {effect!r}")

    def decide(self, target: str, stamp: EventOrder) -> bool:
        """Notes a person's decision about a target, unless a later one has arrived first."""
        if self.is_overtaken(target, stamp):
            return False
        self.decided[target] = stamp
        if len(self.decided) > MAX_PEOPLE:
            people = [each for each in self.decided if each.startswith(PEOPLE_CHANNELS)]
            for old in people[:-MAX_PEOPLE]:
                del self.decided[old]
        return True

    def is_overtaken(self, target: str, stamp: EventOrder) -> bool:
        return target in self.decided and stamp.precedes(self.decided[target])

    def writes(self) -> list[PlannedWrite]:
        """A command's labels and people go out whatever we believe, as our belief may be a moment behind."""
        return [
            planned
            for planned in self._writes.values()
            if self._changes(planned.write) or (planned.asked_by and isinstance(planned.write, SetMembership))
        ]

    def requested_writes(self) -> list[PlannedWrite]:
        """All that was asked for, even where nothing changes."""
        return list(self._writes.values())

    def is_visible(self) -> bool:
        return bool(self.replies) or any(self._changes(planned.write) for planned in self._writes.values())

    def shows(self, effect: Effect) -> bool:
        """Return whether people will see this effect: a reply, or a write that changes something on GitHub.

        A write that replaces an unsent one may only restore what GitHub still has, so it does not count.
        """
        if not isinstance(effect, Write):
            return isinstance(effect, Reply)
        planned, last = self._writes.get(effect.target), self._sent.get(effect.target)
        return bool(planned and planned.write == effect) and self._changes(effect) and not (last and last.pending)

    def _put(self, planned: PlannedWrite) -> None:
        self._writes[planned.write.target] = planned
        self.item = planned.write.applied_to(self.item)

    def _changes(self, write: Write) -> bool:
        if isinstance(write, UNTRACKED):
            return True
        if not isinstance(write, SetComment):
            return write.applied_to(self.before) != self.before
        if last := self._sent.get(write.target):
            return last.digest != digest(write)
        return write.body is not None or (self._joined_late and write.takes_over is not None)
