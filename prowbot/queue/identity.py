"""A name for this process's leases that outlives the process.

A restart takes over the name of the process that died, and so resumes its work without waiting for leases to run out.
"""

import itertools
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def lease_owner(directory: Path) -> Iterator[str]:
    """Holds the first name in `directory` that no living process holds."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    for slot in itertools.count():
        lock = FileLock(directory / f"{slot}.lock", blocking=False, mode=0o600)
        try:
            lock.acquire()
        except Timeout:
            continue
        try:
            name = directory / f"{slot}.name"
            if not (name.exists() and name.read_text()):  # a crash or a full disk can leave it empty
                name.touch(mode=0o600)
                name.write_text(uuid.uuid4().hex)
            yield name.read_text()
        finally:
            lock.release()
        return
