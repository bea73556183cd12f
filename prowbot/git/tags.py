"""Keeps a mirror's tags the same as the remote's."""

import time
from contextlib import suppress

from prowbot.git import remotes
from prowbot.git.program import Git
from prowbot.git.remotes import Remote
from prowbot.model.errors import Unavailable

ALL = "refs/tags/*"


async def fetch(git: Git, remote: Remote, asked_at: int) -> None:
    """Jobs that start together share a fetch: one that began after they asked, in nanoseconds, is fresh enough."""
    record, began = git.folder / "tags-fetched", time.time_ns()
    with suppress(OSError, ValueError):
        if asked_at < int(record.read_text()) < began:
            return
    if not await remotes.fetch(git, remote, {ALL: ALL}, "--prune"):
        raise Unavailable("a tag changed while it was being fetched")
    record.write_text(str(began))


async def commit_of(git: Git, name: str) -> str | None:
    """The commit that a tag's full ref, or the id of an annotated tag, leads to."""
    result = await git.run("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}")
    return None if result.code else result.output.decode().strip()
