"""Git's object database. Objects are kept in memory for reading, and written to disk once git needs them."""

import hashlib
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

DIRECTORY = "40000"
FILE = "100644"
SYMLINK = "120000"
SUBMODULE = "160000"


@dataclass(frozen=True)
class Symlink:
    target: str


Content = str | bytes | Symlink
Files = Mapping[str, Content | None]  # by path; None deletes


@dataclass(frozen=True, slots=True)
class Entry:
    mode: str
    sha: str

    @property
    def is_directory(self) -> bool:
        return self.mode == DIRECTORY


@dataclass(frozen=True)
class Signature:
    name: str
    email: str
    at: datetime

    def __str__(self) -> str:
        return f"{self.name} <{self.email}> {int(self.at.timestamp())} +0000"


@dataclass(frozen=True)
class Commit:
    sha: str
    tree: str
    parents: tuple[str, ...]
    author: Signature
    committer: Signature
    message: str


class Objects:
    """Shared by a repository and its forks, as on GitHub."""

    def __init__(self, path: Path) -> None:
        self._unwritten: dict[str, bytes] | None = {}  # None once git has been here
        path.mkdir(parents=True)
        self.path = path
        self.blobs: dict[str, bytes] = {}
        self.trees: dict[str, dict[str, Entry]] = {}
        self.commits: dict[str, Commit] = {}

    def write_blob(self, data: bytes) -> str:
        sha = self._store("blob", data)
        self.blobs[sha] = data
        return sha

    def write_files(self, files: Files, onto: str | None = None) -> str:
        """A tree of these files, laid over the tree `onto`."""
        entries = {path: None if content is None else self._write_file(content) for path, content in files.items()}
        return self.write_tree(entries, onto)

    def write_tree(self, files: Mapping[str, Entry | None], onto: str | None = None) -> str:
        """A tree of these entries by path, laid over the tree `onto`. None deletes."""
        here: dict[str, Entry | None] = dict(self.trees[onto]) if onto else {}
        below: defaultdict[str, dict[str, Entry | None]] = defaultdict(dict)
        for path, entry in files.items():
            name, slash, rest = path.partition("/")
            if slash:
                below[name][rest] = entry
            else:
                here[name] = entry

        for name, inner in below.items():
            old = here.get(name)
            old_tree = old.sha if old and old.is_directory else None
            tree = self.write_tree(inner, old_tree)
            if self.trees[tree]:
                here[name] = Entry(DIRECTORY, tree)
            elif old_tree:
                del here[name]

        return self._write_directory({name: entry for name, entry in here.items() if entry})

    def write_commit(
        self, tree: str, parents: Sequence[str], message: str, author: Signature, committer: Signature | None = None
    ) -> str:
        committer = committer or author
        lines = [f"tree {tree}"]
        lines += [f"parent {parent}" for parent in parents]
        lines += [f"author {author}", f"committer {committer}", "", message, ""]

        sha = self._store("commit", "\n".join(lines).encode())
        self.commits[sha] = Commit(sha, tree, tuple(parents), author, committer, message)
        return sha

    def content(self, entry: Entry) -> bytes:
        """What a file holds. A submodule reads as it does in a diff."""
        if entry.mode == SUBMODULE:
            return f"Subproject commit {entry.sha}\n".encode()
        return self.blobs[entry.sha]

    def walk(self, tree: str, prefix: str = "") -> Iterator[tuple[str, Entry]]:
        """Every file and directory under a tree, by path."""
        for name, entry in self.trees[tree].items():
            yield prefix + name, entry
            if entry.is_directory:
                yield from self.walk(entry.sha, f"{prefix}{name}/")

    def _write_file(self, content: Content) -> Entry:
        if isinstance(content, Symlink):
            return Entry(SYMLINK, self.write_blob(content.target.encode()))
        data = content.encode() if isinstance(content, str) else content
        return Entry(FILE, self.write_blob(data))

    def _write_directory(self, entries: dict[str, Entry]) -> str:
        # Git sorts a directory as if its name ended in a slash.
        names = sorted(entries, key=lambda name: os.fsencode(f"{name}/" if entries[name].is_directory else name))
        ordered = {name: entries[name] for name in names}
        rows = [os.fsencode(f"{entry.mode} {name}\0") + bytes.fromhex(entry.sha) for name, entry in ordered.items()]

        sha = self._store("tree", b"".join(rows))
        self.trees[sha] = ordered
        return sha

    def show_to_git(self) -> None:
        """From now on, every object is on disk."""
        unwritten, self._unwritten = self._unwritten or {}, None
        for sha, framed in unwritten.items():
            self._write(sha, framed)

    def _store(self, kind: str, data: bytes) -> str:
        framed = f"{kind} {len(data)}\0".encode() + data
        sha = hashlib.sha1(framed).hexdigest()
        if self._unwritten is None:
            self._write(sha, framed)
        else:
            self._unwritten[sha] = framed
        return sha

    def _write(self, sha: str, framed: bytes) -> None:
        file = self.path / sha[:2] / sha[2:]
        if not file.exists():
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(zlib.compress(framed, level=1))
