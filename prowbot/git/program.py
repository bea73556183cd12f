"""Runs the `git` program on one repository, with a time limit and without the user's or the system's config."""

import asyncio
import os
import re
import signal
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from subprocess import PIPE
from typing import TypeVar

from prowbot.model.errors import Refused, Unavailable

T = TypeVar("T")

OLDEST_VERSION = (2, 38)  # the first with `merge-tree --write-tree`
LOCAL_SECONDS = 120.0
REASON_LENGTH = 500

INHERITED = re.compile(
    r"PATH|TMPDIR|(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|CURL_CA_BUNDLE|GIT_(PROXY_)?SSL_CA(INFO|PATH)"
)
ENVIRONMENT = {
    "HOME": os.devnull,  # no .netrc and no global attributes
    "LC_ALL": "C",  # git's messages are parsed
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ALLOW_PROTOCOL": "https:http:file",
    "GIT_DEFAULT_REF_FORMAT": "files",
    "GIT_DEFAULT_HASH": "sha1",
}
CONFIG = {"core.hooksPath": os.devnull, "maintenance.auto": "false", "gc.auto": "0"}
OUT_OF_RESOURCES = re.compile(r"No space left|quota exceeded|Out of memory|Cannot allocate|Too many open files")


def as_text(raw: bytes) -> str:
    return raw.decode(errors="replace")


async def uninterrupted(work: Awaitable[T]) -> T:
    """Await `work`, and delay any cancellation until it ends, so that nothing runs on after a lock is released."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    finally:
        if not task.done():
            await uninterrupted(asyncio.wait([task]))


@dataclass(frozen=True, slots=True)
class Result:
    code: int
    output: bytes
    errors: str


class Git:
    """Runs git commands in one locked repository."""

    def __init__(self, folder: Path, lock: int, is_private: bool = False) -> None:
        self.folder = folder
        self.is_new = False
        self.is_damaged = False
        self.merge_bases: dict[tuple[str, str], str | None] = {}  # a cache for `commits.merge_base`
        self._lock = lock
        self._umask = 0o077 if is_private else -1  # a job's checkout has the usual modes, inside a private folder

    async def read(self, *arguments: str, stdin: bytes = b"") -> bytes:
        """Run a command that should succeed, and return its output."""
        result = await self.run(*arguments, stdin=stdin)
        if result.code:
            raise self.failure(result.errors)
        return result.output

    async def words(self, *arguments: str, stdin: bytes = b"") -> list[str]:
        return as_text(await self.read(*arguments, stdin=stdin)).split()

    async def run(
        self,
        *arguments: str,
        stdin: bytes = b"",
        config: Mapping[str, str] | None = None,
        work_tree: Path | None = None,
        seconds: float | None = None,
    ) -> Result:
        """Run a command and return its result, whatever its exit code. Raise Unavailable on a timeout or a signal."""
        seconds = seconds or LOCAL_SECONDS
        environment = _environment(CONFIG | dict(config or {})) | {"GIT_DIR": str(self.folder)}
        if work_tree:
            environment["GIT_WORK_TREE"] = str(work_tree)

        # The child inherits the lock: if prowbot is killed, the mirror stays locked until git has exited too.
        start = asyncio.ensure_future(
            asyncio.create_subprocess_exec(
                "git",
                *arguments,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                cwd=work_tree or self.folder.parent,
                env=environment,
                pass_fds=[self._lock],
                start_new_session=True,
                umask=self._umask,
            )
        )
        communication = asyncio.ensure_future(_communicate(start, stdin))
        try:
            async with asyncio.timeout(seconds):
                result = await asyncio.shield(communication)
        except TimeoutError:
            raise Unavailable(f"git {arguments[0]} did not finish in {seconds:g} s") from None
        except FileNotFoundError:
            raise _unusable("it is not installed") from None
        finally:
            if not communication.done():
                await uninterrupted(_kill(start, communication))

        if result.code < 0:
            raise Unavailable(f"git {arguments[0]} was ended by signal {-result.code}")
        return result

    def failure(self, errors: str) -> Exception:
        """Return the error for a command that should have succeeded, and mark the mirror for rebuilding.

        The work is retried on a fresh mirror. If the mirror was fresh already, the error is permanent.
        """
        reason = " ".join(errors.replace(str(self.folder), "mirror").split())[:REASON_LENGTH]
        if OUT_OF_RESOURCES.search(errors):
            return Unavailable(f"git failed: {reason}")

        self.is_damaged = True
        if self.is_new:
            return Refused(f"git failed: {reason}", HTTPStatus.INTERNAL_SERVER_ERROR)
        return Unavailable(f"the mirror is damaged and will be rebuilt: {reason}")

    async def check_version(self) -> None:
        version = as_text((await self.run("version")).output).strip()
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_VERSION:
            raise _unusable(f"this is {version}")


def _unusable(cause: str) -> Refused:
    oldest = ".".join(map(str, OLDEST_VERSION))
    return Refused(f"prowbot needs git {oldest} or newer on its PATH, and {cause}", HTTPStatus.NOT_IMPLEMENTED)


def _environment(config: Mapping[str, str]) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if INHERITED.fullmatch(name)} | ENVIRONMENT
    variables["GIT_CONFIG_COUNT"] = str(len(config))
    for index, (key, value) in enumerate(config.items()):
        variables[f"GIT_CONFIG_KEY_{index}"] = key
        variables[f"GIT_CONFIG_VALUE_{index}"] = value
    return variables


async def _communicate(start: Awaitable[asyncio.subprocess.Process], stdin: bytes) -> Result:
    process = await start
    assert process.stdin
    if not stdin:
        process.stdin.close()
    output, errors = await process.communicate(stdin)
    return Result(await process.wait(), output, as_text(errors))


async def _kill(start: Awaitable[asyncio.subprocess.Process], communication: Awaitable[Result]) -> None:
    """Kill git's whole process group, which includes its transport helpers."""
    with suppress(OSError):
        os.killpg((await start).pid, signal.SIGKILL)
    with suppress(OSError):
        await communication
