"""Keeps one plugin's trouble from the others: its steps for an item wait, in order, behind its retry."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime

from prowbot.engine.events.steps import Stall, Step
from prowbot.queue import Failure

_AWAITS_OPENING = "it waits for the webhook that opened the pull request"


class Stalls:
    def __init__(self, stalls: Mapping[str, Stall], now: datetime) -> None:
        self.waiting = dict(stalls)
        for plugin, stall in stalls.items():
            if stall.failed_at and now < stall.failed_at:  # the clock has been set back
                self.waiting[plugin] = replace(stall, retry_at=now, failed_at=now)
        self._retrying: dict[str, Stall] = {}

    def resume(self, now: datetime, called_on: Collection[str]) -> list[Step]:
        """Takes up the retries that are due, and those of plugins that have something new to do, as rules now have."""
        for plugin, stall in list(self.waiting.items()):
            if stall.retry_at <= now or plugin in called_on or not stall.steps or stall.awaits_opening:
                self._retrying[plugin] = self.waiting.pop(plugin)
        return [step for stall in self._retrying.values() for step in stall.steps]

    def holds_back(self, step: Step) -> bool:
        if stall := self.waiting.get(step.plugin):
            self.waiting[step.plugin] = replace(stall, steps=(*stall.steps, step))
        return stall is not None

    def await_opening(self, step: Step, until: datetime) -> None:
        """It is tried again at each event, as that may be the one."""
        self.waiting[step.plugin] = Stall(
            (step,), attempts=0, failures=0, retry_at=until, cause=_AWAITS_OPENING, awaits_opening=True
        )

    def failed(self, plugin: str, steps: tuple[Step, ...], error: Exception, now: datetime) -> Failure:
        last = self._retrying.get(plugin)
        if last and last.steps[:1] != steps:  # it got past what it had been stuck on
            last = None
        attempts = last.attempts + 1 if last else 1
        failure = Failure.after(error, attempts=attempts, failures=last.failures if last else 0, now=now)
        if failure.retry_at:
            self.waiting[plugin] = Stall(
                steps, attempts, failure.failures, failure.retry_at, failure.cause, failed_at=now
            )
        return failure
