"""Runs plugins' workers on the queue, and carries what they have to tell into the items' lanes."""

from dataclasses import dataclass
from datetime import datetime

from prowbot.engine.catalog import Catalog
from prowbot.engine.errands import Errand, ErrandTrouble, ItemErrand, Tell, Workshop
from prowbot.engine.queue import NewTask, Outcome, Pool, Setback, Task, Timer
from prowbot.engine.services import Services
from prowbot.model.stored import from_json


@dataclass(frozen=True, slots=True)
class Crews:
    services: Services
    catalog: Catalog

    def pools(self) -> list[Pool]:
        crews = dict.fromkeys(kind.crew for kind in self.catalog.workers)
        return [Pool(crew.name, crew.size, self._work, self._give_up, self._delayed) for crew in crews]

    def timers(self, now: datetime) -> list[Timer]:
        timers = []
        for errand, period in (repeat for plugin in self.catalog.plugins for repeat in plugin.repeats):
            every = period(self.services.config)
            timers.append(Timer(type(errand).__name__, now + every, errand.task(background=True), every))
        return timers

    async def _work(self, task: Task) -> Outcome:
        errand: Errand = from_json(task.payload)
        tidings = self.catalog.workers[type(errand)](Workshop(self.services), errand)
        return Outcome(tasks=[tell.task(task.background) async for tell in tidings])

    async def _give_up(self, task: Task, setback: Setback) -> Outcome:
        return Outcome(tasks=_tell(task, setback))

    def _delayed(self, task: Task, setback: Setback) -> list[NewTask]:
        return [] if task.background or setback.cause == task.error else _tell(task, setback)


def _tell(task: Task, setback: Setback) -> list[NewTask]:
    errand = from_json(task.payload)
    if not isinstance(errand, ItemErrand):
        return []
    trouble = ErrandTrouble(errand, setback.public_cause, given_up=setback.retry_at is None)
    return [Tell(errand.ref, trouble).task(task.background)]
