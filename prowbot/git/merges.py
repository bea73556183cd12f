"""Merges without a checkout: three-way merges of trees, and trial merges of pull requests for jobs to test."""

import asyncio
import shutil
from collections.abc import AsyncIterator, MutableMapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from prowbot.git import commits
from prowbot.git.commits import Identity
from prowbot.git.program import Git, as_text, uninterrupted

SCRATCH_PREFIX = "scratch-"

TESTER = Identity("prowbot", "prowbot@localhost")

TrialCache = MutableMapping[tuple[str, str], str]  # merge commits, by base and head


@dataclass(frozen=True, slots=True)
class MergedTree:
    tree: str  # has conflict markers unless the merge is clean
    is_clean: bool
    conflicts: tuple[str, ...]


class Merger:
    def __init__(self, git: Git, attributes: Path) -> None:
        self._git = git
        self._attributes = attributes

    async def merge(self, ours: str, theirs: str) -> MergedTree:
        options = ("--write-tree", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories")
        result = await self._git.run(
            "merge-tree", *options, "--end-of-options", ours, theirs, work_tree=self._attributes
        )
        # Git 2.39 complains of a tree that it cannot read, and then merges as if it were empty.
        if result.code > 1 or not result.output or "error: Could not read" in result.errors:
            raise self._git.failure(result.errors)

        # A file that is in the way of a directory is reported under the name that it was moved to.
        tree, *paths = as_text(result.output).split("\0")[:-1]
        names = {path.removesuffix(f"~{ours}").removesuffix(f"~{theirs}") for path in paths}
        return MergedTree(tree, not result.code, tuple(sorted(names)))

    async def apply(self, base: Sequence[str], tip: str, tree: str) -> MergedTree:
        """Apply to `tree` what changed from `base` (an ancestor, or none for a root commit) to `tip`."""
        # Git before 2.40 has no `--merge-base`, so `tree` gets a temporary commit whose parent is `base`.
        return await self.merge(await commits.scaffold(self._git, tree, base), tip)


@asynccontextmanager
async def merging_into(git: Git, commit: str) -> AsyncIterator[Merger]:
    """Yield a `Merger` that obeys the .gitattributes files of `commit`, such as `merge=union` and `binary`.

    No program can run: a custom merge driver or filter needs config, and there is none.
    """
    folder = Path(mkdtemp(prefix=SCRATCH_PREFIX, dir=git.folder))
    try:
        result = await git.run("restore", f"--source={commit}", "--", ":(glob)**/.gitattributes", work_tree=folder)
        if result.code and "did not match any file" not in result.errors:
            raise git.failure(result.errors)
        yield Merger(git, folder)
    finally:
        await uninterrupted(asyncio.to_thread(shutil.rmtree, folder))


@dataclass(frozen=True, slots=True)
class TrialMerge:
    """The result of a trial merge. `commit` is None if the two do not merge."""

    commit: str | None
    conflicts: tuple[str, ...] = ()  # may be empty for a failed merge, as when the commits share no history


async def trial_merge(git: Git, base: str, head: str) -> TrialMerge:
    """Merge like `git merge --no-ff`. A head that the base already contains adds no commit.

    The merge is dated a second after the base, so the same two commits always give the same merge commit.
    """
    common = await commits.merge_base(git, base, head)
    if not common:
        return TrialMerge(None)
    if common == head:
        return TrialMerge(base)

    async with merging_into(git, base) as merger:
        merged = await merger.merge(base, head)
    if not merged.is_clean:
        return TrialMerge(None, merged.conflicts)

    seconds = (await commits.read(git, base)).committed_at + 1
    tester = b"%b %d +0000" % (bytes(TESTER), seconds)
    message = f"Merge commit '{head}'\n".encode()
    return TrialMerge(await commits.write(git, merged.tree, [base, head], tester, tester, message))
