"""Cherry-picks a change onto a commit without a checkout, and writes the new commits' messages."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from prowbot.git import commits
from prowbot.git.changes import ChangeSet
from prowbot.git.commits import Commit
from prowbot.git.merges import Merger, merging_into
from prowbot.git.program import Git

MAX_STEPS = 1000  # more commits than this are picked as one

Reword = Callable[[bytes], bytes]


@dataclass(frozen=True, slots=True)
class Picked:
    commit: str


@dataclass(frozen=True, slots=True)
class Empty:
    """The target branch already has the change."""


@dataclass(frozen=True, slots=True)
class Conflict:
    files: tuple[str, ...]
    commit: str  # on top of the target: the whole change, with conflict markers


@dataclass(frozen=True, slots=True)
class _Step:
    tree: str
    author: bytes
    message: bytes


async def pick(git: Git, change: ChangeSet, onto: str, committer: bytes, reword: Reword) -> Picked | Empty | Conflict:
    """Pick commit by commit where that gives the right result, and otherwise as one commit."""
    start = (await commits.read(git, onto)).tree
    async with merging_into(git, onto) as merger:
        whole = await merger.apply([change.base], change.tip, start)
        if whole.is_clean and whole.tree == start:
            return Empty()

        # A linear series is picked as git would. Other commits stay separate only if they add up to the whole change.
        steps = await _one_by_one(merger, change.commits, start) if whole.is_clean or change.is_series else None

    if steps is not None and change.is_series:
        if not steps or steps[-1].tree == start:
            return Empty()
        return Picked(await _commit(git, steps, onto, committer, reword))
    if steps and steps[-1].tree == whole.tree:
        return Picked(await _commit(git, steps, onto, committer, reword))

    commit = await _commit(git, [await _as_one(git, change, whole.tree)], onto, committer, reword)
    return Picked(commit) if whole.is_clean else Conflict(whole.conflicts, commit)


async def _one_by_one(merger: Merger, own: tuple[Commit, ...], tree: str) -> list[_Step] | None:
    """Apply each commit in turn, leaving out empty ones. Return None on a conflict, or if there are too many."""
    if len(own) > MAX_STEPS:
        return None

    steps = []
    for commit in own:
        merged = await merger.apply(commit.parents, commit.sha, tree)
        if not merged.is_clean:
            return None
        if merged.tree != tree:
            steps.append(_Step(merged.tree, commit.authorship, _picked_message(commit)))
        tree = merged.tree
    return steps


async def _as_one(git: Git, change: ChangeSet, tree: str) -> _Step:
    own = change.commits or (await commits.read(git, change.tip),)
    merge = change.merge if change.commits else None
    message = _picked_message(own[0]) if len(own) == 1 and not merge else _combined_message(own, merge)
    return _Step(tree, own[0].authorship, message)


async def _commit(git: Git, steps: list[_Step], parent: str, committer: bytes, reword: Reword) -> str:
    for step in steps:
        parent = await commits.write(git, step.tree, [parent], step.author, committer, reword(step.message))
    return parent


def _picked_message(commit: Commit) -> bytes:
    """Return the message that `git cherry-pick -x` would write."""
    gap = b"" if commit.has_trailers else b"\n"
    return _strip_whitespace(commit.message.removesuffix(b"\n") + b"\n" + gap + _origin_line(commit))


def _combined_message(own: Sequence[Commit], merge: Commit | None) -> bytes:
    """Return the message of one commit that replaces several, and has the author of the first."""
    sources = [merge, *own] if merge else own
    others = dict.fromkeys(commit.author for commit in own if commit.author != own[0].author)
    trailers = [
        *(b"Co-authored-by: %b\n" % author for author in others),
        *map(_origin_line, [merge] if merge else own),
    ]
    return _strip_whitespace(b"\n\n".join([*(commit.message for commit in sources), b"".join(trailers)]))


def _origin_line(commit: Commit) -> bytes:
    return f"(cherry picked from commit {commit.sha})\n".encode()


def _strip_whitespace(message: bytes) -> bytes:
    """Clean a message up like `git commit --cleanup=whitespace`."""
    lines = b"\n".join(line.rstrip(b" \t\r") for line in message.split(b"\n"))
    return re.sub(rb"\n{3,}", b"\n\n", lines).strip(b"\n") + b"\n"
