"""One bare repository on disk: its refs, over an object database that it may share."""

from pathlib import Path

from prowbot.simulator.git.objects import Objects

DEFAULT_BRANCH = "main"


class BareRepo:
    def __init__(self, path: Path, shared: Objects | None = None) -> None:
        (path / "refs" / "heads").mkdir(parents=True)
        (path / "HEAD").write_text(f"ref: refs/heads/{DEFAULT_BRANCH}\n")
        (path / "config").write_text("[core]\n\trepositoryformatversion = 0\n\tbare = true\n")
        if shared:
            (path / "objects").symlink_to(shared.path.resolve())

        self.path = path
        self.objects = shared or Objects(path / "objects")
        self.branches: dict[str, str] = {}

    def set_branch(self, branch: str, sha: str) -> None:
        self.write_ref(f"refs/heads/{branch}", sha)
        self.branches[branch] = sha

    def write_ref(self, ref: str, sha: str) -> None:
        file = self.path / ref
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{sha}\n")
