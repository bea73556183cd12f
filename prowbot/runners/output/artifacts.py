"""A run's artifacts. Each is kept whole or not at all."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from prowbot.model.errors import Unavailable
from prowbot.runners.output import junit
from prowbot.runners.output.chunks import CHUNK_BYTES, Attempt
from prowbot.runners.output.masking import Masker, Secrets

MAX_ARTIFACTS = 1_000
MAX_PATH_BYTES = 512
MAX_READ_FACTOR = 4  # a file shows itself too large only once it is read, so reading has a limit too
QUOTED_PATH_LENGTH = 100


class _LeftOut(Exception):
    """Says why."""


class Artifacts:
    def __init__(self, attempt: Attempt, secrets: Secrets, max_bytes: int) -> None:
        self.notes: list[str] = []
        self.failed_tests: tuple[str, ...] = ()
        self._attempt = attempt
        self._secrets = secrets
        self._max_bytes = max_bytes
        self._paths: set[str] = set()
        self._offered = 0
        self._kept_bytes = 0
        self._read_bytes = 0
        self._adding = asyncio.Lock()

    async def add(self, path: str, chunks: AsyncIterator[bytes]) -> None:
        self._offered += 1
        if self._offered == MAX_ARTIFACTS + 1:
            self.notes.append(f"the artifacts after the first {MAX_ARTIFACTS:,} are left out.")
        if self._offered > MAX_ARTIFACTS:
            return

        path = self._secrets.masked(path)
        try:
            async with self._adding:
                await self._keep(self._admit(path), chunks)
        except _LeftOut as reason:
            self.notes.append(f"the artifact {path[:QUOTED_PATH_LENGTH]!r} is left out: {reason}.")

    def _admit(self, path: str) -> str:
        parts = [part for part in path.split("/") if part not in ("", ".")]
        if not parts or ".." in parts or "\0" in path:
            raise _LeftOut("its path does not name a file below $ARTIFACTS")

        path = self._secrets.masked("/".join(parts))
        if len(path.encode()) > MAX_PATH_BYTES:
            raise _LeftOut(f"a path may have {MAX_PATH_BYTES} bytes")
        if path in self._paths:
            raise _LeftOut("another has the same path")
        self._paths.add(path)
        return path

    async def _keep(self, path: str, chunks: AsyncIterator[bytes]) -> None:
        masker = Masker(self._secrets)
        report = bytearray()
        size = sequence = 0
        try:
            async for piece, last in _even_pieces(chunks):
                size += len(piece)
                self._read_bytes += len(piece)
                if self._kept_bytes + size > self._max_bytes or self._read_bytes > MAX_READ_FACTOR * self._max_bytes:
                    raise _LeftOut(f"a run's artifacts may have {self._max_bytes:,} bytes in all")

                sequence += 1
                await self._attempt.put(path, sequence, masker.feed(piece, last))
                if path.lower().endswith(".xml") and size <= junit.MAX_REPORT_BYTES:
                    report += piece
        except _LeftOut:
            await self._attempt.remove(path)
            raise
        except BaseException:
            with suppress(Unavailable):
                await self._attempt.remove(path)
            raise

        self._kept_bytes += size
        if report and len(report) == size and len(self.failed_tests) < junit.MAX_FAILED_TESTS:
            names = await asyncio.to_thread(self._failed_in, bytes(report))
            self.failed_tests = tuple(dict.fromkeys([*self.failed_tests, *names]))[: junit.MAX_FAILED_TESTS]

    def _failed_in(self, report: bytes) -> list[str]:
        """Names are masked once XML's escapes are undone, and before they are cut short."""
        names = (self._secrets.masked(name).strip() for name in junit.failed_cases(report))
        return [" ".join(name[: junit.MAX_NAME_LENGTH].split()) for name in names if name]


async def _even_pieces(chunks: AsyncIterator[bytes]) -> AsyncIterator[tuple[bytes, bool]]:
    """Each with whether it is the last. An empty file has one too."""
    waiting = bytearray()
    async for chunk in chunks:
        waiting += chunk
        while len(waiting) > CHUNK_BYTES:
            yield bytes(waiting[:CHUNK_BYTES]), False
            del waiting[:CHUNK_BYTES]
    yield bytes(waiting), True
