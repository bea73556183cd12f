"""The services as they are now. A task or a request takes them once, and so sees one version of the config."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import structlog

from prowbot.config import ConfigError
from prowbot.engine.catalog import Catalog
from prowbot.engine.services import Services
from prowbot.formats.problems import Problem

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Reload:
    at: datetime
    errors: tuple[Problem, ...] = ()


class Live:
    def __init__(self, services: Services, catalog: Catalog, config_dir: Path) -> None:
        self.services = services
        self.catalog = catalog
        self.config_dir = config_dir
        self.in_force_since = services.clock.now()
        self.last_reload = Reload(self.in_force_since)
        self.on_new_config: list[Callable[[], Awaitable[None]]] = []
        self._reloading = asyncio.Lock()

    async def reload(self) -> Reload:
        """Reads the config folder again. If it has errors, the last good config stays in force."""
        async with self._reloading:
            try:
                config = await asyncio.to_thread(self.catalog.load_config, self.config_dir)
            except ConfigError as error:
                self.last_reload = Reload(self.services.clock.now(), error.problems)
                log.error("the config has errors, so the last good one stays in force", errors=str(error))
                return self.last_reload

            self.last_reload = Reload(self.services.clock.now())
            if config.version != self.services.config.version:
                self.services = replace(self.services, config=config)
                self.in_force_since = self.last_reload.at
                log.info("a new config is in force", version=config.version, warnings=len(config.warnings))
                for react in self.on_new_config:
                    await react()
            return self.last_reload
