"""Reads into memory the loose objects that real git has written."""

import os
import re
import zlib
from datetime import UTC, datetime

from prowbot.simulator.git.objects import SUBMODULE, Commit, Entry, Objects, Signature

TREE_ROW = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)
SIGNATURE = re.compile(r"^(author|committer) (.*?) ?<(.*)> (\d+)", re.MULTILINE)
PARENT = re.compile(r"^parent (\w+)", re.MULTILINE)


def load_commit(objects: Objects, tip: str) -> None:
    """Load a commit with all that it refers to. Parents go in first, which is the order that `history` relies on."""
    waiting = [tip]
    while waiting:
        sha = waiting.pop()
        if sha in objects.commits:
            continue

        commit = _parse_commit(sha, _read(objects, sha))
        if missing := [parent for parent in commit.parents if parent not in objects.commits]:
            waiting += [sha, *missing]
        else:
            load_tree(objects, commit.tree)
            objects.commits[sha] = commit


def load_tree(objects: Objects, tree: str) -> None:
    if tree in objects.trees:
        return

    rows = TREE_ROW.findall(_read(objects, tree))
    entries = {os.fsdecode(name): Entry(mode.decode(), sha.hex()) for mode, name, sha in rows}
    for entry in entries.values():
        if entry.is_directory:
            load_tree(objects, entry.sha)
        elif entry.mode != SUBMODULE and entry.sha not in objects.blobs:
            objects.blobs[entry.sha] = _read(objects, entry.sha)
    objects.trees[tree] = entries


def _read(objects: Objects, sha: str) -> bytes:
    framed = zlib.decompress((objects.path / sha[:2] / sha[2:]).read_bytes())
    return framed.partition(b"\0")[2]


def _parse_commit(sha: str, data: bytes) -> Commit:
    headers, _, message = data.decode(errors="replace").partition("\n\n")
    people = {
        role: Signature(name, email, datetime.fromtimestamp(int(seconds), UTC))
        for role, name, email, seconds in SIGNATURE.findall(headers)
    }
    return Commit(
        sha=sha,
        tree=headers.split()[1],
        parents=tuple(PARENT.findall(headers)),
        author=people["author"],
        committer=people["committer"],
        message=message.removesuffix("\n"),
    )
