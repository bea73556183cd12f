"""The on-disk cache of bare mirrors. A damaged mirror is rebuilt, and the least recently used are evicted."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from urllib.parse import quote

from cachetools import LRUCache

from prowbot.git.folder import MAX_LOOSE, MAX_PACKS, LastUse, MirrorFolder
from prowbot.git.merges import TrialCache
from prowbot.git.mirror import Mirror
from prowbot.git.program import Git, uninterrupted
from prowbot.git.remotes import Remote
from prowbot.model.clock import Clock
from prowbot.model.errors import Unavailable

MAX_BYTES = 20 * 2**30
MAX_TRIALS = 256
WAIT_SECONDS = 600.0
POLL_SECONDS = 0.02
PACKING_SECONDS = 1800.0
PACKING = {
    "gc.auto": str(MAX_LOOSE),
    "gc.autoPackLimit": str(MAX_PACKS),
    "gc.autoDetach": "false",
    "gc.pruneExpire": "now",  # safe, because the mirror is locked
    "gc.packRefs": "false",  # a ref's file time shows when it was last fetched
    "repack.writeBitmaps": "false",
}


def mirror_name(repo_id: int, copy: str = "") -> str:
    """Name a mirror by repository id, so that it survives a rename and is not given to the name's next holder."""
    return f"repository-{repo_id}-{copy}" if copy else f"repository-{repo_id}"


class Mirrors:
    def __init__(self, root: Path, clock: Clock, max_bytes: int = MAX_BYTES) -> None:
        self._root = root.absolute()
        self._clock = clock
        self._max_bytes = max_bytes
        self._has_git = False
        self._trials: TrialCache = LRUCache(MAX_TRIALS)  # all jobs of a pull request need the same trial merge

    @asynccontextmanager
    async def open(self, repo: str, remote: Remote) -> AsyncIterator[Mirror]:
        """Lock a mirror against all other tasks and processes, and yield it. The lock is not reentrant."""
        folder = MirrorFolder(self._root / f"{quote(repo.lower(), safe='')}.git")
        asked_at = time.time_ns()
        async with _locked(folder, repo) as lock:
            git = Git(folder.path, lock, is_private=True)
            with _disk_errors_as_outage():
                tips = await self._prepare(folder, git)
            try:
                yield Mirror(git, remote, self._clock, tips, self._trials, asked_at)
            finally:
                with _disk_errors_as_outage():
                    await uninterrupted(asyncio.to_thread(self._close, folder, git.is_damaged))

    async def _prepare(self, folder: MirrorFolder, git: Git) -> set[str]:
        """Create the mirror or clean it up, and return the commits that its refs point to."""
        if not self._has_git:
            await git.check_version()
            self._has_git = True

        if folder.last_use() and (tips := await _clean_up(folder, git)) is not None:
            return tips

        await uninterrupted(asyncio.to_thread(folder.discard))
        git.is_new = True
        await git.read("init", "--quiet", "--bare", "--template=")
        await uninterrupted(asyncio.to_thread(folder.record_use, self._clock.now()))
        return set()

    def _close(self, folder: MirrorFolder, is_damaged: bool) -> None:
        if is_damaged:
            folder.discard()
        else:
            folder.record_use(self._clock.now())
        self._evict()

    def _evict(self) -> None:
        """Delete old mirrors until the cache fits. Open ones are kept, so an oversized repository still works."""
        uses = {folder: folder.last_use() or LastUse(0, 0) for folder in map(MirrorFolder, self._root.glob("*.git"))}
        total = sum(use.size for use in uses.values())
        for folder in sorted(uses, key=uses.__getitem__):
            if total <= self._max_bytes:
                return
            with folder.try_lock() as lock:
                if lock is not None:
                    folder.discard()
                    total -= uses[folder].size


async def _clean_up(folder: MirrorFolder, git: Git) -> set[str] | None:
    """Clean up after earlier users. Return the commits that refs point to, or None if the mirror is damaged."""
    await uninterrupted(asyncio.to_thread(folder.clean))
    tips = await git.run("for-each-ref", "--format=%(if)%(tree)%(then)%(objectname)%(end)")
    if tips.code or tips.errors:
        return None
    if folder.may_need_packing():
        packing = await git.run("gc", "--auto", "--quiet", config=PACKING, seconds=PACKING_SECONDS)
        if packing.code:
            return None
    return set(tips.output.decode().split())


@asynccontextmanager
async def _locked(folder: MirrorFolder, repo: str) -> AsyncIterator[int]:
    deadline = time.monotonic() + WAIT_SECONDS
    while time.monotonic() < deadline:
        with ExitStack() as held:
            with _disk_errors_as_outage():
                lock = held.enter_context(folder.try_lock())
            if lock is not None:
                yield lock
                return
        await asyncio.sleep(POLL_SECONDS)
    raise Unavailable(f"the mirror of {repo} has been in use for over {WAIT_SECONDS:g} s")


@contextmanager
def _disk_errors_as_outage() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"the folder of mirrors cannot be used: {error.strerror}") from error
