"""Ancestry, diffs and three-way merges of commits.

Only exact renames are recognised. Real git runs only to merge a file that both sides changed.
"""

import difflib
import io
import os
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass

from prowbot.simulator.git.objects import Commit, Entry, Objects, Signature, git, load_tree

Edits = dict[str, tuple[Entry | None, Entry | None]]  # by path: the file before, and after


def ancestry(objects: Objects, tip: str) -> list[str]:
    """Return a commit and its ancestors, parents before children."""
    reachable: set[str] = set()
    waiting = [tip]
    while waiting:
        sha = waiting.pop()
        if sha not in reachable:
            reachable.add(sha)
            waiting.extend(objects.commits[sha].parents)

    # Commits are stored in the order of writing, and a commit is always written after its parents.
    return [sha for sha in objects.commits if sha in reachable]


def between(objects: Objects, base: str, head: str) -> list[Commit]:
    """The commits of `base..head`, oldest first."""
    known = set(ancestry(objects, base))
    return [objects.commits[sha] for sha in ancestry(objects, head) if sha not in known]


def merge_base(objects: Objects, left: str, right: str) -> str:
    known = set(ancestry(objects, left))
    return next(sha for sha in reversed(ancestry(objects, right)) if sha in known)


def are_related(objects: Objects, left: str, right: str) -> bool:
    return not set(ancestry(objects, left)).isdisjoint(ancestry(objects, right))


def is_rewrite(objects: Objects, before: str, after: str) -> bool:
    """Whether moving a branch like this takes a force-push."""
    return before not in ancestry(objects, after)


@dataclass(frozen=True)
class Change:
    path: str
    status: str
    sha: str
    additions: int = 0
    deletions: int = 0
    patch: str = ""
    previous_path: str | None = None


def edited_files(objects: Objects, before: str | None, after: str) -> Edits:
    """Return the files that differ between two commits. Pass None as `before` for a root commit."""
    old_tree = objects.commits[before].tree if before else None
    return _compare(objects, old_tree, objects.commits[after].tree, prefix="")


def diff(objects: Objects, before: str, after: str) -> list[Change]:
    edited = edited_files(objects, before, after)
    renames = _renames(edited)
    moved_away = set(renames.values())

    found = []
    for path, (old, new) in sorted(edited.items()):
        if new and path in renames:
            found.append(Change(path, "renamed", new.sha, previous_path=renames[path]))
        elif new:
            found.append(_change(objects, path, "modified" if old else "added", old, new))
        elif path not in moved_away:
            found.append(_change(objects, path, "removed", old, new))
    return found


def _compare(objects: Objects, old_tree: str | None, new_tree: str | None, prefix: str) -> Edits:
    old_entries = objects.trees[old_tree] if old_tree else {}
    new_entries = objects.trees[new_tree] if new_tree else {}

    found: Edits = {}
    for name in old_entries | new_entries:
        old_file, old_subtree = _file_or_subtree(old_entries.get(name))
        new_file, new_subtree = _file_or_subtree(new_entries.get(name))
        if old_file != new_file:
            found[prefix + name] = (old_file, new_file)
        if old_subtree != new_subtree:
            found |= _compare(objects, old_subtree, new_subtree, f"{prefix}{name}/")
    return found


def _file_or_subtree(entry: Entry | None) -> tuple[Entry | None, str | None]:
    if entry and entry.is_directory:
        return None, entry.sha
    return entry, None


def _renames(edited: Edits) -> dict[str, str]:
    """The old path of each added file that has the content of a removed one."""
    removed: defaultdict[Entry, deque[str]] = defaultdict(deque)
    for path, (old, new) in edited.items():
        if old and not new:
            removed[old].append(path)

    renames = {}
    for path, (old, new) in edited.items():
        if new and not old and removed.get(new):
            renames[path] = removed[new].popleft()
    return renames


def _change(objects: Objects, path: str, status: str, old: Entry | None, new: Entry | None) -> Change:
    shown = new or old
    assert shown is not None
    lines = _patch(
        before=objects.content(old) if old else b"",
        after=objects.content(new) if new else b"",
    )
    return Change(
        path,
        status,
        shown.sha,
        additions=sum(line.startswith("+") for line in lines),
        deletions=sum(line.startswith("-") for line in lines),
        patch="".join(lines).removesuffix("\n"),
    )


def _patch(before: bytes, after: bytes) -> list[str]:
    """The hunks of a unified diff. A binary file has none."""
    if b"\0" in before or b"\0" in after:
        return []
    with_file_names = list(difflib.unified_diff(_lines(before), _lines(after)))
    return [line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in with_file_names[2:]]


def _lines(data: bytes) -> list[str]:
    return [line.decode(errors="replace") for line in io.BytesIO(data)]


class Conflict(Exception):
    """Both sides changed the same part of the named files."""


def merge(objects: Objects, base: str, ours: str, theirs: str) -> str:
    """The tree that has both sides' changes since `base`."""
    their_files = {path: new for path, (_, new) in edited_files(objects, base, theirs).items()}
    if their_files.keys() & edited_files(objects, base, ours).keys():
        return _merge_with_git(objects, base, ours, theirs)
    return objects.write_tree(their_files, onto=objects.commits[ours].tree)


def replay(objects: Objects, commits: Iterable[Commit], onto: str, committer: Signature) -> str:
    """Rebase, and return the new tip. As in git, merge commits and changes that are already applied are dropped."""
    for commit in commits:
        if len(commit.parents) == 1:
            tree = merge(objects, commit.parents[0], onto, commit.sha)
            if tree != objects.commits[onto].tree or is_empty(objects, commit):
                onto = objects.write_commit(tree, [onto], commit.message, commit.author, committer)
    return onto


def is_empty(objects: Objects, commit: Commit) -> bool:
    return commit.tree == objects.commits[commit.parents[0]].tree


def _merge_with_git(objects: Objects, base: str, ours: str, theirs: str) -> str:
    # Git before 2.40 has no `--merge-base`, so commit each side's tree directly on the base.
    sides = [objects.commits[sha] for sha in (ours, theirs)]
    children = [objects.write_commit(side.tree, [base], side.message, side.author) for side in sides]
    options = ["--write-tree", "--name-only", "--no-messages", "-z"]
    objects.flush_to_disk()
    result = git("merge-tree", *options, *children, GIT_DIR=str(objects.path.parent))
    if not result.stdout:
        raise RuntimeError(f"git could not merge: {result.stderr!r}")

    tree, *conflicts = os.fsdecode(result.stdout).removesuffix("\0").split("\0")
    if result.returncode:
        raise Conflict(", ".join(conflicts))
    load_tree(objects, tree)
    return tree
