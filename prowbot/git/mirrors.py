"""The cache of bare mirrors: one for each repository, one user at a time, mended on opening and bounded on closing."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from urllib.parse import quote

from cachetools import LRUCache

from prowbot.git.folder import MAX_LOOSE, MAX_PACKS, Folder, Use
from prowbot.git.merges import Trials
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
    "gc.pruneExpire": "now",  # safe, as nobody else is in the mirror
    "gc.packRefs": "false",  # a ref's file tells when it was last asked for
    "repack.writeBitmaps": "false",
}


def mirror_name(repo_id: int, copy: str = "") -> str:
    """Name a mirror by GitHub's id, so that it follows a rename and a namesake gets none of its commits."""
    return f"repository-{repo_id}-{copy}" if copy else f"repository-{repo_id}"


class Mirrors:
    def __init__(self, root: Path, clock: Clock, max_bytes: int = MAX_BYTES) -> None:
        self._root = root.absolute()
        self._clock = clock
        self._max_bytes = max_bytes
        self._has_git = False
        self._trials: Trials = LRUCache(MAX_TRIALS)  # each job of a pull request asks for the same one

    @asynccontextmanager
    async def open(self, repo: str, remote: Remote) -> AsyncIterator[Mirror]:
        """Waits for whoever has this mirror open, in any process. So do not open it again inside the block."""
        folder = Folder(self._root / f"{quote(repo.lower(), safe='')}.git")
        asked_at = time.time_ns()
        async with _locked(folder, repo) as lock:
            git = Git(folder.path, lock, is_private=True)
            with _disk_trouble():
                tips = await self._prepare(folder, git)
            try:
                yield Mirror(git, remote, self._clock, tips, self._trials, asked_at)
            finally:
                with _disk_trouble():
                    await uninterrupted(asyncio.to_thread(self._close, folder, git.is_damaged))

    async def _prepare(self, folder: Folder, git: Git) -> set[str]:
        """Gives the commits that the mirror's refs name."""
        if not self._has_git:
            await git.check_version()
            self._has_git = True

        if folder.last_use() and (tips := await _tidy(folder, git)) is not None:
            return tips

        await uninterrupted(asyncio.to_thread(folder.discard))
        git.is_new = True
        await git.read("init", "--quiet", "--bare", "--template=")
        await uninterrupted(asyncio.to_thread(folder.record_use, self._clock.now()))
        return set()

    def _close(self, folder: Folder, is_damaged: bool) -> None:
        if is_damaged:
            folder.discard()
        else:
            folder.record_use(self._clock.now())
        self._evict()

    def _evict(self) -> None:
        """Spares the mirrors that are open, this one included: a repository larger than the bound still works."""
        uses = {folder: folder.last_use() or Use(0, 0) for folder in map(Folder, self._root.glob("*.git"))}
        total = sum(use.size for use in uses.values())
        for folder in sorted(uses, key=uses.__getitem__):
            if total <= self._max_bytes:
                return
            with folder.try_lock() as lock:
                if lock is not None:
                    folder.discard()
                    total -= uses[folder].size


async def _tidy(folder: Folder, git: Git) -> set[str] | None:
    """Clears up after earlier users, and gives the commits that refs name. None if the mirror is damaged."""
    await uninterrupted(asyncio.to_thread(folder.sweep))
    tips = await git.run("for-each-ref", "--format=%(if)%(tree)%(then)%(objectname)%(end)")
    if tips.code or tips.errors:
        return None
    if folder.may_need_packing():
        packing = await git.run("gc", "--auto", "--quiet", config=PACKING, seconds=PACKING_SECONDS)
        if packing.code:
            return None
    return set(tips.output.decode().split())


@asynccontextmanager
async def _locked(folder: Folder, repo: str) -> AsyncIterator[int]:
    deadline = time.monotonic() + WAIT_SECONDS
    while time.monotonic() < deadline:
        with ExitStack() as held:
            with _disk_trouble():
                lock = held.enter_context(folder.try_lock())
            if lock is not None:
                yield lock
                return
        await asyncio.sleep(POLL_SECONDS)
    raise Unavailable(f"the mirror of {repo} has been in use for over {WAIT_SECONDS:g} s")


@contextmanager
def _disk_trouble() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"the folder of mirrors cannot be used: {error.strerror}") from error
