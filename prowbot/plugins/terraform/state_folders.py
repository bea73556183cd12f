"""Finds a repository's folder in `state_dir`, whatever the repository is called today.

A folder keeps the name under which it was first used, as backends and saved plans have absolute paths into it. A file
in it, which run.sh writes, has GitHub's id of the repository.
"""

from collections.abc import Collection
from pathlib import Path

from prowbot.engine.repos.table import StoredRepo
from prowbot.model.repos import is_retired, retired_name

ID_FILE = ".repository-id"
MAX_ID_BYTES = 32


class UnclearState(Exception):
    """The repository's folder cannot be told. The message is for the pull request."""


def state_folder(state_dir: Path, repo: StoredRepo, inherited: Collection[str]) -> Path:
    """Return the folder that has the repository's state, or else a free one. This blocks.

    `inherited` has those of its names that another repository had before it, in lower case.
    """
    names = [name.lower() for name in (repo.name, *(former.name for former in repo.former_names))]
    names = [name for name in dict.fromkeys(names) if not is_retired(name)]
    with_id = [retired_name(name, repo.id) for name in names]
    try:
        owners = {name: _owner(state_dir / name) for name in names + with_id if _is_used(state_dir / name)}
    except OSError as error:
        raise UnclearState(f"`state_dir` cannot be read: {error.strerror}.") from error

    marked = [name for name, owner in owners.items() if owner == str(repo.id)]
    unmarked = [name for name, owner in owners.items() if owner is None and name not in inherited]
    found = marked or unmarked
    if len(found) > 1:
        raise UnclearState(
            f"`state_dir` has several folders for this repository: {', '.join(f'`{name}`' for name in found)}. "
            "An admin can move away those that do not have its state."
        )
    free = [name for name in (names[0], with_id[0]) if name not in owners]
    if not (found or free):
        raise UnclearState(f"`{with_id[0]}/{ID_FILE}` in `state_dir` should have {repo.id}. An admin can correct it.")
    return state_dir / (found or free)[0]


def _is_used(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())


def _owner(folder: Path) -> str | None:
    """Read the id in a folder. A run can write there, so the file may be anything."""
    file = folder / ID_FILE
    if not file.is_file():
        return None
    with file.open("rb") as stream:
        return stream.read(MAX_ID_BYTES).decode(errors="replace").strip() or None
