"""One bare repository on disk: its refs, over an object database that it may share."""

import shlex
from pathlib import Path

from prowbot.simulator.git.objects import Objects

DEFAULT_BRANCH = "main"

# Objects and refs must stay loose, because they are also read and written without git.
CONFIG = """\
[core]
    repositoryformatversion = 0
    bare = true
    fsync = none
[receive]
    autogc = false
    unpackLimit = 1000000000
    hideRefs = refs/pull
[uploadpack]
    allowAnySHA1InWant = true
    allowFilter = true
"""


class BareRepo:
    def __init__(self, path: Path, shared: Objects | None = None) -> None:
        self._heads = path / "refs" / "heads"
        self._heads.mkdir(parents=True)
        (path / "HEAD").write_text(f"ref: refs/heads/{DEFAULT_BRANCH}\n")
        (path / "config").write_text(CONFIG)
        if shared:
            (path / "objects").symlink_to(shared.path.resolve())

        self.path = path
        self.objects = shared or Objects(path / "objects")
        self.branches: dict[str, str] = {}

    def set_branch(self, branch: str, sha: str) -> None:
        self.write_ref(f"refs/heads/{branch}", sha)
        self.branches[branch] = sha

    def delete_branch(self, branch: str) -> None:
        del self.branches[branch]
        file = self._heads / branch
        if file.is_file():
            file.unlink()

        # An empty folder would stand in the way of a branch with its name.
        for parent in Path(branch).parents[:-1]:
            folder = self._heads / parent
            if folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()

    def write_ref(self, ref: str, sha: str) -> None:
        """In one step, since a fetch may be reading it."""
        file = self.path / ref
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path / "ref.draft"
        draft.write_text(f"{sha}\n")
        draft.replace(file)

    def branches_on_disk(self) -> dict[str, str]:
        """These differ from `branches` when git has just taken a push."""
        files = sorted(file for file in self._heads.rglob("*") if file.is_file())
        return {file.relative_to(self._heads).as_posix(): file.read_text().strip() for file in files}

    def refuse_pushes(self, reason: str | None) -> None:
        hook = self.path / "hooks" / "pre-receive"
        if reason is None:
            hook.unlink(missing_ok=True)
            return

        hook.parent.mkdir(exist_ok=True)
        hook.write_text(f"#!/bin/sh\nprintf 'error: %s\\n' {shlex.quote(reason)} >&2\nexit 1\n")
        hook.chmod(0o755)
