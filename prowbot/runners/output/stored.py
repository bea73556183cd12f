"""The output of one attempt at a run, as a runner writes it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Self

from prowbot.db.database import Database
from prowbot.model.clock import Clock
from prowbot.model.errors import Unavailable
from prowbot.runners.output.artifacts import Artifacts
from prowbot.runners.output.chunks import Attempt
from prowbot.runners.output.log import Log
from prowbot.runners.output.masking import Secrets

MAX_LOG_BYTES = 64 * 1024 * 1024
MAX_ARTIFACT_BYTES = 256 * 1024 * 1024
FLUSH_SECONDS = 1.0


class StoredOutput:
    """Entering replaces any earlier attempt's output. Leaving completes the log, or raises Unavailable."""

    def __init__(
        self,
        database: Database,
        clock: Clock,
        run_id: str,
        max_log_bytes: int = MAX_LOG_BYTES,
        max_artifact_bytes: int = MAX_ARTIFACT_BYTES,
    ) -> None:
        self._attempt = Attempt(database, clock, run_id)
        self._secrets = Secrets()
        self._log = Log(self._attempt, self._secrets, max_log_bytes)
        self._artifacts = Artifacts(self._attempt, self._secrets, max_artifact_bytes)

    async def __aenter__(self) -> Self:
        await self._attempt.begin()
        self._flusher = asyncio.create_task(self._keep_flushing())
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._flusher.cancel()
        try:
            # Notes come last, since one between two chunks could split a secret and so unmask it.
            await self._log.close(self._artifacts.notes)
        except Unavailable:
            if error is None:
                raise

    @property
    def failed_tests(self) -> tuple[str, ...]:
        """The cases that failed or erred, by the JUnit reports among the artifacts."""
        return self._artifacts.failed_tests

    def hide(self, secret: bytes) -> None:
        self._secrets.add(secret)

    def masked(self, text: str) -> str:
        return self._secrets.masked(text)

    async def log(self, data: bytes) -> None:
        await self._log.add(data)

    async def artifact(self, path: str, chunks: AsyncIterator[bytes]) -> None:
        await self._artifacts.add(path, chunks)

    async def _keep_flushing(self) -> None:
        while True:
            await asyncio.sleep(FLUSH_SECONDS)
            with suppress(Unavailable):  # a short outage need not end the job
                await self._log.flush()
