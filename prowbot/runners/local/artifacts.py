"""Stores the regular files that a job left in `$ARTIFACTS`, after all its processes have ended."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncIterator
from pathlib import Path
from typing import BinaryIO

from prowbot.runners import Output
from prowbot.runners.local.process import log_note
from prowbot.runners.output.artifacts import MAX_ARTIFACTS
from prowbot.runners.output.junit import may_be_report

MAX_ENTRIES = 200_000  # how many files, folders and links are examined
CHUNK_BYTES = 2**18


async def store_artifacts(folder: Path, output: Output) -> None:
    files, problems = await asyncio.to_thread(_regular_files, folder)
    reports = [path for path in files if may_be_report(path.name)]
    others = [path for path in files if not may_be_report(path.name)]
    # One over the limit makes the output note that the rest are left out.
    for path in reports + others[: MAX_ARTIFACTS + 1]:
        name = os.fsencode(path.relative_to(folder)).decode(errors="backslashreplace")
        try:
            file = await asyncio.to_thread(open, path, "rb", opener=_open_without_following)
        except OSError as error:
            problems.append(f"The artifact {name} was left out: {error.strerror}.")
            continue
        with file:
            await output.artifact(name, _read_chunks(file))

    for problem in dict.fromkeys(problems):
        await log_note(output, problem)


def _regular_files(top: Path) -> tuple[list[Path], list[str]]:
    """Return the regular files below a folder, and messages about the entries that were skipped."""
    if os.path.realpath(top) != str(top):
        return [], ["No artifacts were kept, since $ARTIFACTS has become a symbolic link."]

    files: list[Path] = []
    problems: list[str] = []
    folders = deque([top])
    seen = 0
    while folders:
        try:
            with os.scandir(folders.popleft()) as entries:
                for entry in entries:
                    seen += 1
                    if seen > MAX_ENTRIES:
                        problems.append(f"The search for JUnit reports gave up after {MAX_ENTRIES:,} entries.")
                        return sorted(files), problems
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(Path(entry))
                    elif entry.is_file(follow_symlinks=False):
                        files.append(Path(entry))
                    else:
                        problems.append("Artifacts that are links or special files were left out.")
        except OSError as error:
            problems.append(f"A folder of artifacts was left out: {error.strerror}.")
    return sorted(files), problems


def _open_without_following(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


async def _read_chunks(file: BinaryIO) -> AsyncIterator[bytes]:
    while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
        yield chunk
