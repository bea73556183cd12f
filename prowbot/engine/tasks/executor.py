"""Runs plugins' workers on the queue, and carries what they have to tell into the items' lanes."""

from dataclasses import dataclass, replace
from functools import partial

import structlog

from prowbot.engine.runtime import Live
from prowbot.engine.shadow.options import is_shadowed
from prowbot.engine.shadow.shadowing import instead_of
from prowbot.engine.state.served import record_served
from prowbot.engine.tasks.task import (
    Crew,
    Errand,
    ErrandTrouble,
    ItemErrand,
    Start,
    Tell,
    Workshop,
    outcome_of,
    renamed_outcome,
)
from prowbot.model.stored import from_json
from prowbot.queue import ClaimedTask, Failure, Outcome, Pool, QueuedTask, Runner, Timer, store


@dataclass(frozen=True, slots=True)
class Crews:
    live: Live

    def pools(self) -> list[Pool]:
        return [self._pool(crew) for crew in dict.fromkeys(kind.crew for kind in self.live.catalog.workers)]

    async def follow_config(self, runner: Runner) -> None:
        """Gives the crews their sizes, sets the timers, and starts what plugins do at the start."""
        for pool in self.pools():
            runner.resize(pool.name, pool.size)
        await self.set_timers(starting=True)

    async def set_timers(self, starting: bool = False) -> None:
        """Sets, changes or ends the plugins' timers. Repeating it undoes what a replica with another config did."""
        services = self.live.services
        timers, unwanted = [], []
        for errand, period in (repeat for plugin in self.live.catalog.plugins for repeat in plugin.repeats):
            name = errand.stored_tag
            if every := period(services.config):
                timers.append(Timer(name, services.clock.now() + every, errand.queued(background=True), every))
            else:
                unwanted.append(name)
        for errand_for in (each for plugin in self.live.catalog.plugins for each in plugin.start_errands):
            if starting and (first := errand_for(services.config)):
                name = f"{first.stored_tag} at the start"
                timers.append(Timer(name, services.clock.now(), first.queued(background=True)))
        await services.database.write(lambda db: record_served(db, services.config, services.clock.now()))
        await services.database.write(lambda connection: store.retime(connection, timers, unwanted))

    def _pool(self, crew: Crew) -> Pool:
        size = crew.size if isinstance(crew.size, int) else crew.size(self.live.services.config)
        return Pool(
            crew.name,
            size,
            self._work,
            self._give_up,
            self._delayed,
            self._abandon,
            is_slow=crew.is_slow,
            is_awaited=crew.is_awaited,
            is_strict=crew.is_slow and not crew.has_spare_places,
        )

    async def _work(self, task: ClaimedTask) -> Outcome:
        errand: Errand = from_json(task.payload)
        services = self.live.services
        if is_shadowed(services.config, getattr(errand, "repo", "")) and Start(errand) not in errand.in_shadow():
            return outcome_of(instead_of(errand, task.background), task)
        tidings = self.live.catalog.workers[type(errand)](Workshop(services, task, lambda: self.live.services), errand)
        try:
            results = [tiding async for tiding in tidings]
        except Exception as error:
            plugin = self.live.catalog.employers[type(errand)]
            services.meters.plugin_failed(plugin, error)
            structlog.contextvars.bind_contextvars(plugin=plugin)
            raise

        # A job or an apply must not run again merely because its repository was renamed meanwhile.
        if_renamed = partial(renamed_outcome, results, task) if errand.crew.is_slow else None
        return replace(outcome_of(results, task), if_renamed=if_renamed)

    async def _abandon(self, task: ClaimedTask) -> Outcome:
        errand: Errand = from_json(task.payload)
        return outcome_of(errand.given_up("The repository is gone."), task)

    async def _give_up(self, task: ClaimedTask, failure: Failure) -> Outcome:
        errand: Errand = from_json(task.payload)
        outcome = outcome_of(errand.given_up(failure.public_cause), task)
        return replace(outcome, tasks=[*outcome.tasks, *_tell(task, failure)])

    def _delayed(self, task: ClaimedTask, failure: Failure) -> list[QueuedTask]:
        return [] if task.background or failure.cause == task.error else _tell(task, failure)


def _tell(task: ClaimedTask, failure: Failure) -> list[QueuedTask]:
    errand = from_json(task.payload)
    if not (isinstance(errand, ItemErrand) and errand.ref.number):
        return []
    trouble = ErrandTrouble(errand, failure.public_cause, given_up=failure.retry_at is None)
    return [Tell(errand.ref, trouble).queued(task.background)]
