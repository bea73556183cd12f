"""What changed between two commits, as GitHub lists it. Only exact renames are recognised."""

import difflib
import io
from collections import defaultdict, deque
from dataclasses import dataclass

from prowbot.simulator.git.objects import Entry, Objects

Edits = dict[str, tuple[Entry | None, Entry | None]]  # by path: the file before, and after


@dataclass(frozen=True)
class Change:
    path: str
    status: str
    sha: str
    additions: int = 0
    deletions: int = 0
    patch: str = ""
    previous_path: str | None = None


def edits(objects: Objects, before: str | None, after: str) -> Edits:
    """The files that differ between two commits. Before a root commit there is None."""
    old_tree = objects.commits[before].tree if before else None
    return _compare(objects, old_tree, objects.commits[after].tree, prefix="")


def changes(objects: Objects, before: str, after: str) -> list[Change]:
    edited = edits(objects, before, after)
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
