"""One plugin's share of an event. Steps are data, so that those of a failing plugin can wait in the database."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from prowbot.model.events import Origin
from prowbot.model.items import Item
from prowbot.model.stored import Stored, TaggedOrUnknown
from prowbot.queue import Failure

_AWAITS_OPENING = "it waits for the webhook that opened the pull request"


@dataclass(frozen=True, slots=True)
class CommandLine(Stored, tag="engine.command_line"):
    text: str
    received_at: datetime | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Adoption(Stored, tag="engine.adoption"):
    item: Item  # as it was before the event that made it known to us
    revision: int


@dataclass(frozen=True, slots=True)
class Step:
    plugin: str
    origin: Origin
    trigger: TaggedOrUnknown  # a command line, an adoption or an event


@dataclass(frozen=True, slots=True)
class PluginRetry:
    """A plugin's retry for one item, with the steps that wait behind it. With none, only its rules are owed."""

    steps: tuple[Step, ...]
    attempts: int
    failures: int
    retry_at: datetime
    cause: str
    awaits_opening: bool = False
    failed_at: datetime | None = None


class PluginRetries:
    def __init__(self, retries: Mapping[str, PluginRetry], now: datetime) -> None:
        self.waiting = dict(retries)
        for plugin, retry in retries.items():
            if retry.failed_at and now < retry.failed_at:  # the clock has been set back
                self.waiting[plugin] = replace(retry, retry_at=now, failed_at=now)
        self._retrying: dict[str, PluginRetry] = {}

    def resume(self, now: datetime, called_on: Collection[str]) -> list[Step]:
        """Takes up the retries that are due, and those of plugins that have something new to do, as rules now have."""
        for plugin, retry in list(self.waiting.items()):
            if retry.retry_at <= now or plugin in called_on or not retry.steps or retry.awaits_opening:
                self._retrying[plugin] = self.waiting.pop(plugin)
        return [step for retry in self._retrying.values() for step in retry.steps]

    def holds_back(self, step: Step) -> bool:
        if retry := self.waiting.get(step.plugin):
            self.waiting[step.plugin] = replace(retry, steps=(*retry.steps, step))
        return retry is not None

    def await_opening(self, step: Step, until: datetime) -> None:
        """It is tried again at each event, as that may be the one."""
        self.waiting[step.plugin] = PluginRetry(
            (step,), attempts=0, failures=0, retry_at=until, cause=_AWAITS_OPENING, awaits_opening=True
        )

    def failed(self, plugin: str, steps: tuple[Step, ...], error: Exception, now: datetime) -> Failure:
        last = self._retrying.get(plugin)
        if last and last.steps[:1] != steps:  # it got past what it had been stuck on
            last = None
        attempts = last.attempts + 1 if last else 1
        failure = Failure.after(error, attempts=attempts, failures=last.failures if last else 0, now=now)
        if failure.retry_at:
            self.waiting[plugin] = PluginRetry(
                steps, attempts, failure.failures, failure.retry_at, failure.cause, failed_at=now
            )
        return failure
