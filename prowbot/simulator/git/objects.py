"""Bare repositories and their object database. Objects live in memory, and go to disk once git needs them."""

import hashlib
import os
import re
import shlex
import subprocess
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

DIRECTORY = "40000"
FILE = "100644"
SYMLINK = "120000"
SUBMODULE = "160000"

TREE_ROW = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)
SIGNATURE = re.compile(r"^(author|committer) (.*?) ?<(.*)> (\d+)", re.MULTILINE)
PARENT = re.compile(r"^parent (\w+)", re.MULTILINE)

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
    """A git object database, shared by a repository and its forks as on GitHub."""

    def __init__(self, path: Path) -> None:
        self._unwritten: dict[str, bytes] | None = {}  # None after `flush_to_disk`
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
        entries = {path: None if content is None else self._write_file(content) for path, content in files.items()}
        return self.write_tree(entries, onto)

    def write_tree(self, files: Mapping[str, Entry | None], onto: str | None = None) -> str:
        """Write a tree that has these entries, by path, on top of the tree `onto`. None deletes."""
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
        """Return a file's bytes. A submodule reads as it does in a diff."""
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

    def flush_to_disk(self) -> None:
        """Write every object to disk, now and from now on, so that real git can read them."""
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


def load_commit(objects: Objects, tip: str) -> None:
    """Load a commit that real git wrote, with all it refers to. Parents go first, as `ancestry` requires."""
    waiting = [tip]
    while waiting:
        sha = waiting.pop()
        if sha in objects.commits:
            continue

        commit = _parse_commit(sha, _read_loose(objects, sha))
        if missing := [parent for parent in commit.parents if parent not in objects.commits]:
            waiting += [sha, *missing]
        else:
            load_tree(objects, commit.tree)
            objects.commits[sha] = commit


def load_tree(objects: Objects, tree: str) -> None:
    if tree in objects.trees:
        return

    rows = TREE_ROW.findall(_read_loose(objects, tree))
    entries = {os.fsdecode(name): Entry(mode.decode(), sha.hex()) for mode, name, sha in rows}
    for entry in entries.values():
        if entry.is_directory:
            load_tree(objects, entry.sha)
        elif entry.mode != SUBMODULE and entry.sha not in objects.blobs:
            objects.blobs[entry.sha] = _read_loose(objects, entry.sha)
    objects.trees[tree] = entries


def _read_loose(objects: Objects, sha: str) -> bytes:
    framed = zlib.decompress((objects.path / sha[:2] / sha[2:]).read_bytes())
    return framed.partition(b"\0")[2]


def _parse_commit(sha: str, data: bytes) -> Commit:
    headers, _, message = data.decode(errors="replace").partition("\n\n")
    people = {
        role: Signature(name, email, datetime.fromtimestamp(int(seconds), UTC))
        for role, name, email, seconds in SIGNATURE.findall(headers)
    }
    return Commit(
        sha=sha,
        tree=headers.split()[1],
        parents=tuple(PARENT.findall(headers)),
        author=people["author"],
        committer=people["committer"],
        message=message.removesuffix("\n"),
    )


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
        """Write a ref atomically, since a fetch may be reading it."""
        file = self.path / ref
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path / "ref.draft"
        draft.write_text(f"{sha}\n")
        draft.replace(file)

    def branches_on_disk(self) -> dict[str, str]:
        """Read the branches from disk. They differ from `branches` just after git has received a push."""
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


def git(*arguments: str, stdin: bytes = b"", **variables: str) -> subprocess.CompletedProcess[bytes]:
    """Run the real `git`, without this machine's configuration."""
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **variables}
    return subprocess.run(["git", *arguments], input=stdin, env=environment, capture_output=True)
