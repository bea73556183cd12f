"""Reads paths and OWNERS files from a checkout on disk."""

import os
from pathlib import Path

from prowbot.formats.patterns import Pattern
from prowbot.owners import BUILT_IN_DENYLIST, MAX_FILE_BYTES, Layout, Owners


class BadInput(Exception):
    pass


def denylist(sources: list[str], with_built_in: bool) -> tuple[Pattern, ...]:
    try:
        given = tuple(map(Pattern, sources))
    except ValueError as error:
        raise BadInput(f"--deny: {error}") from None
    return given + BUILT_IN_DENYLIST if with_built_in else given


def path_in(root: Path, name: str) -> str:
    path = Path(os.path.normpath(root / name))
    if root not in path.parents:
        raise BadInput(f"{name!r} is not a file inside {root}")
    return path.relative_to(root).as_posix()


def load(root: Path, layout: Layout, paths: list[str]) -> Owners:
    sources = {}
    for source in layout.sources_for(paths):
        file = root / source
        try:
            if file.is_file() and file.resolve() == file:  # git follows no symlink, and neither does the bot
                with file.open("rb") as stream:
                    sources[source] = stream.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise BadInput(f"cannot read {source}: {error.strerror}") from None
    return Owners.build(sources, layout)


def refuse_directory(root: Path, path: str) -> None:
    """A directory would be judged by its parent's OWNERS, which is right only for a submodule."""
    try:
        if (root / path).is_dir() and not (root / path / ".git").exists():
            raise BadInput(f"{path} is a directory; name a file in it, such as {path}/FILE")
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
