"""The config, the database and the clients for outside systems, which the engine passes around together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from prowbot.config import Config
from prowbot.db.database import Database
from prowbot.engine.counters import Counters
from prowbot.engine.state.cache import Cache, PayloadCache
from prowbot.git import Mirrors
from prowbot.github import GitHub
from prowbot.model.clock import Clock
from prowbot.runners import JobRunner
from prowbot.trackers import Tracker


@dataclass(frozen=True, slots=True)
class Services:
    """One version of the config, with the services that go with it. A reload makes a new `Services`."""

    config: Config
    database: Database
    github: GitHub
    cache: Cache
    clock: Clock
    mirrors: Mirrors
    runners: Mapping[str, JobRunner]
    public_url: str
    tracker: Tracker | None = None
    webhook_secrets: Callable[[], Sequence[bytes]] = tuple  # the current ones, for signing forwarded webhooks
    is_public: bool = False  # `public_url` was given, and is not merely where this process listens
    counters: Counters = field(default_factory=Counters)
    payloads: PayloadCache = field(default_factory=PayloadCache)
    started_at: datetime | None = None  # when the server started, in whole seconds as on GitHub
