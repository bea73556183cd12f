"""Finds and reads the files under `jobs/` in the config folder."""

from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from prowbot.formats.problems import Problem

_FOLDER = "jobs"


def read_job_files(directory: Path) -> tuple[dict[str, bytes], list[Problem]]:
    """The content by path from the config folder, in the order of names, and what went wrong."""
    root = directory / _FOLDER
    if not (root.exists() or root.is_symlink()):
        return {}, []

    files: dict[str, bytes] = {}
    problems = []
    try:
        ignored = _ignored(root / ".prowignore")
        first_named: dict[str, str] = {}
        for path in _walk(root, frozenset()):
            if ignored.match_file(path.relative_to(root)):
                continue
            name = path.relative_to(directory).as_posix()
            if (first := first_named.setdefault(path.name, name)) != name:
                problems.append(Problem(name, None, f"job files need names of their own, and there is also {first}"))
            files[name] = path.read_bytes()
    except OSError as error:
        name = Path(error.filename or root).relative_to(directory).as_posix()
        problems.append(Problem(name, None, f"cannot be read: {error.strerror}"))
    except ValueError as error:
        problems.append(Problem(f"{_FOLDER}/.prowignore", None, f"cannot be read: {error}"))
    return files, problems


def _ignored(path: Path) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(path.read_text(encoding="utf-8-sig").splitlines() if path.exists() else [])


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Follows links, of which a mounted ConfigMap is made, and skips the `..data` folders that they lead to."""
    real = folder.resolve()
    if real in above:
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".."):
            continue
        if path.is_dir():
            yield from _walk(path, above | {real})
        elif path.suffix in (".yaml", ".yml"):
            yield path
