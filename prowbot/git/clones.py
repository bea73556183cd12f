"""A job's checkout, copied from a mirror. A clone shares no file with the mirror and has no remote."""

import asyncio
import os
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from prowbot.git.merges import TESTER
from prowbot.git.program import Git
from prowbot.git.remotes import ALL_TAGS
from prowbot.model.errors import Refused

MAX_GITMODULES_BYTES = 1024 * 1024
COPY_SECONDS = 1800.0
NO_REFLOG = {"core.logAllRefUpdates": "false"}  # a reflog would show the mirror's path and the host name


@dataclass(frozen=True, slots=True)
class Submodule:
    path: str
    url: str
    commit: str


async def _list_submodules(git: Git, gitmodules: Path) -> list[Submodule]:
    """List what `git submodule update --init` would fetch.

    `.gitmodules` is untrusted, so it is parsed but never given to git as config. Paths come from the tree, which git
    has checked.
    """
    try:
        size = (await asyncio.to_thread(gitmodules.lstat)).st_size
    except FileNotFoundError:
        return []
    if size > MAX_GITMODULES_BYTES:
        raise Refused(f".gitmodules may have {MAX_GITMODULES_BYTES:,} bytes", HTTPStatus.BAD_REQUEST)

    sections = {section.get("path", "").rstrip("/"): section for section in await _gitmodules_sections(git)}
    found = []
    for entry in os.fsdecode(await git.read("ls-tree", "-r", "-d", "-z", "HEAD")).split("\0")[:-1]:
        details, _, path = entry.partition("\t")
        _, kind, commit = details.split()
        section = sections.get(path, {})
        if kind != "commit" or section.get("update") == "none":
            continue
        if not section.get("url"):
            raise Refused(f".gitmodules has no url for the submodule {path[:100]!r}", HTTPStatus.BAD_REQUEST)
        found.append(Submodule(path, section["url"], commit))
    return found


async def _gitmodules_sections(git: Git) -> list[dict[str, str]]:
    result = await git.run("config", "--blob", "HEAD:.gitmodules", "--no-includes", "--null", "--list")
    if result.code:
        raise Refused("git cannot read .gitmodules", HTTPStatus.BAD_REQUEST)

    sections: dict[str, dict[str, str]] = {}
    for entry in os.fsdecode(result.output).split("\0"):
        name, _, value = entry.partition("\n")
        section, _, key = name.rpartition(".")
        if section.startswith("submodule."):
            sections.setdefault(section, {})[key] = value
    return list(sections.values())


class Clone:
    """Builds a checkout. Never use one after a job has run in it: git would obey any config that the job left."""

    def __init__(self, path: Path, lock: int) -> None:
        """`path` is an empty folder. Each git process inherits the file descriptor `lock`."""
        self.path = path
        self._git = Git(path / ".git", lock)
        self._git.is_new = True

    async def copy_from(self, mirror: Git, commit: str, branch: str, depth: int) -> None:
        await self._run("init", "--quiet", "--template=", f"--initial-branch={branch}")

        # A shallow copy gets only the tags within its history, which git follows by itself.
        options = ["--quiet", "--update-head-ok", "--no-recurse-submodules", "--no-write-fetch-head"]
        refspecs = [f"{commit}:refs/heads/{branch}"]
        if depth > 0:
            options.append(f"--depth={depth}")
        else:
            refspecs.append(f"{ALL_TAGS}:{ALL_TAGS}")

        source = mirror.folder.as_uri()
        result = await self._git.run("fetch", *options, source, *refspecs, config=NO_REFLOG, seconds=COPY_SECONDS)
        if result.code:
            raise mirror.failure(result.errors)

    async def check_out(self) -> None:
        """Write the working tree. The mirror need not be open for this."""
        with (self._git.folder / "config").open("a") as config:
            config.write(f"[user]\n\tname = {TESTER.name}\n\temail = {TESTER.email}\n")
            config.write("[submodule]\n\tactive = .\n")  # so git accepts the submodules that prowbot fills
        await self._run("read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD")

    async def submodules(self) -> list[Submodule]:
        """List the submodules of the checked-out commit."""
        return await _list_submodules(self._git, self.path / ".gitmodules")

    async def _run(self, *arguments: str) -> None:
        result = await self._git.run(*arguments, work_tree=self.path, seconds=COPY_SECONDS)
        if result.code:
            raise self._git.failure(result.errors.replace(str(self.path), "checkout"))
