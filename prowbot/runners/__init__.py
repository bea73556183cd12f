"""Where jobs run. Each runner is behind this one interface."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Protocol

from prowbot.model.runs import RunResult, RunSpec

BeforeStart = Callable[[], Awaitable[None]] | None


class CannotRun(Exception):
    """Trying again would not help. Its message becomes a public commit status, so it never holds a secret."""


class Output(Protocol):
    """Where a run's log and artifacts go. It applies the limits on size, and keeps little in memory."""

    def hide(self, secret: bytes) -> None:
        """Masks this value in all that follows."""

    async def log(self, data: bytes) -> None:
        """Adds to the log."""

    async def artifact(self, path: str, chunks: AsyncIterator[bytes]) -> None:
        """Keeps a file, under its path below `$ARTIFACTS`. It may stop reading early."""


class JobRunner(Protocol):
    async def run(
        self, spec: RunSpec, output: Output, abort: asyncio.Event, before_start: BeforeStart = None
    ) -> RunResult:
        """Runs the job to its end, or stops it once `abort` is set, and cleans up.

        Cancellation means that this process is stopping, and Unavailable that something is down. In both cases, as
        after a crash, the same spec comes again with an empty output, to be picked up or started afresh.
        `before_start` is awaited just before each such start, and may prevent it by raising CannotRun.
        """

    async def release(self, spec: RunSpec) -> None:
        """Removes what had to be kept until the run's ending was on record. Safe to repeat."""
