"""Reloads the config once its folder has changed and come to rest."""

import asyncio
import contextlib
from typing import NoReturn

import structlog

from prowbot.config import fingerprint
from prowbot.engine.runtime import Runtime, filled_files

log = structlog.get_logger()

POLL_SECONDS = 1.0
LOOKS = 2  # that must agree
LOOKS_AFTER_A_LOSS = 10  # a file that is gone or empty may be on its way back


class Watcher:
    def __init__(self, runtime: Runtime, loaded: str) -> None:
        """`loaded` is the folder's fingerprint from before the config in force was read."""
        self._runtime = runtime
        self._loaded = self._seen = loaded
        self._agreeing = 0

    async def run(self, asked: asyncio.Event) -> NoReturn:
        """Setting `asked` reloads at once, whether or not a change shows."""
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await asked.wait()
            is_asked = asked.is_set()
            asked.clear()
            try:
                await self.look(is_asked)
            except Exception:
                log.exception("cannot look at the config folder")

    async def look(self, is_asked: bool = False) -> None:
        runtime = self._runtime
        seen = await asyncio.to_thread(fingerprint, runtime.config_dir)
        self._agreeing = self._agreeing + 1 if seen == self._seen else 1
        self._seen = seen
        if is_asked or (seen != self._loaded and await self._is_at_rest()):
            self._loaded = seen
            await runtime.reload()
        else:
            await runtime.catch_up()

    async def _is_at_rest(self) -> bool:
        lost = self._runtime.files - await asyncio.to_thread(filled_files, self._runtime.config_dir)
        return self._agreeing >= (LOOKS_AFTER_A_LOSS if lost else LOOKS)
