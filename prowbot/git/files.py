"""Lists the files that differ between two commits, in GitHub's terms."""

import asyncio

from prowbot.git.program import Git, shown
from prowbot.model.items import ChangedFile

RENAME_CANDIDATES = 7000  # git's own limit for merges; past it, only files that moved unchanged count as renamed
STATUSES = {"A": "added", "D": "removed", "M": "modified", "R": "renamed", "T": "changed"}


async def changed(git: Git, base: str, head: str) -> tuple[ChangedFile, ...]:
    options = ("-r", "-z", "--raw", "--numstat", "--find-renames", f"-l{RENAME_CANDIDATES}")
    output = await git.read("diff-tree", *options, "--end-of-options", base, head, "--")
    return await asyncio.to_thread(_parse, output)


def _parse(output: bytes) -> tuple[ChangedFile, ...]:
    """Git gives a record for each file, and then the line counts of each in the same order."""
    fields = iter(shown(output).split("\0"))
    records = []
    while (field := next(fields)).startswith(":"):
        *_, old_blob, new_blob, letter = field.split()
        status = STATUSES[letter[0]]
        previous_path = next(fields) if status == "renamed" else None
        records.append((status, previous_path, next(fields), old_blob if status == "removed" else new_blob))

    files = []
    for status, previous_path, path, blob in records:
        additions, deletions = (0 if count == "-" else int(count) for count in field.split("\t")[:2])
        files.append(
            ChangedFile(
                path=path,
                status=status,
                previous_path=previous_path,
                blob=blob,
                additions=additions,
                deletions=deletions,
            )
        )
        if previous_path:
            next(fields), next(fields)  # a rename's counts are followed by both its names
        field = next(fields)
    return tuple(files)
