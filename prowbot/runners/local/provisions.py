"""Gives a run what only prowbot's own runs get, and refuses to if any job could reach the same files."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from prowbot.model.runs import RunExtras
from prowbot.runners.errors import CannotRun
from prowbot.runners.local.options import LocalOptions
from prowbot.runners.local.sandbox import SYSTEM
from prowbot.runners.local.workspace import INPUTS, Workspace, relative_path


def check_privacy(provisions: RunExtras, options: LocalOptions, hidden: Sequence[Path]) -> None:
    open_to_jobs = [*SYSTEM, *options.read_only_paths, *filter(None, [options.secrets_dir])]
    for path in map(Path, (*provisions.secret_files.values(), *provisions.writable)):
        if _overlaps(path, open_to_jobs):
            raise CannotRun(f"Any job could read {path}. Keep it apart from /usr, secrets_dir and read_only_paths.")
    for path in map(Path, provisions.writable):
        if _overlaps(path, hidden):
            raise CannotRun(f"No run may write to {path}. Keep it apart from prowbot's own files.")


def secret_variables(provisions: RunExtras, hide: Callable[[bytes], None]) -> dict[str, str]:
    variables = {}
    for name, path in provisions.secret_files.items():
        try:
            value = Path(path).read_bytes().strip()
        except OSError as error:
            raise CannotRun(f"The file of the variable {name} cannot be read: {error.strerror}.") from None
        if value:
            hide(value)
        variables[name] = os.fsdecode(value)
    return variables


def lay_out(provisions: RunExtras, workspace: Workspace, user: int | None) -> None:
    workspace.on_host(INPUTS).mkdir()
    for name, content in provisions.inputs.items():
        workspace.on_host(INPUTS / relative_path(name, "input")).write_bytes(content)
    for path in map(Path, provisions.writable):
        for folder in [each for each in (*reversed(path.parents), path) if not each.exists()]:
            folder.mkdir(mode=0o700, exist_ok=True)
            if user is not None:
                os.chown(folder, user, user)


def _overlaps(path: Path, others: Sequence[Path]) -> bool:
    real = path.resolve()
    return any(real.is_relative_to(other.resolve()) or other.resolve().is_relative_to(real) for other in others)
