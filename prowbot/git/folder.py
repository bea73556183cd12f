"""A mirror's folder on disk: its lock, its last use and size, and the removal of what a killed git leaves behind."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from prowbot.git.merges import SCRATCH_PREFIX

FETCHED = "refs/fetched"
MAX_REFS = 200
MAX_LOOSE = 2000
MAX_PACKS = 50
LEFTOVERS = (
    "*.lock",
    "gc.pid",
    "refs/**/*.lock",
    "objects/*.lock",
    "objects/info/**/*.lock",
    "objects/pack/*.keep",
    "objects/pack/*tmp*",
)


@dataclass(frozen=True, slots=True, order=True)
class LastUse:
    at: float
    size: int


class MirrorFolder:
    """A mirror's folder. Its methods block, and all but `try_lock` and `last_use` need the lock to be held."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._record = path / "last-use"  # written last and removed first, so it marks a complete mirror

    @contextmanager
    def try_lock(self) -> Iterator[int | None]:
        """Yield the descriptor that holds the lock, or None if it is taken. The shared lock file is never deleted."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self.path.with_suffix(".lock"), "a", opener=partial(os.open, mode=0o600)) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                is_locked = False
            else:
                is_locked = True

            try:
                yield file.fileno() if is_locked else None
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)

    def last_use(self) -> LastUse | None:
        try:
            at, size = self._record.read_text().split()
            return LastUse(float(at), int(size))
        except (OSError, ValueError):
            return None

    def record_use(self, at: datetime) -> None:
        size = sum(Path(parent, name).lstat().st_size for parent, _, names in os.walk(self.path) for name in names)
        draft = self._record.with_suffix(".lock")
        draft.touch(mode=0o600)
        draft.write_text(f"{at.timestamp()} {size}\n")
        draft.replace(self._record)

    def clean(self) -> None:
        """Delete stale lock files and scratch folders, and all but the most recently fetched refs."""
        for pattern in LEFTOVERS:
            for file in self.path.glob(pattern):
                file.unlink()
        for scratch in self.path.glob(f"{SCRATCH_PREFIX}*"):
            shutil.rmtree(scratch)

        refs = sorted(self.path.glob(f"{FETCHED}/*"), key=lambda ref: ref.stat().st_mtime_ns)
        for ref in refs[:-MAX_REFS]:
            ref.unlink()

    def may_need_packing(self) -> bool:
        """Estimate as `git gc --auto` does: from the number of packs, and one of the 256 folders of loose objects."""
        loose, packs = list(self.path.glob("objects/17/*")), list(self.path.glob("objects/pack/*.pack"))
        return len(loose) * 256 > MAX_LOOSE or len(packs) > MAX_PACKS

    def discard(self) -> None:
        self._record.unlink(missing_ok=True)
        if self.path.exists():
            shutil.rmtree(self.path)
