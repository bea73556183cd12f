"""One plugin's share of an event. Steps are data, so that those of a failing plugin can wait in the database."""

from dataclasses import dataclass, field
from datetime import datetime

from prowbot.model.events import Origin
from prowbot.model.items import Item
from prowbot.model.stored import Stored, Tagged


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
    trigger: Tagged[Stored]  # a command line, an adoption or an event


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
