"""Runs plugins' workers on the queue, and carries what they have to tell into the items' lanes."""

from dataclasses import dataclass, replace
from datetime import datetime

from prowbot.engine.errands import Crew, Errand, ErrandTrouble, ItemErrand, Start, Tell, Workshop, outcome_of
from prowbot.engine.live import Live
from prowbot.engine.queue import NewTask, Outcome, Pool, Setback, Task, Timer
from prowbot.engine.shadow import is_shadowed
from prowbot.engine.shadowing import instead_of
from prowbot.model.stored import from_json


@dataclass(frozen=True, slots=True)
class Crews:
    live: Live

    def pools(self) -> list[Pool]:
        return [self._pool(crew) for crew in dict.fromkeys(kind.crew for kind in self.live.catalog.workers)]

    def timers(self, now: datetime) -> list[Timer]:
        return [
            Timer(type(errand).__name__, now + every, errand.task(background=True), every)
            for plugin in self.live.catalog.plugins
            for errand, period in plugin.repeats
            if (every := period(self.live.services.config))
        ]

    def _pool(self, crew: Crew) -> Pool:
        size = crew.size if isinstance(crew.size, int) else crew.size(self.live.services.config)
        return Pool(crew.name, size, self._work, self._give_up, self._delayed, crew.is_slow)

    async def _work(self, task: Task) -> Outcome:
        errand: Errand = from_json(task.payload)
        services = self.live.services
        if is_shadowed(services.config, getattr(errand, "repo", "")) and Start(errand) not in errand.in_shadow():
            return outcome_of(instead_of(errand, task.background), task)
        tidings = self.live.catalog.workers[type(errand)](Workshop(services, task), errand)
        return outcome_of([tiding async for tiding in tidings], task)

    async def _give_up(self, task: Task, setback: Setback) -> Outcome:
        errand: Errand = from_json(task.payload)
        outcome = outcome_of(errand.given_up(setback.public_cause), task)
        return replace(outcome, tasks=[*outcome.tasks, *_tell(task, setback)])

    def _delayed(self, task: Task, setback: Setback) -> list[NewTask]:
        return [] if task.background or setback.cause == task.error else _tell(task, setback)


def _tell(task: Task, setback: Setback) -> list[NewTask]:
    errand = from_json(task.payload)
    if not (isinstance(errand, ItemErrand) and errand.ref.number):
        return []
    trouble = ErrandTrouble(errand, setback.public_cause, given_up=setback.retry_at is None)
    return [Tell(errand.ref, trouble).task(task.background)]
