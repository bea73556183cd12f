"""Three-way merges of commits. Renames are not followed."""

import os
import subprocess
import tempfile
from pathlib import Path

from prowbot.simulator.git.diffs import edits
from prowbot.simulator.git.objects import Entry, Objects


class Conflict(Exception):
    """Both sides changed the same part of the named file."""


def merge(objects: Objects, base: str, ours: str, theirs: str) -> str:
    """The tree that has both sides' changes since `base`."""
    our_edits = edits(objects, base, ours)

    merged: dict[str, Entry | None] = {}
    for path, (original, their_file) in edits(objects, base, theirs).items():
        _, our_file = our_edits.get(path, (original, original))
        if our_file in (original, their_file):
            merged[path] = their_file
        else:
            merged[path] = _merge_file(objects, path, original, our_file, their_file)
    return objects.write_tree(merged, onto=objects.commits[ours].tree)


def _merge_file(objects: Objects, path: str, base: Entry | None, ours: Entry | None, theirs: Entry | None) -> Entry:
    if not (base and ours and theirs):
        raise Conflict(path)

    sides = {"ours": ours, "base": base, "theirs": theirs}
    with tempfile.TemporaryDirectory() as folder:
        for name, entry in sides.items():
            Path(folder, name).write_bytes(objects.blobs[entry.sha])
        result = subprocess.run(
            ["git", "merge-file", "--stdout", *sides], cwd=folder, env={"PATH": os.environ["PATH"]}, capture_output=True
        )

    if result.returncode:
        raise Conflict(path)
    return Entry(ours.mode, objects.write_blob(result.stdout))
