"""Merges a pull request into its base for a test, so that the same commits always give the same merge commit."""

from collections.abc import MutableMapping
from dataclasses import dataclass

from prowbot.git import commits
from prowbot.git.commits import Identity
from prowbot.git.merges import merging_into
from prowbot.git.program import Git

TESTER = Identity("prowbot", "prowbot@localhost")

Trials = MutableMapping[tuple[str, str], str]  # the commits that were made, by base and head


@dataclass(frozen=True, slots=True)
class Merge:
    commit: str | None  # None if the two do not merge
    conflicts: tuple[str, ...] = ()  # may be empty even then, as when they have no history in common


async def merge(git: Git, base: str, head: str) -> Merge:
    """As `git merge --no-ff`, dated a second after the base. A head that the base contains adds no commit."""
    common = await commits.merge_base(git, base, head)
    if not common:
        return Merge(None)
    if common == head:
        return Merge(base)

    async with merging_into(git, base) as merger:
        merged = await merger.merge(base, head)
    if not merged.is_clean:
        return Merge(None, merged.conflicts)

    seconds = (await commits.read(git, base)).committed_at + 1
    tester = b"%b %d +0000" % (bytes(TESTER), seconds)
    message = f"Merge commit '{head}'\n".encode()
    return Merge(await commits.write(git, merged.tree, [base, head], tester, tester, message))
