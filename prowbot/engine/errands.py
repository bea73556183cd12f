"""Slow work. A handler starts an errand, a worker does it away from the item's lane, and tells the item the result."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, TypeVar

from sqlalchemy import Connection

from prowbot.config import Config
from prowbot.db.records import R, load_records
from prowbot.engine.queue import NewTask, store
from prowbot.engine.services import Services
from prowbot.engine.work import LookAgain
from prowbot.github import Reader, Writer
from prowbot.model.effects import Effect
from prowbot.model.events import Event
from prowbot.model.items import ItemRef
from prowbot.model.stored import Stored, Tagged, to_json

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Crew:
    """A limit on how many errands run at once. One crew's trouble delays no other, and no command."""

    name: str
    size: int


@dataclass(frozen=True, slots=True)
class Errand(Stored):
    """It runs at least once, so its worker must be safe to repeat."""

    crew: ClassVar[Crew]

    @property
    def lane(self) -> str:
        """A crew does the errands of one lane in order, one at a time."""
        return ""

    def task(self, background: bool = False) -> NewTask:
        return NewTask(self.crew.name, f"{self.crew.name} {self.lane}".strip(), to_json(self), background)


@dataclass(frozen=True, slots=True)
class ItemErrand(Errand):
    """Its item hears if it is delayed or given up."""

    ref: ItemRef


@dataclass(frozen=True, slots=True)
class Start(Effect):
    errand: Errand
    background: bool = False


@dataclass(frozen=True, slots=True)
class Tell(Effect):
    """News for an item, from a worker or from another item. A result should carry what it was worked out from."""

    ref: ItemRef
    event: Event

    def task(self, background: bool = False) -> NewTask:
        return LookAgain(self.ref, news=self.event).task(background)


Tidings = AsyncIterator[Tell]


@dataclass(frozen=True, slots=True)
class ErrandTrouble(Event):
    errand: Tagged[Errand]
    cause: str
    given_up: bool  # it is a dead letter now; otherwise it will be retried


@dataclass(frozen=True, slots=True)
class Workshop:
    """What a worker has. Unlike a handler, it may write to outside systems; but not to an item's records."""

    services: Services

    @property
    def config(self) -> Config:
        return self.services.config

    def reader(self, repo: str) -> Reader:
        return self.services.github.reader(repo)

    def writer(self, repo: str) -> Writer:
        return self.services.github.writer(repo)

    async def tell_now(self, tell: Tell) -> None:
        """For progress. What a worker yields is told only once it has finished."""
        await self.services.database.write(partial(store.enqueue, tasks=[tell.task()], now=self.services.clock.now()))

    async def query(self, read: Callable[[Connection], T]) -> T:
        return await self.services.database.read(read)

    async def records(self, model: type[R], ref: ItemRef) -> list[R]:
        return await self.query(partial(load_records, model=model, ref=ref))
